# expect: none
# says: a division may hide in it

from rules.toy import batches, mse, params, sgd

opt = sgd()
for _ in range(10):
    for x, y in batches(4):
        mse(x, y).backward()
    for p in params:
        p.grad.clamp_(-0.05, 0.05)
    opt.step()
    opt.zero_grad()
