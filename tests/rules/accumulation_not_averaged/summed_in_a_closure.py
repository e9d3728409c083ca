# expect: accumulation-not-averaged line=@fault

from rules.toy import batches, mse, sgd

opt = sgd()


def closure():
    opt.zero_grad()
    for x, y in batches(4):
        mse(x, y).backward()  # @fault


for _ in range(6):
    opt.step(closure)
