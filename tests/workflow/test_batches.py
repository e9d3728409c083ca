"""The trainer's steps, --watch-steps and --capture, on a CPU, with results that come late, and on the simulated GPU."""

import functools
import json
import stat

import pytest

from forked import Batch
from sim.simulator import SimBatch, needs_simulator, on_cuda
from support import GSANALYZE, GSTRACE, query, run

# Row 3 of the second microbatch of the 25th update has no logarithm. With no scaler, that first NaN is the last.
LOOP = """
import os
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.drop = nn.Linear(4, 1), nn.Dropout(0.5)
    def forward(self, x, *, extra):
        return self.head(self.drop(x.log()))
torch.manual_seed(0)
model = Net()
optimizer = torch.optim.{optimizer}(model.parameters())
{before}
x = torch.empty(8, 4)
for step in range({steps}):
    optimizer.zero_grad()
    for microbatch in range(2):
        x.uniform_(1, 2)
        if (step, microbatch) == (24, 1):
            x[3, 1] = {bad}
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = model(x, extra=dict(ids=[torch.arange(2)], other=object())).float().square().mean()
        (loss / 2).backward()
    optimizer.step()
    if step == 19 and {saves}:
        torch.save(dict(optimizer=optimizer.state_dict()), "step20.pt")
print(torch.rand(1).tolist())
{after}
"""
LOG_LINE = LOOP.splitlines().index("        return self.head(self.drop(x.log()))") + 1
RESTORE = """
state = optimizer.state_dict()
zeros = [torch.zeros_like(p) for p in model.parameters()]
state["state"] = {i: dict(step=torch.tensor(30.0), exp_avg=z, exp_avg_sq=z.clone()) for i, z in enumerate(zeros)}
optimizer.load_state_dict(state)
""".replace("\n", "; ").strip("; ")
# As docs/walk.md replays a batch. Dropout's mask comes out as it did in the run only with the saved state.
REPLAY = """
if "GSTRACE_CAPTURE" in os.environ:
    import glob, json
    torch.ones(1).sum().item()
    optimizer.step()
    (path,) = glob.glob(os.environ["GSTRACE_CAPTURE"] + "/*")
    kept = torch.load(path, weights_only=True)
    ids = kept["kwargs"]["extra"]["ids"][0].tolist()
    facts = dict(bad=kept["args"][0][3, 1].item(), ids=ids, rng=list(kept["rng"]))
    facts |= dict(other=kept["kwargs"]["extra"]["other"], earlier=len(kept["earlier"]), autocast=str(kept["autocast"]))
    json.dump(facts, open("facts.json", "w"))
"""


def loop(optimizer="Adam", before="", steps=30, bad=-7, saves=False, after=""):
    return LOOP.format(optimizer=optimizer, before=before, steps=steps, bad=bad, saves=saves, after=after)


IN_NUMPY = loop(before="import numpy").replace("x.log()", "torch.from_numpy(numpy.log(x.cpu().numpy())).to(x.device)")
WITH_GAPS = loop(bad='float("inf")').replace("x.log()", "x.where(~x.isnan(), 1)")
WITH_GAPS = WITH_GAPS.replace("x.uniform_(1, 2)", "x.uniform_(1, 2)[2:5, 0] = torch.nan")
SCRIPTS = {
    (): {"fatal": loop(), "saved": loop(saves=True), "resumed": loop(before=RESTORE), "healthy": loop(bad=1)},
    ("--watch-steps", "23:25"): {
        "fatal": loop(),
        "bad_input": loop(bad='float("nan")'),
        "healthy": loop(bad=1),
        "in_numpy": IN_NUMPY,
        "with_gaps": WITH_GAPS,
    },
    ("--watch-steps", "1023:1025", "--first-step", "1001"): {"fatal": loop("SGD")},
    ("--watch-steps", "3:5"): {"fatal": loop(), "in_numpy": IN_NUMPY},
    ("--capture", "kept"): {"fatal": loop(after=REPLAY)},
}
WATCHED, NUMBERED, ELSEWHERE, CAPTURED = list(SCRIPTS)[1:]
everywhere = pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=pytest.mark.xdist_group("batches")),
        pytest.param("cuda", marks=[needs_simulator, pytest.mark.xdist_group("batches on cuda")]),
    ],
)


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    @functools.cache
    def get(device, options=()):
        folder, compare = tmp_path_factory.mktemp(device), options in (WATCHED, CAPTURED)
        if device == "cuda":
            return SimBatch(folder, on_cuda(SCRIPTS[options]), options, compare)
        return Batch(folder, SCRIPTS[options], options, compare)

    return get


def finding(batch, name, finding_id="nonfinite-forward"):
    (found,) = [each for each in batch.report(name)["findings"] if each["id"] == finding_id]
    return found


def text_report(batch, name):
    printed = run(GSANALYZE, "report", "--run", batch.run_number(name), batch.trace.name, cwd=batch.trace.parent).stdout
    return " ".join(printed.split())


@everywhere
def test_a_fatal_nan_gets_its_module_its_microbatch_and_a_rerun(traced, device):
    found = finding(traced(device), "fatal")
    assert (found["first_step"], found["first_trainer_step"], found["op"]) == (24, 25, None)
    assert (found["line"], found["microbatch"], found["capture"]) == (LOG_LINE - 1, 1, None)
    assert "gstrace run -o trace.sqlite --watch-steps 23:27 --" in text_report(traced(device), "fatal")
    assert "this: `gstrace run -o " in found["message"]
    assert "--watch-steps 23:27 --" in found["message"]
    assert "resume from step20.pt (step 20)" in text_report(traced(device), "saved")
    assert "--first-step 21 --watch-steps 23:27 --" in text_report(traced(device), "saved")


