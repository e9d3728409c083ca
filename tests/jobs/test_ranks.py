"""DDP and FSDP on real ranks, which are forked so that all share one import of torch."""

import json

import pytest

from forked import Batch
from support import query

SCRIPT = """\
# expect: {expect}
import contextlib, hashlib, json, os, torch
import torch.distributed as dist
from torch import nn
from torch.distributed._composable.fsdp import fully_shard
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.nn.parallel import DistributedDataParallel

def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor

def shard(net, *shape):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("copies", "shards")[-len(shape):])
    for module in (net[0], net):
        fully_shard(module, mesh=mesh)
    return net

def train(rank, store):
    dist.init_process_group("gloo", init_method="file://" + store, rank=rank, world_size={ranks})
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    model = {wrap}
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-2)
    scaler = {scaler}
    torch.manual_seed(rank)
    norms = []

    def backward(x):
        with torch.autocast("cpu", dtype=torch.float16):
            loss = model(x).float().square().mean()
        scaler.scale(loss / {microbatches}).backward()

    with {context}:
        for step in range({steps}):
            optimizer.zero_grad()
            x = torch.randn(16, 8)
            {before}
            backward(x)
            {after}
            scaler.unscale_(optimizer)
            norms.append(float(whole(nn.utils.clip_grad_norm_(net.parameters(), 0.1))))
            scaler.step(optimizer)
            scaler.update()
    weights = hashlib.sha256(repr([whole(p).tolist() for p in net.parameters()]).encode()).hexdigest()
    if rank == 0:
        collectives = dist.group.WORLD._get_sequence_number_for_group()
        print(json.dumps({{"weights": weights, "norms": norms, "collectives": collectives}}), flush=True)
    dist.barrier()
    dist.destroy_process_group()

store = os.path.abspath(f"store{{os.getpid()}}")
torch.multiprocessing.start_processes(train, (store,), nprocs={ranks}, start_method="fork")
"""
STEPS = 10
DDP = {
    "expect": "none",
    "ranks": 2,
    "wrap": "DistributedDataParallel(net)",
    "scaler": "torch.amp.GradScaler('cpu', init_scale=256.0)",
    "context": "contextlib.nullcontext()",
    "steps": STEPS,
    "microbatches": 1,
    "before": "",
    "after": "",
}
FSDP = DDP | {"wrap": "shard(net, 2)", "scaler": "ShardedGradScaler('cpu', init_scale=256.0)"}
JOIN = {"context": "model.join()", "steps": f"{STEPS} - 3 * rank"}
BAD_INPUT = {"expect": "nonfinite-input rank=1", "before": "if (rank, step) == (1, 4): x[0, 0] = torch.nan"}
OVERFLOW = {"expect": "nonfinite-forward rank=1 layer=0", "before": "if rank == 1 and step in (4, 6): x.fill_(1e6)"}
EARLY_CLIP = {
    "expect": "clip-before-unscale line=@",
    "after": "nn.utils.clip_grad_norm_(net.parameters(), 1.0)  # @fault",
}
CORRECT = {
    "ddp": DDP,
    "ddp_compiled": DDP | {"wrap": "torch.compile(DistributedDataParallel(net), backend='eager')"},
    "ddp_bucket_views": DDP | {"wrap": "DistributedDataParallel(net, gradient_as_bucket_view=True)"},
    "no_sync": DDP | {"microbatches": 2, "before": "with model.no_sync(): backward(torch.randn(16, 8))"},
    "fsdp": FSDP,
    "fsdp_accumulating": FSDP | {"microbatches": 2, "before": "backward(torch.randn(16, 8))"},
    "fsdp_replicated": FSDP | {"ranks": 4, "wrap": "shard(net, 2, 2)"},
}
OTHERS = {
    "join": DDP | JOIN,
    "fsdp_high_scale": FSDP | {"scaler": "ShardedGradScaler('cpu', init_scale=2.0**21)"},
    "ddp_bad_input": DDP | BAD_INPUT,
    "fsdp_bad_input": FSDP | BAD_INPUT,
    "ddp_overflow": DDP | OVERFLOW,
    "fsdp_overflow": FSDP | OVERFLOW,
    "ddp_early_clip": DDP | EARLY_CLIP,
    "fsdp_early_clip": FSDP | EARLY_CLIP,
    "own_scales": DDP
    | {"expect": "rank-scale-divergence", "scaler": "torch.amp.GradScaler('cpu', init_scale=256.0 * 2**rank)"},
}

pytestmark = pytest.mark.xdist_group("ranks")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    sources = {name: SCRIPT.format(**parts) for name, parts in (CORRECT | OTHERS).items()}
    return Batch(tmp_path_factory.mktemp("ranks"), sources)


@pytest.mark.parametrize("name", CORRECT | OTHERS)
def test_same_weights_and_collectives_and_the_expected_findings(batch, name):
    ids = [finding["id"] for finding in batch.check(name)["findings"]]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("name", CORRECT)
def test_every_rank_has_the_global_norms(batch, name):
    norms = json.loads(batch.output(name))["norms"]
    for rank in range(CORRECT[name]["ranks"]):
        sql = "SELECT * FROM steps WHERE run = ? AND rank = ? ORDER BY step"
        rows = query(batch.trace, sql, batch.run_number(name), rank)
        assert [row["norm_pre_unscale"] / 256 for row in rows] == pytest.approx(norms, rel=1e-5)
        assert [row["norm_post_unscale"] for row in rows] == pytest.approx(norms, rel=1e-5)
        assert [row["norm_applied"] for row in rows] == pytest.approx([min(n, 0.1) for n in norms], rel=1e-4)


def test_a_rank_that_joins_early_has_fewer_steps(batch):
    sql = "SELECT count(*) AS steps FROM steps WHERE run = ? GROUP BY rank ORDER BY rank"
    assert [row["steps"] for row in query(batch.trace, sql, batch.run_number("join"))] == [STEPS, STEPS - 3]
