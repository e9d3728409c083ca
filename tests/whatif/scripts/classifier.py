"""Steady gradients under SGD: the scale climbs, overflows once and backs off."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(12, 40), nn.ReLU(), nn.Linear(40, 6))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
scaler = torch.amp.GradScaler("cpu", growth_interval=40)

for _ in range(300):
    x = torch.randn(48, 12)
    labels = (x[:, :6] + torch.randn(48, 6)).argmax(1)
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.cross_entropy(model(x), labels)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
