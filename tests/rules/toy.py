"""What the scripts beside the rules share: a small seeded model, its data, its optimizer and a few short helpers.

The tracer takes this file for the user's code, so a call that a finding should point at belongs in the script.
"""

import torch
import torch.nn.functional as F
from torch import nn


def net(inputs=8, outputs=1):
    return nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))


class Transposed(nn.Module):
    """A linear layer as adapters write it: it uses a view of its weight, and adds its bias in fp32."""

    def __init__(self, inputs, outputs, bias=False):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / inputs)
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else 0

    def forward(self, x):
        return x @ self.weight.T + self.bias


class Picking(nn.Module):
    """Raises if its scores are not finite, unless it has filled in the gaps of its input."""

    def __init__(self, fills_gaps=False):
        super().__init__()
        self.fills_gaps = fills_gaps
        self.scores, self.out = nn.Linear(8, 4), nn.Linear(4, 1)

    def forward(self, x):
        weights = self.scores(x.nan_to_num() if self.fills_gaps else x).float().softmax(-1)
        return self.out(weights * torch.multinomial(weights, 1))


class Filling(nn.Module):
    """Fills in the gaps of its input for one layer, and gives the other `pick(x)`."""

    def __init__(self, pick):
        super().__init__()
        self.pick, self.first, self.rest = pick, nn.Linear(1, 1), nn.Linear(8, 1)

    def forward(self, x):
        return self.first(self.pick(x)) + self.rest(x.nan_to_num())


def batches_with_gaps(bad):
    """Each has a NaN in its sixth column. The first column is 1, but for `bad` in row 3 of every eighth."""
    made = batches(24)
    for i, (x, _) in enumerate(made, 1):
        x[:, 0] = 1
        x[0, 5], x[3, 0] = torch.nan, bad if i % 8 == 0 else 1
    return made


def amp():
    return torch.autocast("cpu", dtype=torch.float16)


def Scaler(scale=1024.0, **options):
    return torch.amp.GradScaler("cpu", init_scale=scale, **options)


def batches(count=12):
    return [(x, x.sum(1, keepdim=True)) for x in torch.randn(count, 16, 8)]


def mse(x, y, network=None):
    """The loss under autocast. A script that replaces `model` must pass its own as `network`."""
    with amp():
        return F.mse_loss((network or model)(x), y)


def sgd():
    """Made on request, since an idle optimizer of the same weights would change what a script shows."""
    return torch.optim.SGD(params, lr=0.01, momentum=0.5)


def bce(logits, target):
    return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))


def print_weights():
    """Makes a change by the tracer show in the output."""
    print([p.sum().item() for p in model.parameters()])


torch.manual_seed(0)
model, data = net(), batches()
params = list(model.parameters())
