# expect: missing-zero-grad line=@fault
# says: step (16) -> BACKWARD (12)

import torch

from rules.toy import batches, model, params

made = {}
for x, y in batches(8):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = (model(x).float() - y).square().mean()
    loss.backward()  # @fault
    for each in params:
        if each not in made:
            made[each] = torch.optim.SGD([each], lr=0.01)
        made[each].step()
