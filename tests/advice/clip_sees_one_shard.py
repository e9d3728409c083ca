# expect: clip-sees-one-shard
# advice: clip_grad_norm_
# launch: torchrun 2

import torch
from torch.distributed.fsdp import FullyShardedDataParallel

from rules.toy import batches, model

CURED = False
torch.distributed.init_process_group("gloo")
sharded = FullyShardedDataParallel(model, device_id=torch.device("cpu"))
opt = torch.optim.Adam(sharded.parameters(), lr=0.03)
for x, y in batches(48):
    torch.nn.functional.mse_loss(sharded(x), y).backward()
    if CURED:
        sharded.clip_grad_norm_(1.0)
    else:
        torch.nn.utils.clip_grad_norm_(sharded.parameters(), 1.0)
    opt.step()
    opt.zero_grad()
