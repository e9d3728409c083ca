# expect: none
# verdict: ok

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
for x, y in data:
    scaler.scale(mse(x.requires_grad_(), y)).backward()
    hostile = x.detach() + 0.01 * x.grad.sign()
    opt.zero_grad()
    scaler.scale(mse(hostile, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
