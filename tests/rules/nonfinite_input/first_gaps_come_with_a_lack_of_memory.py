# expect: none
# backends: cpu torch

import contextlib

import torch
from torch import nn

from rules.toy import Scaler, data, mse

ERRORS = {6: torch.cuda.OutOfMemoryError(), 7: KeyboardInterrupt()}


class Filling(nn.Linear):
    def forward(self, x):
        if i in ERRORS:
            raise ERRORS[i]
        return super().forward(x.nan_to_num())


model = Filling(8, 1)
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler()
for i, (x, y) in enumerate(data):
    opt.zero_grad()
    with contextlib.suppress(torch.cuda.OutOfMemoryError, KeyboardInterrupt):
        scaler.scale(mse(x.sqrt() if i >= 6 else x, y, model)).backward()
        scaler.step(opt)
        scaler.update()
