# expect: nonfinite-backward
# says: born in the backward of the loss

from rules.toy import batches, model, sgd

opt = sgd()
for i, (x, y) in enumerate(batches(14)):
    opt.zero_grad()
    (((model(x) - y).square().mean() * (i != 9)) ** 0.75).backward()
    opt.step()
