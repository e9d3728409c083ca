# expect: none
# verdict: unchecked
# says: as GradNorm's is

import torch

from rules.toy import Scaler, data, mse, params

weight = torch.nn.Parameter(torch.ones(()))
opt, scaler = torch.optim.SGD([*params, weight], lr=0.01), Scaler()
for x, y in data:
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    (weight * params[0].grad.norm() - params[2].grad.norm()).abs().backward()
    scaler.step(opt)
    scaler.update()
