# expect: edit-before-unscale line=@fault
# backends: cpu torch

from rules.toy import Scaler, data, mse, params, sgd

opt = sgd()
scaler = Scaler()
for x, y in data:
    scaler.scale(mse(x, y)).backward()
    for p in params:
        p.grad.add_(p.detach(), alpha=0.01)  # @fault
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
