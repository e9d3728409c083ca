# expect: none
# launch: torchrun 2

import torch
import torch.distributed as dist
from torch import nn

from rules.toy import batches, model, mse, sgd

dist.init_process_group("gloo")
wrapper = nn.parallel.DistributedDataParallel(model)
opt = sgd()
torch.manual_seed(dist.get_rank())
with wrapper.join():
    for x, y in batches(4 + 5 * dist.get_rank()):
        mse(x, y, wrapper).backward()
        opt.step()
        opt.zero_grad()
