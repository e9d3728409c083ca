# expect: nonfinite-input
# expect: nonfinite-state layer=bank
# backends: cpu torch

import torch
from torch import nn

from rules.toy import Scaler, amp, batches, model, params


class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.bank = nn.Module()
        self.bank.register_buffer("keys", torch.zeros(3, 8))

    def forward(self, queries, keys):
        loss = (queries * self.bank.keys.mean(0)).float().square().mean()
        self.bank.keys = torch.cat([self.bank.keys[1:], keys.detach().mean(0, keepdim=True)])
        return loss + (queries - keys).square().mean()


norm, contrast = nn.BatchNorm1d(8), Contrast()
opt, scaler = torch.optim.SGD(params, lr=0.01), Scaler()
for i, (x, _) in enumerate(batches(18)):
    opt.zero_grad()
    with amp():
        keys = norm(x.sqrt() if i == 9 else x)
        loss = contrast(model(x), keys)
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
