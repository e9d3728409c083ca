# expect: absorbed-overflow line=@fault
# options: --precision

from rules.toy import data, mse, sgd

opt = sgd()
for x, y in data:
    mse(x, y).backward()
    opt.step()
    opt.zero_grad()
    large = 300 * x.half()
    squares = large * large  # @fault
    squares.add_(1).rsqrt_()
