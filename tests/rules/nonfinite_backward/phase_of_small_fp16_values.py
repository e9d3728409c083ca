# expect: nonfinite-backward line=@fault op=atan2
# allow: death-spiral
# says: Call .float() on them

import torch

from rules.toy import Scaler, amp, data

layer = torch.nn.Linear(8, 2, bias=False)
opt, scaler = torch.optim.SGD(layer.parameters(), lr=0.001), Scaler()
for x, _ in data:
    with amp():
        phase = torch.atan2(*layer(x / 1000).T)  # @fault
    scaler.scale(phase.float().mean()).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
