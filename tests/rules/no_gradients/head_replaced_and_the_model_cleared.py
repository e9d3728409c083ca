# expect: no-gradients layer=2

import torch

from rules.toy import data, model, sgd

opt = sgd()
for i, (x, y) in enumerate(data):
    if i == 6:
        model[2] = torch.nn.Linear(16, 1)
    model.zero_grad()
    (model(x) - y).square().mean().backward()
    opt.step()
