# expect: nonfinite-input
# says: in a call of std
# says: advantages = y - y.std()
# options: --watch-steps 5:8

import torch

from rules.toy import Scaler, amp, data, model, mse, sgd

opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(data):
    if step == 6:
        x, y = x[:1], y[:1]
    with torch.no_grad(), amp():
        model(x)
    advantages = y - y.std()
    scaler.scale(mse(x, advantages)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
