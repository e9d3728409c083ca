# expect: nonfinite-input
# says: 20 more forward passes gave inf or NaN

from rules.toy import batches, mse, sgd

opt = sgd()
for step, (x, y) in enumerate(batches(40)):
    x[0, 0] = float("nan") if step >= 20 else 0
    loss = mse(x, y)
    if not loss.isfinite():
        continue
    loss.backward()
    opt.step()
    opt.zero_grad()
