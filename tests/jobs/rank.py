"""One rank of a small job on any launcher. Rank 1 reads a NaN at step 4, and rank 0 prints the true norms."""

import argparse
import json
import os

import torch
import torch.distributed as dist
from torch import nn

STEPS, BAD_STEP = 8, 4


def split(net, sharded):
    if not sharded:
        return nn.parallel.DistributedDataParallel(net), torch.amp.GradScaler("cpu", init_scale=256.0)
    from torch.distributed._composable.fsdp import fully_shard
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    fully_shard(net, mesh=init_device_mesh("cpu", (2,)))
    return net, ShardedGradScaler("cpu", init_scale=256.0)


def train(rank, options):
    attempt = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store{attempt}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model, scaler = split(nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1)), options.sharded)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
    torch.manual_seed(rank)
    batches = torch.randn(STEPS, 16, 8)
    if rank == 1:
        batches[BAD_STEP, 0, 0] = torch.nan

    norms = []
    for x in batches:
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = model(x).float().square().mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(model.parameters(), 100.0)
        norms.append(float(norm.full_tensor() if options.sharded else norm))
        scaler.step(optimizer)
        scaler.update()
    if rank == 0:
        print(json.dumps(norms), flush=True)
    dist.barrier()
    dist.destroy_process_group()
    if attempt < options.failures and rank == 1:
        raise RuntimeError("this attempt fails")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--spawn", action="store_true")
    parser.add_argument("--sharded", action="store_true")
    parser.add_argument("--failures", type=int, default=0)
    options = parser.parse_args()
    if options.spawn:
        torch.multiprocessing.spawn(train, (options,), nprocs=2)
    else:
        train(int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"]), options)
