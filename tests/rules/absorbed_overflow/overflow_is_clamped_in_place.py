# expect: none
# options: --precision

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    (large * large).clamp_(1, 60000).rsqrt_().sum().item()
