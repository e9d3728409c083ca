# expect: layers-without-gradient line=@fault

import torch
import torch.nn.functional as F
from torch import nn

from rules.toy import data, net

stem, router, experts = nn.Linear(8, 8), nn.Linear(8, 2), nn.ModuleList([net(), net()])
opt = torch.optim.SGD([*stem.parameters(), *router.parameters(), *experts.parameters()], lr=0.01)
for batch, y in data:
    x = stem(batch)
    choice = router(x).argmax(1)  # @fault
    out = torch.zeros_like(y)
    for number, expert in enumerate(experts):
        out[choice == number] = expert(x[choice == number])
    F.mse_loss(out, y).backward()
    opt.step()
    opt.zero_grad()
