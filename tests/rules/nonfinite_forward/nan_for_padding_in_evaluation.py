# expect: none
# backends: cpu torch

import torch
import torch.nn.functional as F

from rules.toy import data, model, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    with torch.no_grad():
        padded = torch.cat([x, torch.full_like(x, float("nan"))])
        F.mse_loss(model(padded)[: len(x)], y).item()
