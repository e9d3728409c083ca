# expect: nonfinite-forward layer=2
# allow: death-spiral
# says: Sequential#2

import torch

from rules.toy import Scaler, amp, data, model, net

critic = net(1)
opt, scaler = torch.optim.SGD([*model.parameters(), *critic.parameters()], lr=0.01), Scaler()
for i, (x, _) in enumerate(data):
    if i == 6:
        torch.nn.init.constant_(critic[2].bias, 1e6)
    with amp():
        loss = critic(model(x)).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
