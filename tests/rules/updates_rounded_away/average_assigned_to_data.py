# expect: updates-rounded-away line=@fault
# options: --precision

import copy

import torch

from rules.toy import batches, model, mse, params

average = copy.deepcopy(model).bfloat16()
opt = torch.optim.Adam(params, lr=0.02)
for x, y in batches(140):
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    with torch.no_grad():
        for slow, fast in zip(average.parameters(), params):
            slow.data = 0.999 * slow.data + 0.001 * fast.data.bfloat16()  # @fault
