# expect: none

from rules.toy import data, mse, params, sgd

opt = sgd()
for i, (x, y) in enumerate(data, 1):
    mse(x, y).backward()
    if i % 4 == 0:
        for p in params:
            p.grad.div_(4).clamp_(-0.1, 0.1)
        opt.step()
        opt.zero_grad()
