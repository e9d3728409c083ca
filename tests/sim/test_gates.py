"""Large activations are mostly left unread on a GPU, and the first inf still gives its layer."""

import json
from statistics import median

import pytest

from origins import one_off
from sim.simulator import SimBatch, flags_in, needs_simulator

pytestmark = [needs_simulator, pytest.mark.xdist_group("sim gates")]

# Every output takes 1 MB or more.
COUNTED = """\
import ctypes, json, torch
from torch import nn

counts = ctypes.CDLL(None).cudasim_counts
counts.restype = ctypes.c_char_p


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def forward(self, x):
        return x + self.body(x)


torch.manual_seed(0)
model = nn.Sequential(*(Block() for _ in range(4))).cuda()
optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler("cuda", init_scale=256.0)
x, read = torch.randn(65536, 8).cuda(), []
for step in range(24):
    before = json.loads(counts()).get("gs_bytes", 0)
    optimizer.zero_grad()
    with torch.autocast("cuda", dtype=torch.float16):
        loss = model(x).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    read.append(json.loads(counts()).get("gs_bytes", 0) - before)
print(json.dumps({"read": read, "peak": torch.cuda.max_memory_allocated()}))
"""
# In bytes an element: fp32 from the norm and the residual sum, fp16 from the three layers between.
ACTIVATION_BYTES = 4 * 65536 * (8 * 4 + 16 * 2 + 16 * 2 + 8 * 2 + 8 * 4)

HEAVY_WEIGHTS = COUNTED.replace("Block() for _ in range(4)", "nn.Linear(256, 256) for _ in range(4)").replace(
    "randn(65536, 8)", "randn(2, 256)"
)
# The peak comes in the forward pass, from a temporary that is far larger than any output.
SPIKY = """\
class Spiky(nn.Module):
    def forward(self, x):
        y = self.inner(x) + 1
        return y + y.detach().repeat(1, 16).amax(1, True)


model = Spiky()
model.inner = nn.Linear(8, 8)
model.cuda()"""
TEMPORARIES = COUNTED.replace("model = nn.Sequential(*(Block() for _ in range(4))).cuda()", SPIKY)
GRADIENT_BYTES = 4 * 257 * 256 * 4


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    faulty = {name: source.replace('"cpu"', '"cuda"') for name, source in one_off.sources(rows=32768).items()}
    sources = {"activations": COUNTED, "weights": HEAVY_WEIGHTS, "temporaries": TEMPORARIES, **faulty}
    return SimBatch(tmp_path_factory.mktemp("gates"), sources, ["--backend", "cuda"])


@pytest.mark.parametrize("name", one_off.FAULTS)
def test_a_single_overflow_gives_its_layer(batch, name):
    assert flags_in(batch.stderr(name)) == []
    one_off.check(batch, name)


def test_a_step_that_is_not_sampled_reads_a_third_of_the_activations_at_most(batch):
    traced = json.loads(batch.output("activations"))
    assert traced["read"][0] >= ACTIVATION_BYTES
    assert median(traced["read"][8:]) <= ACTIVATION_BYTES / 3


@pytest.mark.parametrize("name", ["activations", "temporaries"])
def test_held_outputs_keep_the_peak(batch, name):
    traced, plain = (json.loads(batch.output(name, how)) for how in ("traced", "plain"))
    assert traced["peak"] <= 1.03 * plain["peak"]


def test_a_fused_step_has_its_gradients_read_once_and_no_weight(batch):
    read = json.loads(batch.output("weights"))["read"][8:]
    assert GRADIENT_BYTES <= min(read) <= max(read) < 1.1 * GRADIENT_BYTES
