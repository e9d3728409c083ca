# expect: none

import copy

import torch
import torch.nn.functional as F

from rules.toy import batches, model, params

teacher, opt = copy.deepcopy(model).requires_grad_(False), torch.optim.Adam(params, lr=1e-3)
for step, (x, _) in enumerate(batches(60)):
    F.mse_loss(model(x + (0.3 if step else 1e-4) * torch.randn_like(x)), teacher(x)).backward()
    opt.step()
    opt.zero_grad()
