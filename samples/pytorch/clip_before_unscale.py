"""Clips gradients that still carry the loss scale."""

import torch
from common import DEVICE, batches, loss_of, make_model

model = make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**20)

for x, y in batches(60):
    optimizer.zero_grad()
    scaler.scale(loss_of(model, x, y)).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
