"""What the torch backend costs, and what it can tell of a tensor that is too large to copy."""

import json

import pytest

from forked import Batch
from support import query

LAYERS, STEPS = 6, 4

# The profiler sees the ops of a backend, and every allocation. Ops that only make views or allocate move nothing.
MEASURED = """
import gc, json, math, torch

torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear({width}, {width}) for _ in range({layers})))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
x = torch.randn(2, {width})
scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
FREE = ["view", "reshape", "as_strided", "slice", "select", "tensor_split", "unsqueeze", "permute", "detach"]
FREE += ["empty_like", "new_zeros", "resolve_"]

def train():
    optimizer.zero_grad()
    scaler.scale(model(x).square().mean()).backward()
    scaler.step(optimizer)
    scaler.update()

def elements(shape):
    return sum(map(elements, shape)) if shape and isinstance(shape[0], list) else math.prod(shape) * bool(shape)

def touched(event):
    \"""Elements that go into the op, and into the copies that it makes on the way.\"""
    own = 0 if event.name.removeprefix("aten::").startswith(tuple(FREE)) else elements(event.input_shapes)
    return max(own, sum(map(touched, event.cpu_children)))

gc.unfreeze()  # the backend is older than the fork
sent, backends = [], [each for each in gc.get_objects() if type(each).__module__ == "gstrace._device"
                      and type(each).__name__ == "Device"]
profile = torch.profiler.profile(record_shapes=True, profile_memory=True)
for step in range(-20, {steps}):  # the audits and the first samples come before 0
    if step == 0:
        profile.start()
    train()
    sent += [sum(parcel.values.nbytes for parcel in each._sealed[-1][0]) for each in backends if step >= 0]
profile.stop()
ops = [event for event in profile.events() if event.name.startswith("aten::")]
outermost = [op for op in ops if not (op.cpu_parent and op.cpu_parent.name.startswith("aten::"))]
held = peak = 0
for event in sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns()):
    if event.name() == "[memory]":
        held += event.nbytes()
        peak = max(peak, held)
weights = sum(p.numel() for p in model.parameters())
print(json.dumps(dict(reads=sum(map(touched, outermost)) / weights / {steps}, peak=4 * weights + peak, sent=sent)))
"""
WIDTHS = {"narrow": 256, "wide": 1024}

BAD = """
import math, torch

KINDS = dict(inf=[math.inf], minus_inf=[-math.inf], nan=[math.nan], nan_and_inf=[math.nan, -math.inf], none=[0])

class Holder(torch.nn.Module):
    def __init__(self, values):
        super().__init__()
        self.weight, self.values = torch.nn.Parameter(torch.zeros(50_000)), [torch.ones(50_000)]
        self.values[0][7 : 7 + len(values)] = torch.tensor(values)

    def forward(self):
        return self.values[0]

model = torch.nn.ModuleDict({name: Holder(values) for name, values in KINDS.items()})
optimizer = torch.optim.SGD(model.parameters(), lr=0)
torch.autograd.backward([holder.weight for holder in model.values()], [holder() for holder in model.values()])
optimizer.step()
"""

pytestmark = pytest.mark.xdist_group("torch_backend")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    sources = {name: MEASURED.format(width=width, layers=LAYERS, steps=STEPS) for name, width in WIDTHS.items()}
    return Batch(tmp_path_factory.mktemp("backend"), {**sources, "bad": BAD}, ["--backend", "torch"])


@pytest.mark.parametrize("name", WIDTHS)
def test_two_reads_little_memory_and_a_small_transfer(batch, name):
    plain, traced = (json.loads(batch.output(name, how).splitlines()[-1]) for how in ("plain", "traced"))

    assert 2 <= traced["reads"] - plain["reads"] < 2.2
    assert traced["peak"] < 1.03 * plain["peak"]
    assert 0 < traced["sent"][-1] < 16_384 * LAYERS


def test_the_kinds_of_bad_values_are_right_and_no_count_is_made_up(batch):
    sql = "SELECT layer, inf_count, nan_count FROM layers WHERE run = ? AND tensor = ?"
    for tensor in ("output", "weight.grad"):
        rows = query(batch.trace, sql, batch.run_number("bad"), tensor)
        assert {row["layer"]: (row["inf_count"], row["nan_count"]) for row in rows} == {
            "inf": (None, 0),
            "minus_inf": (None, 0),
            "nan": (0, None),
            "nan_and_inf": (None, None),
            "none": (0, 0),
        }
