# expect: no-gradients layer=0
# says: since step 6
# says: earlier ones may be the same

from torch import nn

from rules.toy import data, model, mse, sgd

opt = sgd()
mse(*data[0])
for step, (x, y) in enumerate(data):
    if step == 5:
        model[0].weight = nn.Parameter(model[0].weight.detach().clone())
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
