# expect: nonfinite-forward line=@fault
# allow: nonfinite-state
# options: --watch-steps 1:2
# says: Keep its argument above zero

import torch

from rules.toy import data, model, sgd

opt = sgd()
for x, _ in data:
    scores = model(x).exp().masked_fill(torch.arange(16)[:, None] == 3, -torch.inf)
    scores.log().mean().backward()  # @fault
    opt.step()
    opt.zero_grad()
