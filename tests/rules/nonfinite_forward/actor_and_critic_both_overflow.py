# expect: nonfinite-forward layer=0
# says: layer 0 of Actor overflowed earlier in that pass

from torch import nn, optim

from rules.toy import Scaler, batches, mse


class Actor(nn.Sequential):
    pass


actor, critic = Actor(nn.Linear(8, 1)), nn.Sequential(nn.Linear(8, 1))
weights = [*actor.parameters(), *critic.parameters()]
for weight in weights:
    nn.init.ones_(weight)
opt, scaler = optim.SGD(weights, lr=0.001), Scaler()
for step, (x, y) in enumerate(batches(16)):
    if step == 12:
        x[3] = 50000
    scaler.scale(mse(x, y, actor) + mse(x, y, critic)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
