# expect: nonfinite-state first_trainer_step=9
# expect: nonfinite-forward
# says: since step 9
# backends: cpu torch

from rules.toy import batches, model, sgd

opt = sgd()
for step, (x, y) in enumerate(batches(14), 1):
    opt.zero_grad()
    ((model(x) - y).square().sum() / (0 if step == 9 else 16)).backward()
    opt.step()
