"""The first optimizer only warms the head up, so its counts are a small part of the run."""

# expect: none
# verdict: ok
# says: (first of 3 optimizers; the others applied 40 of 40)
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)

for trained, steps in ((model[2], 2), (model, 20), (model, 20)):
    optimizer = torch.optim.AdamW(trained.parameters())
    for x in torch.randn(steps, 16, 8):
        model.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
