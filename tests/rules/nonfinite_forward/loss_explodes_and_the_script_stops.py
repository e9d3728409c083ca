# expect: nonfinite-forward
# says: The loss had reached

import torch.nn.functional as F

from rules.toy import data, model, params, sgd

opt = sgd()
for x, y in data:
    loss = F.mse_loss(model(x), y) + 1e5 * params[0].square().sum()
    opt.zero_grad()
    loss.backward()
    if not loss.isfinite():
        break
    opt.step()
