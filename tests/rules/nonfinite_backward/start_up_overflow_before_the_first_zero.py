# expect: nonfinite-backward line=@fault op=sqrt
# says: on 4 of 12 updates, from step 9 to 12

import torch

from rules.toy import Scaler, amp, data

layer = torch.nn.Linear(8, 4, bias=False)
opt, scaler = torch.optim.SGD(layer.parameters(), lr=0.001), Scaler(2.0**16)
for i, (x, _) in enumerate(data):
    x[0] *= i < 8
    with amp():
        length = layer(x).float().square().sum(1).sqrt()  # @fault
    scaler.scale(length.mean() * (4 if i == 0 else 0.1)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
