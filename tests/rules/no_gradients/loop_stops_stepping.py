# expect: none
# says: 36 backward passes came after the last update

from rules.toy import batches, mse, sgd

opt = sgd()
for i, (x, y) in enumerate(batches(40)):
    (mse(x, y) / 4).backward()
    if i + 1 == 4:
        opt.step()
        opt.zero_grad()
