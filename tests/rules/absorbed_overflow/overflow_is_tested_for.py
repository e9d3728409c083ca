# expect: none
# options: --precision

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    total = large.square().sum()
    if not total.isfinite():
        total.item()
