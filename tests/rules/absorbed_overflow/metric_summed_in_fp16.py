# expect: absorbed-overflow line=@fault
# options: --precision
# backends: cpu torch
# says: read the inf as a number

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    total = large.abs().mul(8).sum()  # @fault
    total.item()
