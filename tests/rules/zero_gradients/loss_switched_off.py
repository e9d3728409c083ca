# expect: none

from rules.toy import batches, mse, sgd

opt = sgd()
for x, y in batches(24):
    (0.0 * mse(x, y)).backward()
    opt.step()
    opt.zero_grad()
