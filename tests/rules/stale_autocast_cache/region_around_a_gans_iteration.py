# expect: none
# says: Whether that lag of one update matters was not judged

import torch

from rules.toy import bce, data, model, net, sgd

critic = net(1)
opt, critic_opt = sgd(), torch.optim.SGD(critic.parameters(), lr=0.01)
for x, y in data:
    with torch.autocast("cpu"):
        fake = model(x)
        critic_opt.zero_grad()
        (bce(critic(y), 1) + bce(critic(fake.detach()), 0)).backward()
        critic_opt.step()
        opt.zero_grad()
        bce(critic(fake), 1).backward()
        opt.step()
