# expect: none

from rules.toy import Scaler, data, mse, params, sgd

opt = sgd()
scaler = Scaler()
for x, y in data:
    scaler.scale(mse(x, y)).backward()
    for p in params:
        p.grad -= (p.grad * p.data).sum() / p.data.square().sum() * p.data
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
