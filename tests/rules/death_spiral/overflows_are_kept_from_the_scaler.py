# expect: death-spiral
# says: before the scaler has seen their gradients
# says: Remove the script's own check
# never says: floor

from rules.toy import Scaler, batches, mse, params, sgd

opt, scaler = sgd(), Scaler(2.0**24)
for x, y in batches(40):
    opt.zero_grad()
    scaler.scale(mse(x, y)).backward()
    if not all(p.grad.isfinite().all() for p in params):
        continue
    scaler.step(opt)
    scaler.update()
