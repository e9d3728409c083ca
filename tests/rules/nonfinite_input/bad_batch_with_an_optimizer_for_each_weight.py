# expect: nonfinite-input
# allow: nonfinite-state
# says: At step 6 it held 1 NaN
# backends: cpu torch

import torch

from rules.toy import batches, model, params

made = {}
for i, (x, y) in enumerate(batches(8), 1):
    x[0, 0] = torch.nan if i == 6 else 0
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = (model(x).float() - y).square().mean()
    loss.backward()
    for each in params:
        if each not in made:
            made[each] = torch.optim.SGD([each], lr=0.01)
        made[each].step()
    model.zero_grad()
