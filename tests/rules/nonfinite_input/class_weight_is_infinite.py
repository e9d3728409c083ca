# options: --watch-steps 1:2
# expect: nonfinite-input
# allow: death-spiral
# says: which need not be samples

import torch

from rules.toy import Scaler, amp, data, net

model, weights = net(outputs=3), 1 / torch.tensor([4.0, 0.0, 2.0])
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for x, y in data[:3]:
    opt.zero_grad()
    with amp():
        loss = ((model(x) - y).square() * weights).mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
