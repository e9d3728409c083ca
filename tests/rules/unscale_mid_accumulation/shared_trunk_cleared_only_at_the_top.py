# expect: unscale-mid-accumulation
# expect: missing-zero-grad
# says: That unscale was for another optimizer that shares these parameters

import torch

from rules.toy import Scaler, data, model, mse, net, params

scaler, heads = Scaler(64.0), [net(1), net(1)]
opts = [torch.optim.SGD([*params, *head.parameters()], lr=0.01) for head in heads]
for x, y in data:
    for opt in opts:
        opt.zero_grad()
    for opt, head in zip(opts, heads, strict=True):
        scaler.scale(mse(model(x), y, head)).backward()
        scaler.step(opt)
    scaler.update()
