# expect: none

from rules.toy import Scaler, data, mse, params, sgd

opt = sgd()
scaler = Scaler(8192.0)
for x, y in data:
    opt.zero_grad()
    (scaler.scale(mse(x, y)) + params[0].square().mean() * (0.001 * scaler.get_scale())).backward()
    scaler.step(opt)
    scaler.update()
