# expect: nonfinite-input
# expect: scale-ratchet
# says: One skip in about 5 steps

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler()
for step, (x, y) in enumerate(batches(85)):
    if step % 10 >= 8:
        x[0, 0] = float("nan")
    scaler.scale(mse(x, y)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
