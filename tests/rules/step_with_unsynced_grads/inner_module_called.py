# expect: step-with-unsynced-grads line=@fault
# launch: torchrun 2

import torch
import torch.distributed as dist
from torch import nn

from rules.toy import batches, model, mse, sgd

dist.init_process_group("gloo")
wrapper = nn.parallel.DistributedDataParallel(model)
opt = sgd()
torch.manual_seed(dist.get_rank())
for x, y in batches(8):
    mse(x, y, wrapper.module).backward()  # @fault
    opt.step()
    opt.zero_grad()
