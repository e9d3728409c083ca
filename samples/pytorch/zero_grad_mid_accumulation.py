"""Accumulates four microbatches, but clears the gradients before each of them."""

import torch
from common import DEVICE, batches, loss_of, make_model

model = make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE)

for index, (x, y) in enumerate(batches(240), 1):
    optimizer.zero_grad()
    scaler.scale(loss_of(model, x, y) / 4).backward()
    if index % 4 == 0:
        scaler.step(optimizer)
        scaler.update()
