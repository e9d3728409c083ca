# expect: clip-before-unscale line=@fault
# says: on all 12 updates

from torch import nn

from rules.toy import Scaler, data, mse, params, sgd

opt, scaler = sgd(), Scaler(2.0**14)
for x, y in data:
    scaler.scale(mse(x, y)).backward()
    nn.utils.clip_grad_value_(params, 0.25)  # @fault
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
