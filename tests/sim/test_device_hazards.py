"""What can go wrong only where tensors lie on a device: late values, other threads, other streams and other devices."""

import functools
import json

import pytest

from origins.origin_faults import BACKWARD
from origins.origin_twins import TWINS
from sim.simulator import SimBatch, needs_simulator, on_cuda
from support import query

# The backward pass of these runs on a thread of its own, and recomputes or differentiates there.
ORIGINS = BACKWARD | {name: TWINS[name] for name in TWINS if "reentrant" in name or "lstm" in name}

START = """\
# expect: none
{labels}
import ctypes, json, os, signal, threading, time, torch
from torch import nn
simulator = ctypes.CDLL(None)
simulator.cudasim_counts.restype = ctypes.c_char_p
torch.manual_seed(0)
device = {device}
model = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 2)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-2, fused={fused})
scaler = torch.amp.GradScaler("cuda", init_scale=256.0)

def loss():
    with torch.autocast("cuda", dtype=torch.float16):
        return model(torch.randn(4, 64).to(device)).float().square().mean()

def train(steps, after_backward=lambda: None):
    for _ in range(steps):
        optimizer.zero_grad()
        scaler.scale(loss()).backward()
        after_backward()
        scaler.step(optimizer)
        scaler.update()
"""


def script(body, labels="", device='"cuda"', fused=False):
    return START.format(labels=labels, device=device, fused=fused) + body


# SGD, since Adam's own check for a graph capture makes a context on the current device.
SECOND_DEVICE = """
train(6)
print([number for number in (0, 1) if torch._C._cuda_hasPrimaryContext(number)])
"""

BYTES_READ = """
read = []
for _ in range(30):
    before = json.loads(simulator.cudasim_counts()).get("gs_bytes", 0)
    train(1)
    read.append(json.loads(simulator.cudasim_counts()).get("gs_bytes", 0) - before)
open(__file__ + ".read", "w").write(str(min(read) / sum(p.nbytes for p in model.parameters())))
"""

SCALE_ON_THE_DEVICE = """
scale = torch.full((), 16384.0, device=device)
for _ in range(8):
    optimizer.zero_grad()
    (loss() * scale).backward()
    for p in model.parameters():
        p.grad.div_(scale)
    optimizer.step()
"""

REDUCTIONS_FROM_HOOKS = """
torch.cuda.set_device(device)
torch.distributed.init_process_group("nccl")
works = []
for p in model.parameters():
    p.register_post_accumulate_grad_hook(lambda p: works.append(torch.distributed.all_reduce(p.grad, async_op=True)))

def wait():
    while works:
        works.pop().wait()

train(8, wait)
torch.distributed.destroy_process_group()
"""

# A fused optimizer never waits, so it is the tracer that waits, once the device is too many steps behind.
HUNG_STREAM = """
train(3)
signal.alarm(60)
x = torch.randn(4, 64).to(device)
signal.signal(signal.SIGINT, signal.default_int_handler)
driver = ctypes.CDLL("libcuda.so.1")
driver.cuda_double_hang(None)
threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    for step in range(10**6):
        optimizer.zero_grad()
        scaler.scale(model(x).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
except KeyboardInterrupt:
    print(json.dumps({"interrupted_at": step}))
"""

FAILED_ASSERTION = """
train(6)
ctypes.CDLL("libcuda.so.1").cuda_double_fail_assertion()
train(3)
"""

SCRIPTS = {
    "failed_assertion": script(FAILED_ASSERTION),
    "second_device": script(SECOND_DEVICE, "# devices: 2", '"cuda:1"'),
    "fused": script(BYTES_READ, fused=True),
    "scale_on_the_device": script(SCALE_ON_THE_DEVICE),
    "reductions": script(REDUCTIONS_FROM_HOOKS, "# launch: torchrun 2", "f\"cuda:{os.environ['LOCAL_RANK']}\""),
    "hung": script(HUNG_STREAM, fused=True),
}
MOST_STEPS_AHEAD = 16  # GS_MAX_BATCHES

pytestmark = [needs_simulator, pytest.mark.xdist_group("sim hazards")]
both_backends = pytest.mark.parametrize("backend", ["cuda", "torch"])


@pytest.fixture(scope="module")
def batch_on(tmp_path_factory):
    @functools.cache
    def get(backend):
        sources = SCRIPTS | (on_cuda(ORIGINS) if backend == "cuda" else {})
        return SimBatch(tmp_path_factory.mktemp(backend), sources, ["--backend", backend], compare=False)

    return get


@pytest.mark.parametrize("name", ORIGINS)
def test_a_backward_origin_has_the_layer_op_and_line_that_it_has_on_a_cpu(batch_on, name):
    batch_on("cuda").check(name)


@both_backends
def test_no_context_is_made_on_another_device(batch_on, backend):
    batch_on(backend).check("second_device")
    assert batch_on(backend).output("second_device") == "[1]\n"


def test_a_gpu_that_has_stopped_gets_one_note_that_says_so(batch_on):
    assert [note for note in batch_on("cuda").report("failed_assertion")["coverage"] if "CUDA" in note] == [
        "The GPU stopped with CUDA_ERROR_ASSERT (710), so nothing more could be read from it."
    ]


def test_a_fused_step_has_its_gradients_read_and_not_its_weights(batch_on):
    batch_on("cuda").check("fused")
    assert 1 <= float(batch_on("cuda").scripts["fused"].with_suffix(".py.read").read_text()) < 1.2


@both_backends
def test_a_scale_that_lies_on_the_device_is_recorded(batch_on, backend):
    batch = batch_on(backend)
    batch.check("scale_on_the_device")
    rows = query(batch.trace, "SELECT scale FROM steps WHERE run = ?", batch.run_number("scale_on_the_device"))
    assert rows == [{"scale": 16384}] * 8


@both_backends
def test_gradients_are_not_read_while_a_reduction_writes_them(batch_on, backend):
    assert batch_on(backend).check("reductions")["summary"]["applied"] == 8


@both_backends
def test_a_hung_stream_holds_up_neither_ctrl_c_nor_the_exit(batch_on, backend):
    assert 0 < json.loads(batch_on(backend).output("hung"))["interrupted_at"] <= MOST_STEPS_AHEAD
