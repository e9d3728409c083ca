# expect: rank-scale-divergence
# advice: rank
# launch: torchrun 2

import torch
import torch.distributed as dist
from torch import nn

from rules.toy import Scaler, batches, model, mse, params

CURED = False
dist.init_process_group("gloo")
wrapper = nn.parallel.DistributedDataParallel(model)
torch.manual_seed(dist.get_rank())
opt = torch.optim.Adam(params, lr=0.03)
scaler = Scaler(256.0 if CURED or dist.get_rank() else 1024.0)
for x, y in batches(48):
    scaler.scale(mse(x, y, wrapper)).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
