# expect: none
# launch: torchrun 2

import torch
import torch.distributed as dist
from torch import nn

from rules.toy import batches, model, mse, params, sgd

dist.init_process_group("gloo")
wrapper = nn.parallel.DistributedDataParallel(model)
opt = sgd()
torch.manual_seed(dist.get_rank())
for x, y in batches(8):
    with wrapper.no_sync():
        mse(x, y, wrapper).backward()
    for p in params:
        dist.all_reduce(p.grad)
        p.grad /= 2
    opt.step()
    opt.zero_grad()
