# expect: nonfinite-input
# says: Repair or drop such samples
# never says: This line makes it
# options: --watch-steps 5:8

import torch

from rules.toy import Scaler, amp, data, model, sgd

labels = [y.tolist() for _, y in data]
labels[6][0][0] = float("nan")
opt, scaler = sgd(), Scaler()
for (x, _), label in zip(data, labels, strict=True):
    with amp():
        loss = torch.nn.functional.mse_loss(model(x), torch.tensor(label))
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
