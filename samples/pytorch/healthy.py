"""A correct loop. The scale starts too high, so the first updates are skipped, which is normal."""

import torch
from common import DEVICE, batches, loss_of, make_model

model = make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**20)

for x, y in batches(60):
    optimizer.zero_grad()
    scaler.scale(loss_of(model, x, y)).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    scaler.step(optimizer)
    scaler.update()
