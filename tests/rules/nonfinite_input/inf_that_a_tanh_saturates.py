# expect: nonfinite-input
# says: on 3 of 24 updates
# backends: cpu torch

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler()
for i, (x, y) in enumerate(batches(24)):
    if i % 8 == 6:
        x[3, 2] = float("-inf")
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
