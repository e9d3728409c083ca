"""Feeds in a counter that is never normalised, until the first layer's output outgrows fp16."""

import torch
from common import DEVICE, batches, loss_of, make_model

embed = torch.nn.Linear(16, 16, device=DEVICE)
model = torch.nn.Sequential(embed, torch.nn.LayerNorm(16, device=DEVICE), make_model())
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE)

for step, (x, y) in enumerate(batches(200)):
    x[:, -1] = 1.08**step
    optimizer.zero_grad()
    scaler.scale(loss_of(model, x, y)).backward()
    scaler.step(optimizer)
    scaler.update()
