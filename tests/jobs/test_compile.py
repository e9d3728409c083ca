"""torch.compile must do the same work traced and untraced, and the loop around it must still be judged."""

import json

import pytest

from forked import Batch
from support import query

SCRIPT = """\
# expect: {expect}
import hashlib, json, os, torch
from torch import nn
from torch._dynamo.utils import counters

os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
torch.manual_seed(0)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(8, 16)
        self.body = nn.Sequential(nn.Linear(16, 16), nn.ReLU())
        self.head = nn.Linear(16, 1)

    def forward(self, x):
        return self.head(self.body(self.stem(x)))

model = net = Net()
optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)
scaler = torch.amp.GradScaler("cpu", init_scale=256.0)

def loss_of(x):
    with torch.autocast("cpu", dtype=torch.float16):
        return model(x).float().square().mean()

def apply():
    scaler.step(optimizer)

def train_step(x):
    optimizer.zero_grad()
    scaler.scale(loss_of(x)).backward()
    {early_clip}
    scaler.unscale_(optimizer)
    norm = nn.utils.clip_grad_norm_(net.parameters(), 0.5)
    apply()
    scaler.update()
    return norm

{compile}
norms = []
for step in range(8):
    {each_step}
    norms.append(float(train_step(torch.randn(32, 8))))
weights = hashlib.sha256(repr([p.tolist() for p in net.parameters()]).encode()).hexdigest()
work = {{key: dict(counters[key]) for key in ("frames", "stats")}}
print(json.dumps({{"weights": weights, "norms": norms, "breaks": sum(counters["graph_break"].values()), **work}}))
"""
STEPS = 8
WAYS = {
    "eager": "model = torch.compile(net, backend='eager', fullgraph=True)",
    "aot_eager": "model = torch.compile(net, backend='aot_eager', fullgraph=True)",
    "method": "net.compile(backend='eager', fullgraph=True)",
    "block": "net.body = torch.compile(net.body, backend='eager', fullgraph=True)",
    "function": "loss_of = torch.compile(loss_of, backend='eager', fullgraph=True)",
    "train_step": "train_step = torch.compile(train_step, backend='eager')",
    "scaler_step": "apply = torch.compile(apply, backend='eager')",
    "optimizer_step": "optimizer.step = torch.compile(optimizer.step, backend='eager')",
}
# Probing for vector instructions and precompiling headers would take most of the time.
INDUCTOR = """
from torch._inductor import config
config.cpp.vec_isa_ok, config.compile_threads = False, 1
if hasattr(config, "cpp_cache_precompile_headers"):
    config.cpp_cache_precompile_headers = False
model = torch.compile(net, fullgraph=True)
"""
EARLY_CLIP = "nn.utils.clip_grad_norm_(net.parameters(), 1.0)  # @fault"
OVERFLOW = "if step == 3: net.get_parameter(next(n for n, _ in net.named_parameters() if 'body' in n)).data.fill_(6e4)"


def script(compiling, expect="none", early_clip="", each_step=""):
    return SCRIPT.format(compile=compiling, expect=expect, early_clip=early_clip, each_step=each_step)


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    sources = {way: script(compiling) for way, compiling in WAYS.items()}
    sources["early_clip"] = script(WAYS["eager"], "clip-before-unscale line=@", early_clip=EARLY_CLIP)
    sources["compiled_clip"] = script(WAYS["train_step"], "clip-before-unscale", early_clip=EARLY_CLIP)
    sources["model_overflows"] = script(WAYS["method"], "nonfinite-forward layer=", each_step=OVERFLOW)
    sources["block_overflows"] = script(WAYS["block"], "nonfinite-forward layer=body", each_step=OVERFLOW)
    return Batch(tmp_path_factory.mktemp("compile"), sources, options=["--layer-every", "1"])


pytestmark = pytest.mark.xdist_group("compile")


def layers(batch, name, tensor):
    sql = "SELECT DISTINCT layer FROM layers WHERE run = ? AND tensor = ?"
    return {row["layer"] for row in query(batch.trace, sql, batch.run_number(name), tensor)}


@pytest.mark.parametrize("way", WAYS)
def test_same_weights_and_graphs_and_a_correct_loop_is_quiet(batch, way):
    result = batch.check(way)
    assert json.loads(batch.output(way))["stats"]["unique_graphs"] >= 1
    [note] = [note for note in result["coverage"] if not note.endswith("went unseen: clip.")]
    assert "compiled region counts as one layer" in note


@pytest.mark.parametrize("way", WAYS)
def test_steps_and_norms(batch, way):
    rows = query(batch.trace, "SELECT * FROM steps WHERE run = ? ORDER BY step", batch.run_number(way))
    assert [(row["scale"], row["skipped"]) for row in rows] == [(256, 0)] * STEPS
    norms = json.loads(batch.output(way))["norms"]
    assert [row["norm_post_unscale"] for row in rows] == pytest.approx(norms, rel=1e-5)
    assert [row["norm_applied"] for row in rows] == pytest.approx([min(norm, 0.5) for norm in norms], rel=1e-5)


@pytest.mark.parametrize(
    ("way", "outputs"),
    [("eager", {""}), ("method", {""}), ("block", {"", "stem", "body", "head"}), ("function", set())],
)
def test_a_compiled_region_is_one_layer_and_names_have_no_wrappers(batch, way, outputs):
    assert layers(batch, way, "output") == outputs
    assert layers(batch, way, "weight.grad") == {"stem", "body.0", "head"}


@pytest.mark.parametrize("name", ["early_clip", "compiled_clip", "model_overflows", "block_overflows"])
def test_faults_are_found(batch, name):
    batch.check(name)


def test_inductor(tmp_path):
    assert Batch(tmp_path, {"inductor": script(INDUCTOR)}).check("inductor")["summary"]["applied"] == STEPS


def test_no_compile_gives_the_full_origin(tmp_path):
    source = script(INDUCTOR, "nonfinite-forward layer=body.0 op=addmm", each_step=OVERFLOW)
    result = Batch(tmp_path, {"eagerly": source}, options=["--no-compile"], compare=False).check("eagerly")
    assert not [note for note in result["coverage"] if "torch.compile" in note]
