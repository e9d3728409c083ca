# expect: missing-zero-grad
# expect: death-spiral
# says: the optimizer at line 16 skips, while another goes on
# never says: no update was ever applied

import torch

from rules.toy import Scaler, batches, mse, params

body, head = torch.optim.SGD(params[:2], lr=0.01), torch.optim.SGD(params[2:], lr=0.01)
scaler = Scaler(2.0**18)
for x, y in batches(50):
    body.zero_grad()
    scaler.scale(mse(x, y)).backward()
    scaler.step(body)
    scaler.step(head)
    scaler.update()
