"""Unscales after every microbatch in order to clip. PyTorch raises, with a message that hides the cause."""

import torch
from common import DEVICE, batches, loss_of, make_model

model = make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE)

for index, (x, y) in enumerate(batches(240), 1):
    scaler.scale(loss_of(model, x, y) / 4).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    if index % 4 == 0:
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
