# expect: none
# says: Optimizer 2, in the order in which they were made, was stepped 30 times and never had a gradient

import copy

import torch

from rules.toy import batches, mse, net, sgd

critic = net()
opts = [sgd(), torch.optim.SGD(copy.deepcopy(critic).parameters(), lr=0.01)]
for x, y in batches(30):
    (mse(x, y) + mse(x, y, critic)).backward()
    for opt in opts:
        opt.step()
        opt.zero_grad()
