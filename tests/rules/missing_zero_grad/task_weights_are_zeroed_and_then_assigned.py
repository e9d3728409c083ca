# expect: none
# backends: cpu torch

import torch

from rules.toy import data, model, params, sgd

shares = torch.ones(2, requires_grad=True)
opt, balancer = sgd(), torch.optim.Adam([shares], lr=0.01)
for x, y in data:
    opt.zero_grad()
    losses = torch.stack([(model(x) - y).square().mean(), (model(x) - y).abs().mean()])
    (shares * losses).sum().backward(retain_graph=True)
    shares.grad.zero_()
    norms = shares * torch.stack([torch.autograd.grad(each, params[2], retain_graph=True)[0].norm() for each in losses])
    (shares.grad,) = torch.autograd.grad((norms - norms.mean().detach()).abs().sum(), shares)
    balancer.step()
    opt.step()
