"""Feeds in a counter that is never normalised, until the first layer's output outgrows fp16."""

from collections import OrderedDict

import torch
from common import DEVICE, batches, loss_of, make_model

layers = OrderedDict(embed=torch.nn.Linear(16, 16), norm=torch.nn.LayerNorm(16), head=make_model())
model = torch.nn.Sequential(layers).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE)

for step, (x, y) in enumerate(batches(200)):
    x[:, -1] = 1.08**step
    optimizer.zero_grad()
    scaler.scale(loss_of(model, x, y)).backward()
    scaler.step(optimizer)
    scaler.update()
