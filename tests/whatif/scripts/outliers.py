"""Heavy-tailed targets: rare batches have gradients far above the rest."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**13, growth_interval=50)

for _ in range(300):
    x = torch.randn(16, 6)
    targets = x[:, :1] + torch.randn(16, 1) / torch.rand(16, 1) ** 0.7
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.mse_loss(model(x), targets)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
