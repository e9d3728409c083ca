# expect: nonfinite-input
# expect: nonfinite-state

import torch

from rules.toy import batches, model, net, sgd

opt, shell = sgd(), net()
for i, (x, y) in enumerate(batches(24)):
    if i == 6:
        y[0] = float("nan")
    with torch.no_grad():
        model(x)
    output = torch.func.functional_call(shell, dict(model.named_parameters()), x)
    torch.nn.functional.mse_loss(output, y).backward()
    opt.step()
    opt.zero_grad()
