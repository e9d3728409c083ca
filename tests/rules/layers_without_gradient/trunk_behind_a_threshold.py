# expect: layers-without-gradient line=@fault

import torch.nn.functional as F

from rules.toy import data, model, sgd

opt = sgd()
for x, y in data:
    spikes = (model[0](x) > 0).float()  # @fault
    F.mse_loss(model[2](spikes), y).backward()
    opt.step()
    opt.zero_grad()
