"""A convolutional network with batch norm that adds up four microbatches."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Conv1d(2, 6, 3), nn.BatchNorm1d(6), nn.ReLU(), nn.Flatten(), nn.Linear(36, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler("cpu")

for _ in range(80):
    optimizer.zero_grad()
    for _ in range(4):
        x = torch.randn(8, 2, 8)
        with torch.autocast("cpu", dtype=torch.float16):
            loss = F.cross_entropy(model(x), x[:, 0, 2:5].argmax(1)) / 4
        scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
