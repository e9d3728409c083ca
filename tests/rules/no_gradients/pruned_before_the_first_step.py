# expect: no-gradients layer=0
# says: from the first update on

from torch import nn

from rules.toy import data, model, mse, sgd

opt = sgd()
mse(*data[0])
for step, (x, y) in enumerate(data):
    if step == 0:
        model[0].weight = nn.Parameter(model[0].weight.detach().clone())
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
