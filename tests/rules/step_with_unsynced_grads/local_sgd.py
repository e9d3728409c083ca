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
for i, (x, y) in enumerate(batches(12)):
    with wrapper.no_sync():
        mse(x, y, wrapper).backward()
    opt.step()
    opt.zero_grad()
    for p in params if i % 4 == 3 else []:
        dist.all_reduce(p.data)
        p.data /= 2
