# expect: gradient-underflow
# backends: cpu torch

import torch

from rules.toy import amp, batches, model, sgd

opt = sgd()
for x, y in batches(48):
    opt.zero_grad()
    with amp():
        energy = model(x.requires_grad_())
        (force,) = torch.autograd.grad(energy.sum(), x, create_graph=True)
    (1e-8 * (energy + force - y).float().square().mean()).backward()
    opt.step()
