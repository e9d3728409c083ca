# expect: no-gradients layer=2

from torch import nn

from rules.toy import data, model, mse, sgd

opt = sgd()
model[2] = nn.Linear(16, 1)
for x, y in data:
    opt.zero_grad()
    mse(x, y).backward()
    opt.step()
