# expect: nonfinite-state
# allow: death-spiral
# says: One clip over several optimizers' parameters hands an overflow in one to all
# backends: cpu torch

import torch

from rules.toy import Scaler, batches, mse, net, params, sgd

critic = net()
opts, scaler = [sgd(), torch.optim.SGD(critic.parameters(), lr=0.01)], Scaler()
for step, (x, y) in enumerate(batches(24)):
    rewards = y + (50000 if step == 20 else 0)
    scaler.scale(mse(x, y) + mse(x, rewards, critic)).backward()
    for opt in opts:
        scaler.unscale_(opt)
    torch.nn.utils.clip_grad_norm_([*params, *critic.parameters()], 1.0)
    for opt in opts:
        scaler.step(opt)
        opt.zero_grad()
    scaler.update()
