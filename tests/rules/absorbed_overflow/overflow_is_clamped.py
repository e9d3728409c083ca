# expect: none
# options: --precision

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    (1 / (large * large).clamp(1, 60000)).sum().item()
