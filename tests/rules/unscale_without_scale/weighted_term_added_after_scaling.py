# expect: unscale-without-scale line=@fault
# says: is a weight, and not a part of the scale

from rules.toy import Scaler, data, mse, params, sgd

opt = sgd()
scaler = Scaler(8192.0)
for x, y in data:
    opt.zero_grad()
    (scaler.scale(mse(x, y)) + params[0].square().mean() * 16).backward()  # @fault
    scaler.step(opt)
    scaler.update()
