# expect: nonfinite-forward line=@fault
# backends: cpu torch

import copy

import torch

from rules.toy import Scaler, data, model, mse, sgd


def clone(module):
    twin = copy.copy(module)
    twin._parameters = {name: each.clone() for name, each in module._parameters.items()}
    twin._modules = {name: clone(child) for name, child in module._modules.items()}
    return twin


opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(data):
    learner = clone(model)
    inner = mse(x, y * (1e7 if i == 6 else 1), learner)
    grads = iter(torch.autograd.grad(inner, list(learner.parameters()), create_graph=True))  # @fault
    for layer in learner.modules():
        for name, weight in layer._parameters.items():
            layer._parameters[name] = weight - 0.01 * next(grads)
    scaler.scale(mse(x, y, learner)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
