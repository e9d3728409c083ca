# expect: nonfinite-forward
# says: Values: output NaN
# never says: input max

import torch
from torch import nn

torch.manual_seed(0)
first, second = nn.Linear(4, 4), nn.Linear(4, 1)
opt = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.01)
hidden = first(torch.randn(8, 4)).sqrt()
second(hidden).square().mean().backward()
opt.step()
