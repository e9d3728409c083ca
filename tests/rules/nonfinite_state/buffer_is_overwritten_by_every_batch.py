# expect: nonfinite-input
# never says: A weight, buffer or optimizer state
# backends: cpu torch

import torch
from torch import nn

from rules.toy import Scaler, batches, model, mse, sgd


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.zeros(16, 1))

    def forward(self, x):
        self.last = x.detach()
        return x * 2


network, opt, scaler = nn.Sequential(model, Remembering()), sgd(), Scaler()
for i, (x, y) in enumerate(batches(30)):
    opt.zero_grad()
    scaler.scale(mse(x.sqrt() if i == 15 else x, y, network)).backward()
    scaler.step(opt)
    scaler.update()
