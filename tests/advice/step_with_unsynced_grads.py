# expect: step-with-unsynced-grads
# advice: not its .module
# launch: torchrun 2

import torch
import torch.distributed as dist
from torch import nn

from rules.toy import batches, model, mse, params

CURED = False
dist.init_process_group("gloo")
wrapper = nn.parallel.DistributedDataParallel(model)
torch.manual_seed(dist.get_rank())
opt = torch.optim.Adam(params, lr=0.03)
for x, y in batches(48):
    mse(x, y, wrapper if CURED else wrapper.module).backward()
    opt.step()
    opt.zero_grad()
