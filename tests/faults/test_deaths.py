"""A real trainer dies, or its tracer does."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from pytorch.loops import script
from support import BUILD, ENVIRONMENT, GSTRACE, TIME_LIMIT_S, query, record, report, run, write_script

DEATHS = {
    "kill": ("os.kill(os.getpid(), 9)", -signal.SIGKILL, "signal 9"),
    "segfault": ("ctypes.string_at(8)", -signal.SIGSEGV, "signal 11"),
    "exit": ("os._exit(3)", 3, "exit status 3"),
}
SAMPLE = BUILD / "samples" / "train"


@pytest.mark.parametrize(("death", "backend"), [*((death, "cpu") for death in DEATHS), ("kill", "torch")])
def test_only_the_step_in_flight_is_lost(death, backend, tmp_path):
    statement, status, words = DEATHS[death]
    source = script(f"import ctypes, os\ntrain(make_model(), 99, each_step=lambda step: step == 20 and {statement})")
    trace = tmp_path / "trace.sqlite"
    result = record(trace, sys.executable, write_script(tmp_path, source), options=["--backend", backend], cwd=tmp_path)
    assert result.returncode == status
    found = report(trace)
    assert found["summary"]["steps"] == (20 if backend == "cpu" else 19)
    assert found["findings"] == []
    assert any(words in note for note in found["coverage"])


def start_long_run(trace, steps):
    """Gives gstrace once the trace has steps in it."""
    command = [GSTRACE, "run", "--quiet", "-o", trace, "--", SAMPLE, "--steps", str(steps)]
    gate = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)
    while gate.poll() is None:
        try:
            with closing(sqlite3.connect(f"file:{trace}?mode=ro", uri=True)) as database:
                if database.execute("SELECT count(*) FROM records").fetchone()[0]:
                    return gate
        except sqlite3.Error:
            pass
    raise AssertionError("the sample ended before anything could be done to its tracer")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_training_outlives_its_tracer(blow, tmp_path):
    trace, steps = tmp_path / "trace.sqlite", 6000
    expected = run(SAMPLE, "--steps", steps).stdout
    gstrace = start_long_run(trace, steps)
    os.kill(gstrace.pid, blow)
    assert gstrace.stdout.read(len(expected)) == expected
    os.kill(gstrace.pid, signal.SIGCONT)
    assert gstrace.wait(TIME_LIMIT_S) == (0 if blow == signal.SIGSTOP else -blow)
    gstrace.stdout.close()

    found = report(trace)
    assert found["findings"] == []
    # What a stopped gstrace gets later depends on how much the kernel lets a socket hold.
    is_whole = blow == signal.SIGSTOP and found["summary"]["steps"] == steps
    assert is_whole or (0 < found["summary"]["steps"] < steps and found["coverage"])
    assert query(trace, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]


@pytest.mark.parametrize("period", [2, 3, 7])
def test_no_rule_fires_because_of_a_gap(period, tmp_path):
    trace = tmp_path / "trace.sqlite"
    record(trace, SAMPLE)
    with closing(sqlite3.connect(trace)) as database, database:
        dropped = database.execute("DELETE FROM records WHERE seq % ? = 1 AND step < 90", (period,)).rowcount
    found = report(trace)
    assert found["findings"] == []
    assert any(note.startswith(f"{dropped} steps") for note in found["coverage"])


def test_what_a_stopped_collector_misses_is_counted(tmp_path):
    """The workload prints once it has trained, and then gives the collector a second to come back."""
    trace, steps = tmp_path / "trace.sqlite", 200_000
    stopping = f'kill -STOP $PPID; "$0" 4 {steps} | (read -r peak; kill -CONT $PPID)'
    assert record(trace, "sh", "-c", stopping, BUILD / "bench" / "many_layers").returncode == 0
    (counts,) = query(trace, "SELECT dropped_records, dropped_layer_rows FROM processes")
    found = report(trace)
    assert counts["dropped_layer_rows"] > 0 and counts["dropped_records"] > 0
    assert found["summary"]["steps"] + counts["dropped_records"] in (steps, steps + 1)  # the last calls' record
    assert found["findings"] == []
    assert any("were dropped" in note for note in found["coverage"])


def test_a_wide_healthy_run_stays_small(tmp_path):
    trace, steps = tmp_path / "trace.sqlite", 4000
    record(trace, BUILD / "bench" / "many_layers", 500, steps)
    assert report(trace)["summary"]["steps"] == steps
    assert trace.stat().st_size < 400 * steps
