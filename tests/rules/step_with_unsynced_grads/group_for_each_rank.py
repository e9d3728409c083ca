# expect: none
# launch: torchrun 2

import torch
import torch.distributed as dist
from torch import nn

from rules.toy import batches, model, mse, sgd

dist.init_process_group("gloo")
groups = [dist.new_group([rank]) for rank in range(2)]
wrapper = nn.parallel.DistributedDataParallel(model, process_group=groups[dist.get_rank()])
opt = sgd()
torch.manual_seed(dist.get_rank())
for x, y in batches(8):
    mse(x, y, wrapper).backward()
    opt.step()
    opt.zero_grad()
