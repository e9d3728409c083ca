# expect: layers-without-gradient line=@fault

import torch
import torch.nn.functional as F
from torch import nn

from rules.toy import data, net

router, experts = nn.Linear(8, 2), nn.ModuleList([net(), net()])
opt = torch.optim.SGD([*router.parameters(), *experts.parameters()], lr=0.01)
for x, y in data:
    choice = router(x).argmax(1)  # @fault
    out = torch.zeros_like(y)
    for number, expert in enumerate(experts):
        out[choice == number] = expert(x[choice == number])
    F.mse_loss(out, y).backward()
    opt.step()
    opt.zero_grad()
