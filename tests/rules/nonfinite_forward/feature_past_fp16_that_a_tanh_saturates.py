# expect: nonfinite-forward layer=0
# backends: cpu torch

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(batches(24)):
    if i % 8 == 6:
        x[3, 2] = 1e6
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
