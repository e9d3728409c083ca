# expect: none

from rules.toy import batches, model, sgd

opt = sgd()
for step, (x, y) in enumerate(batches(40)):
    opt.zero_grad()
    errors = (model(x) - y).abs()
    errors[errors > (0 if step < 4 else 1000)].sum().backward()
    opt.step()
