# expect: nonfinite-input
# says: in 3 dropped batches, from step 6
# says: The script leaves these whole batches out.

from rules.toy import Scaler, batches, mse, sgd

opt, scaler = sgd(), Scaler(64.0)
for step, (x, y) in enumerate(batches(20), 1):
    opt.zero_grad()
    loss = mse(x / (step % 6 != 0), y)
    if not loss.isfinite():
        continue
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
