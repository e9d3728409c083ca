# expect: nonfinite-input
# says: 12 updates, 9 applied, 3 skipped
# says: from step 4 to 12
# backends: cpu torch

from rules.toy import data, mse, params, sgd

opt = sgd()
for i, (x, y) in enumerate(data):
    if i % 4 == 3:
        x[0, 0] = float("nan")
    mse(x, y).backward()
    for p in params:
        if not p.grad.isfinite().all():
            p.grad = None
    opt.step()
    opt.zero_grad()
