# expect: nonfinite-input

import torch
from torch import nn

from rules.toy import Scaler, batches, mse, net


class Graph:
    def __init__(self, **tensors):
        self.store = tensors

    def __getitem__(self, key):
        return self.store[key]

    def __call__(self):
        return self.store.items()


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = net()

    def forward(self, graph):
        return self.body(graph["x"])


model = Reader()
opt, scaler = torch.optim.SGD(model.parameters(), lr=0.01), Scaler(64.0)
for step, (x, y) in enumerate(batches(16)):
    x[0, 0] = torch.nan if step == 12 else 0
    opt.zero_grad()
    scaler.scale(mse(Graph(x=x), y, model)).backward()
    scaler.step(opt)
    scaler.update()
