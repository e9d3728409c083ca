# expect: nonfinite-forward layer=0
# backends: cpu torch
# says: 1 batch reached no update

import torch
from torch import nn

from rules.toy import Scaler, amp, data, model, sgd


class Guarded(nn.MSELoss):
    def forward(self, prediction, target):
        loss = super().forward(prediction, target)
        return loss if loss.isfinite() else torch.tensor(1e9, requires_grad=True)


model[1] = nn.ReLU()
opt, scaler, criterion = sgd(), Scaler(), Guarded()
data[8][0][3] = 1e5
for x, y in data:
    opt.zero_grad()
    with amp():
        loss = criterion(model(x), y)
    scaler.scale(loss).backward()
    if model[0].weight.grad is not None:
        scaler.step(opt)
        scaler.update()
