# expect: zero-gradients line=@fault
# says: This clip has a threshold of 0

import torch

from rules.toy import batches, mse, params, sgd

opt = sgd()
for x, y in batches(16):
    opt.zero_grad()
    mse(x, y).backward()
    torch.nn.utils.clip_grad_norm_(params, 0)  # @fault
    opt.step()
