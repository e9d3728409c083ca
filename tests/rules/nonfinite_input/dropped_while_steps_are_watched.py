# expect: nonfinite-input
# options: --watch-steps 8:12
# says: 4 batches reached no update

from rules.toy import batches, mse, sgd

opt = sgd()
for step, (x, y) in enumerate(batches(40)):
    x[0, 0] = float("nan") if step % 10 == 9 else 0
    loss = mse(x, y)
    if not loss.isfinite():
        continue
    loss.backward()
    opt.step()
    opt.zero_grad()
