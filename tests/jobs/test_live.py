"""Watching a job while it runs. The jobs never end by themselves, so what is read from them was said in time."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from cli.harness import count, finish, wait_until
from plot.boards import read_board
from support import BUILD, ENVIRONMENT, GSANALYZE, query, record, run, write_script

FINDING = "clip-before-unscale"
FAULTY = [BUILD / "samples" / "train", f"--{FINDING}", "--steps"]
ENDLESS = [*FAULTY, "100000000"]
STATUS = r"step \d+  scale \S+  skipped \d+ \(\d+% of the last \d+\)  loss \S+  norm \S+"

CHECKPOINTING = """
import signal, torch
import torch.distributed as dist
from torch import nn

def train(rank):
    dist.init_process_group("gloo", init_method="file://{folder}/store", rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    scaler = torch.amp.GradScaler("cpu", init_scale=256.0, growth_interval=10**9)
    stop = torch.zeros(1)
    while not stop:
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = model(torch.randn(4, 8)).float().square().mean()
        scaler.scale(loss).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        stop += len(signals)
        dist.all_reduce(stop)
    torch.save(scaler.state_dict(), f"checkpoint{{rank}}.pt")
    dist.destroy_process_group()

signals = []
signal.signal(signal.SIGUSR1, lambda number, frame: signals.append(number))
other = torch.multiprocessing.get_context("fork").Process(target=train, args=(1,))
other.start()
train(0)
other.join()
assert other.exitcode == 0
"""


def watch(trace, *options, stdout=subprocess.PIPE):
    wait_until(lambda: count(trace, "steps"))
    return subprocess.Popen([GSANALYZE, "watch", trace, *options], stdout=stdout, text=True, env=ENVIRONMENT)


def read_until(read, *patterns):
    seen = ""
    while not all(re.search(pattern, seen) for pattern in patterns):
        more = read()
        assert more, seen
        seen += more
    return seen


def interrupt(job):
    os.killpg(job.pid, signal.SIGINT)
    return finish(job, -signal.SIGINT)[1]


def test_watch_into_a_pipe(start, trace):
    job = start(*ENDLESS)
    with watch(trace) as watcher:
        try:
            seen = read_until(watcher.stdout.readline, FINDING, STATUS + "\n")
        finally:
            interrupt(job)
        seen += watcher.stdout.read()
    assert watcher.returncode == 1
    assert "\033" not in seen
    assert len(re.findall(f"^error.*{FINDING}", seen, re.MULTILINE | re.IGNORECASE)) == 1


def test_watch_on_a_terminal_redraws_its_status(start, trace):
    job = start(*ENDLESS)
    screen, terminal = pty.openpty()
    with watch(trace, stdout=terminal) as watcher:
        os.close(terminal)
        try:
            read_until(lambda: os.read(screen, 4096).decode(errors="replace"), FINDING, f"{STATUS}\r\033\\[K{STATUS}")
        finally:
            interrupt(job)
    os.close(screen)
    assert watcher.returncode == 1


def test_watch_as_json_lines(start, trace):
    job = start(*ENDLESS)
    with watch(trace, "--format", "jsonl") as watcher:
        try:
            seen = read_until(watcher.stdout.readline, FINDING, "skip_rate")
        finally:
            interrupt(job)
        lines = [json.loads(line) for line in (seen + watcher.stdout.read()).splitlines()]
    assert [line["id"] for line in lines if line["type"] == "finding"].count(FINDING) == 1
    status = next(line for line in lines if line["type"] == "status")
    [row] = query(trace, "SELECT * FROM steps WHERE step = ?", status["step"])
    assert status["scale"] in (row["scale"] / 2, row["scale"], row["scale"] * 2)
    assert [status[name] for name in ("trainer_step", "loss", "grad_norm")] == pytest.approx(
        [row["trainer_step"], row["loss"], row["norm_post_unscale"]]
    )
    assert lines[-1]["type"] == "verdict"


def test_watch_of_a_finished_run_ends_by_itself(trace):
    record(trace, *FAULTY, "50")
    result = run(GSANALYZE, "watch", trace)
    assert (result.returncode, FINDING in result.stdout) == (1, True)


@contextmanager
def waiting_watch(trace, *options):
    command = [GSANALYZE, "watch", trace, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            assert "waiting for" in watcher.stderr.readline()
            yield watcher
        finally:
            watcher.kill()


def test_watch_waits_for_a_queued_job_and_shows_the_trainers_step(trace):
    with waiting_watch(trace) as watcher:
        record(trace, *FAULTY, "50", options=["--first-step", "1001"])
        said, complained = watcher.communicate(timeout=60)
    assert (watcher.returncode, complained) == (1, "")
    assert re.search(r"^step 10\d\d  scale", said, re.MULTILINE)


def test_watch_next_passes_over_a_run_that_has_ended(trace):
    record(trace, *FAULTY, "50")
    with waiting_watch(trace, "--next") as watcher:
        record(trace, BUILD / "samples" / "train", "--steps", "30")
        said, complained = watcher.communicate(timeout=60)
    assert (watcher.returncode, complained, FINDING in said) == (0, "", False)
    assert "30 updates" in said


def test_watch_does_not_wait_in_vain(tmp_path):
    (tmp_path / "notes").write_text("no trace")
    for arguments in (["notes"], ["notes/trace"], ["missing", "--tensorboard", "notes/board"]):
        assert run(GSANALYZE, "watch", *arguments, cwd=tmp_path, timeout=30).returncode == 2


def test_watch_writes_for_tensorboard_what_export_does_while_the_job_runs(start, trace, tmp_path):
    job = start(*ENDLESS)
    live, exported, tag = tmp_path / "live", tmp_path / "exported", f"gstrace/findings/{FINDING}"
    with watch(trace, "--tensorboard", live) as watcher:
        try:
            read_until(watcher.stdout.readline, FINDING)
            shutil.copytree(live, tmp_path / "early")
            assert run(GSANALYZE, "export", "--format", "tensorboard", trace, "-o", live).returncode == 0
        finally:
            interrupt(job)
        watcher.stdout.read()
    assert {"gstrace/scale", tag} <= set(read_board(tmp_path / "early"))
    _, snapshot = sorted(live.iterdir())  # an export spares a file that is being written
    snapshot.unlink()
    assert run(GSANALYZE, "export", "--format", "tensorboard", trace, "-o", exported).returncode == 0
    written, expected = read_board(live), read_board(exported)
    assert written[tag][-1] == expected[tag][-1]
    for name in ("scale", "skips", "loss", "norm_applied", "headroom", "verdict"):
        assert written[f"gstrace/{name}"] == expected[f"gstrace/{name}"]


def test_watch_of_a_run_without_training_is_not_clean(trace):
    record(trace, "true")
    assert run(GSANALYZE, "watch", trace).returncode == 2


def test_alerts_do_not_wait_for_ranks_on_other_nodes(start):
    job = start(*ENDLESS, env={"RANK": "3", "WORLD_SIZE": "16"})
    assert FINDING in job.stderr.readline()
    interrupt(job)


def test_two_ranks_get_one_alert_and_checkpoint_on_the_signal(trace, tmp_path):
    script = write_script(tmp_path, CHECKPOINTING.format(folder=tmp_path))
    result = record(trace, sys.executable, script, options=["--stop-on", "error", "--stop-signal", "USR1"])
    assert result.returncode == 0, result.stderr
    before, _, after = result.stderr.partition("sent SIGUSR1 to the job")
    assert before.count(f"ERROR {FINDING}") == 1, result.stderr
    assert f"ERROR {FINDING}" not in after
    assert sorted(path.name for path in tmp_path.glob("*.pt")) == ["checkpoint0.pt", "checkpoint1.pt"]