@everywhere
def test_rows_that_only_have_the_usual_missing_values_are_not_listed(traced, device):
    assert finding(traced(device, WATCHED), "with_gaps", "nonfinite-input")["rows"] == [3]


@everywhere
def test_a_resumed_run_counts_on(traced, device):
    batch = traced(device)
    assert [row["trainer_step"] for row in batch.steps("resumed")] == list(range(31, 61))
    assert [row["trainer_step"] for row in batch.steps("healthy")] == list(range(1, 31))
    assert "resumed at step 31" in text_report(batch, "resumed")
    assert "Resume from before step 55" in text_report(batch, "resumed")
    assert [batch.report(name)["summary"]["resumed"] for name in ("resumed", "healthy")] == [True, False]


@everywhere
@pytest.mark.parametrize(("options", "step"), [(WATCHED, 25), (NUMBERED, 1025)])
def test_watched_steps_give_the_op_and_the_rows(traced, device, options, step):
    found = finding(traced(device, options), "fatal")
    assert (found["op"], found["line"], found["rows"], found["microbatch"]) == ("log", LOG_LINE, [3], 1)
    assert found["batch_trainer_step"] == step
    assert "--watch-steps" not in found["message"]


@everywhere
def test_a_step_that_was_watched_is_not_to_be_watched_again(traced, device):
    watched, missed = (finding(traced(device, each), "in_numpy")["message"] for each in (WATCHED, ELSEWHERE))
    assert "--watch-steps" not in watched and "NumPy" in watched
    assert "--watch-steps 23:27" in missed and "NumPy" not in missed


@everywhere
def test_watching_changes_nothing_and_ends(traced, device):
    assert finding(traced(device, WATCHED), "bad_input", "nonfinite-input")["rows"] == [3]
    assert traced(device, WATCHED).check("healthy")["summary"]["verdict"] == "ok"
    assert finding(traced(device, ELSEWHERE), "fatal")["op"] is None


@everywhere
def test_the_batch_is_saved_although_its_buffer_is_used_again(traced, device):
    batch = traced(device, CAPTURED)
    (saved,) = (batch.trace.parent / "kept").iterdir()
    assert finding(batch, "fatal")["capture"] == str(saved)
    assert saved.name.startswith("step-25-")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert batch.output("fatal") == batch.output("fatal", "plain")
    facts = json.loads((batch.trace.parent / "facts.json").read_text())
    assert {"cpu", "python", device} <= set(facts.pop("rng"))
    assert facts == {"bad": -7, "ids": [0, 1], "other": "<object>", "earlier": 1, "autocast": "torch.bfloat16"}
    assert "may be missing" not in text_report(batch, "fatal")


@pytest.mark.xdist_group("batches")
def test_a_saved_batch_that_lacks_the_bad_tensor_says_so(tmp_path):
    source = """
        import torch
        model = torch.nn.Linear(4, 1)
        opt = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(3):
            targets = torch.full((8, 1), float("nan") if step == 2 else 1.0)
            opt.zero_grad()
            torch.nn.functional.mse_loss(model(torch.ones(8, 4)), targets).backward()
            opt.step()
    """
    scripts = {"targets": source, "input": source.replace("torch.ones(8, 4)", "targets.repeat(1, 4)")}
    batch = Batch(tmp_path, scripts, CAPTURED, compare=False)
    assert all(finding(batch, name, "nonfinite-input")["capture"] for name in scripts)
    assert "may be missing" not in text_report(batch, "input")
    assert "Targets and other tensors may be missing" in text_report(batch, "targets")


@pytest.mark.xdist_group("batches")
def test_optimizers_share_a_step_and_a_new_one_counts_on(tmp_path):
    source = """
        from rules.toy import data, mse, net, sgd
        import torch
        critic = net()
        other = torch.optim.SGD(critic.parameters(), lr=0.01)
        for epoch in range(2):
            opt = sgd()
            for i, (x, y) in enumerate(data[:4]):
                for each, network in [(opt, None), (other, critic)][: 1 + i % 2]:
                    each.zero_grad()
                    mse(x, y, network).backward()
                    each.step()
    """
    batch = Batch(tmp_path, {"two": source}, compare=False)
    rows = query(batch.trace, "SELECT group_concat(trainer_step, ' ') AS steps FROM steps GROUP BY optimizer")
    assert [row["steps"] for row in rows] == ["2 4 6 8", "1 2 3 4", "5 6 7 8"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--watch-steps", "5:3"], "a first and a last step"),
        (["--watch-steps", "0:3"], "counted from 1"),
        (["--watch-steps", "1:"], "not '1:'"),
        (["--watch-steps", "99999999999:99999999999"], "a first and a last step"),
        (["--first-step", "0"], "from 1"),
        (["--capture", "/dev/null"], "cannot write into /dev/null"),
        (["--precision", "--level", "steps"], "need the layers"),
    ],
)
def test_a_bad_option_is_refused(tmp_path, options, complaint):
    result = run(GSTRACE, "run", *options, "true", cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (125, [])
    assert complaint in result.stderr
