# expect: none
# verdict: ok

import torch

from rules.toy import batches, model, params

made = {}
for x, y in batches(8):
    for part in range(4):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = (model(x[part::4]).float() - y[part::4]).square().mean()
        (loss / 4).backward()
    for each in params:
        if each not in made:
            made[each] = torch.optim.SGD([each], lr=0.01)
        made[each].step()
    model.zero_grad()
