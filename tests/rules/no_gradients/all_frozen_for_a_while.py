# expect: none

from rules.toy import data, model, mse, sgd

opt = sgd()
for i, (x, y) in enumerate(data * 2):
    model.requires_grad_(i >= 14)
    opt.zero_grad()
    mse(x.requires_grad_(), y).backward()
    opt.step()
