"""The verdict and the precision, in every output."""

import json
import sys

import pytest

from forked import Batch
from support import GSANALYZE, record, run, write_script

LOOP = """\
import os
import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu", **{options})
{before}
for step in range({steps}):
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.{dtype}, enabled={amp}):
        loss = (model(torch.randn(8, 4)).float() - (1e6 if step in {spikes} else 1)).square().mean()
    {backward}
    {step}
    scaler.update()
{after}
"""
OWN_OPTIMIZER = """
class Own(torch.optim.Optimizer):
    def step(self, scaler):
        for parameter in self.param_groups[0]["params"]:
            parameter.data -= 0.01 * parameter.grad / scaler.get_scale()
optimizer = Own(model.parameters(), {})
"""
OFF = {"enabled": False}


def loop(**changes):
    usual = {"options": {"init_scale": 1024.0}, "steps": 30, "dtype": "float16", "amp": True, "spikes": ()}
    calls = {"backward": "scaler.scale(loss).backward()", "step": "scaler.step(optimizer)", "before": "", "after": ""}
    return LOOP.format(**usual | calls | changes)


# Each script's verdict, its precision, and what its first line has.
RUNS = {
    "steady": (loop(), "ok", "fp16", "OK: 30 of 30 updates applied; scale stayed at 1024; in fp16."),
    "start_up": (loop(spikes=(0, 3)), "ok", "fp16", "; 2 start-up overflows; scale settled at 256;"),
    "late": (loop(spikes=(15,)), "ok", "fp16", "applied; 1 routine overflow; scale settled at 512;"),
    "just_fallen": (loop(spikes=(27,)), "ok", "fp16", "; 1 routine overflow; scale is at 512;"),
    "growing": (loop(options={"init_scale": 2.0, "growth_interval": 16}), "ok", "fp16", "; scale is at 4;"),
    "bf16": (loop(options=OFF, dtype="bfloat16"), "ok", "bf16", "OK: 30 of 30 updates applied; in bf16."),
    "no_amp": (loop(options=OFF, amp=False), "unchecked", "fp32", "no findings, but the scaler was disabled."),
    "turned_off_beside_bf16": (
        loop(
            options=OFF,
            before='os.environ["CUDA_VISIBLE_DEVICES"] = ""; scaler = torch.amp.GradScaler("cuda")',
            dtype="bfloat16",
        ),
        "unchecked",
        "bf16",
        "but the scaler was disabled.",
    ),
    "scale_given_as_the_gradient": (
        loop(options=OFF, backward="loss.backward(torch.tensor(4.0))"),
        "unchecked",
        "fp16",
        "but the scale of a backward pass is unknown.",
    ),
    "gradients_assigned": (
        loop(options=OFF, backward="model.weight.grad = torch.autograd.grad(loss * 128, model.weight)[0] / 128"),
        "unchecked",
        "fp16",
        "but some gradients came from no backward pass that was seen.",
    ),
    "all_skipped": (loop(steps=3, spikes=(0, 1, 2)), "unchecked", "fp16", "but no applied update was seen."),
    "may_unscale": (
        loop(before=OWN_OPTIMIZER, step="optimizer.step(scaler); scaler.update(1024.0); continue"),
        "unchecked",
        "fp16",
        "but the optimizer may unscale out of sight.",
    ),
    "vanishes": (loop(after="os._exit(0)"), "unchecked", "fp16", "but the trainer's end was not seen."),
    "raises": (loop(after="raise OSError"), "crashed", "fp16", "no findings, but an exception ended the job."),
    "faulty": (
        loop(
            step="torch.nn.utils.clip_grad_norm_(model.parameters(), 1); scaler.step(optimizer)", after="raise OSError"
        ),
        "faults",
        "fp16",
        "; in fp16; 1 error.",
    ),
    "wrapped_and_never_compiled": (
        loop(before="unused = torch.compile(torch.sin)"),
        "ok",
        "fp16",
        "scale stayed at 1024",
    ),
    "compiled": (loop(before='model = torch.compile(model, backend="eager")'), "ok", "fp16", "in fp16."),
}

pytestmark = pytest.mark.xdist_group("verdict")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("verdict"), {name: RUNS[name][0] for name in RUNS}, compare=False)


def analyze(batch, name, *options):
    return run(GSANALYZE, "report", "--run", batch.run_number(name), *options, batch.trace)


@pytest.mark.parametrize("name", RUNS)
def test_every_format_agrees(batch, name):
    _, verdict, precision, words = RUNS[name]
    report = batch.report(name)
    assert (report["summary"]["verdict"], report["summary"]["precision"]) == (verdict, precision)
    assert report["verdict"].startswith(f"{verdict.upper()}: ")
    assert words in report["verdict"]
    assert analyze(batch, name).stdout.splitlines()[0] == report["verdict"]
    assert analyze(batch, name, "--format", "markdown").stdout.startswith(f"## {verdict.upper()}: ")
    sarif = json.loads(analyze(batch, name, "--format", "sarif").stdout)
    assert sarif["runs"][0]["properties"] == {"verdict": verdict, "precision": precision}
    assert analyze(batch, name).returncode == (verdict == "faults")
    assert analyze(batch, name, "--strict").returncode == (verdict != "ok")


def test_a_healthy_run_gets_one_line(batch):
    assert len(analyze(batch, "late").stdout.splitlines()) == 1


def test_only_a_scaler_that_pytorch_turned_off_is_put_down_to_the_lack_of_a_gpu(batch):
    assert "passes as `enabled`" in batch.report("no_amp")["coverage"][0]
    assert "where there is no GPU" in batch.report("turned_off_beside_bf16")["coverage"][0]


def test_ops_are_given_up_only_for_real_compiling(batch):
    assert batch.report("wrapped_and_never_compiled")["coverage"] == []
    assert "torch.compile is in use" in batch.report("compiled")["coverage"][0]


def test_an_ignored_fault_leaves_the_next_verdict(batch):
    assert analyze(batch, "faulty", "--ignore", "clip-before-unscale").stdout.startswith("CRASHED: ")


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("raise SystemExit(3)", 3, "the job ended with status 3"),
        ("os.kill(os.getpid(), 9)", -9, "signal 9 ended the job"),
    ],
)
def test_the_closing_line_knows_how_the_job_ended(tmp_path, ending, status, words):
    script = write_script(tmp_path, loop(after=ending))
    result = record(tmp_path / "trace.sqlite", sys.executable, script, options=["--level", "steps"])
    assert result.returncode == status
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("gstrace: CRASHED: train.py: "))
    assert line.endswith(f"; in fp16; no findings, but {words}.")


def test_jax_is_recognised(tmp_path):
    write_script(tmp_path, "", "jax.py")
    result = record(tmp_path / "trace.sqlite", sys.executable, write_script(tmp_path, "import jax"))
    assert result.returncode == 0
    assert "Their loss scalers are not traced, so the run is unchecked" in result.stderr
