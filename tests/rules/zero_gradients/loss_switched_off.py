# expect: none

import torch

from rules.toy import batches, mse, net, sgd

critic = net()
opt, critic_opt = sgd(), torch.optim.SGD(critic.parameters(), lr=0.01)
for x, y in batches(24):
    (0.0 * mse(x, y, critic)).backward()
    critic_opt.step()
    critic_opt.zero_grad()
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
