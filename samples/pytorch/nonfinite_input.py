"""Trains on data in which a value is missing now and then."""

import torch
from common import DEVICE, batches, loss_of, make_model

model = make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE)

for step, (x, y) in enumerate(batches(60)):
    if step % 25 == 20:
        x[3, 7] = torch.nan
    optimizer.zero_grad()
    scaler.scale(loss_of(model, x, y)).backward()
    scaler.step(optimizer)
    scaler.update()
