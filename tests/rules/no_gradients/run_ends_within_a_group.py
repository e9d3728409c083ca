# expect: none
# never says: after the last update

from rules.toy import batches, mse, sgd

opt = sgd()
for i, (x, y) in enumerate(batches(43)):
    (mse(x, y) / 4).backward()
    if i % 4 == 3:
        opt.step()
        opt.zero_grad()
