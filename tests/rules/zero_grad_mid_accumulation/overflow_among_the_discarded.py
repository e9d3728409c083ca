# expect: zero-grad-mid-accumulation line=@fault
# says: 12 updates, 12 applied

from rules.toy import Scaler, data, mse, sgd

opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(data):
    for microbatch in range(2):
        opt.zero_grad()  # @fault
        scaler.scale(mse(x, y * (1e3 if (step, microbatch) == (5, 0) else 1)) / 2).backward()
    scaler.step(opt)
    scaler.update()
