# expect: nonfinite-forward
# options: --watch-steps 1:3
# exit: 1
# says: 1 batch reached no update. 1 evaluation spoilt
# says: in an evaluation, rows

import torch

from rules.toy import amp, data, model, sgd

opt, criterion = sgd(), torch.nn.MSELoss()
for (x, y), is_training in zip(data, (False, True)):
    with torch.set_grad_enabled(is_training), amp():
        loss = criterion(model(x * 1e6), y)
assert loss.isfinite()
