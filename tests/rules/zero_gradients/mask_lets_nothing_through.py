# expect: zero-gradients line=@fault

from rules.toy import batches, mse, sgd

opt = sgd()
for x, y in batches(24):
    has_labels = (y / 255).long().sum() > 0
    (mse(x, y) * has_labels.float()).backward()  # @fault
    opt.step()
    opt.zero_grad()
