# expect: none
# verdict: unchecked
# says: a gradient in the loss may still carry the scale

import torch

from rules.toy import Scaler, data, mse, params, sgd

opt, scaler = sgd(), Scaler(4.0)
for x, y in data:
    loss = mse(x, y)
    slopes = torch.autograd.grad(scaler.scale(loss), params, create_graph=True)
    scaler.scale(loss + 1e-3 * sum(slope.square().sum() for slope in slopes)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
