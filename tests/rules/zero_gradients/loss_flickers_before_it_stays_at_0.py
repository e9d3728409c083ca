# expect: none

from rules.toy import batches, model, sgd

opt = sgd()
for step, (x, y) in enumerate(batches(40)):
    opt.zero_grad()
    errors = (model(x) - y).abs()
    (errors * (errors > (0 if step in (0, 1, 2, 6) else 1000))).mean().backward()
    opt.step()
