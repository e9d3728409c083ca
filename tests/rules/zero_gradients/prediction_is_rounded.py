# expect: zero-gradients line=@fault
# backends: cpu torch

import torch.nn.functional as F

from rules.toy import batches, model, sgd

opt = sgd()
for x, y in batches(24):
    F.mse_loss(model(x).round(), y).backward()  # @fault
    opt.step()
    opt.zero_grad()
