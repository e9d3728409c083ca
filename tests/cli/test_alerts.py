"""Live alerts and the verdict, with the real gsanalyze and the C sample trainer."""

import json
import os
import signal
from pathlib import Path

import pytest

from cli.harness import SANITIZED_GSTRACE, children, count, finish, job, own_line, rows, wait_until
from support import BUILD, GSANALYZE, record, report, run

pytestmark = pytest.mark.skipif(not GSANALYZE.exists(), reason="gsanalyze is not built")

TRAINER = BUILD / "samples" / "train"
FINDING = "clip-before-unscale"
FAULTY = [TRAINER, f"--{FINDING}"]
ENDLESS = ["--steps", "100000000"]
SHORT = ["--steps", "50"]


def test_an_error_is_printed_once_while_the_job_runs(start, trace):
    process = start(*FAULTY, *ENDLESS)
    assert FINDING in process.stderr.readline()
    assert process.poll() is None
    os.killpg(process.pid, signal.SIGINT)
    verdict, hint = finish(process, -signal.SIGINT)[1].splitlines()
    assert "error" in verdict
    assert hint.endswith(f"gsanalyze report {trace}")


@pytest.mark.parametrize("journal", ["wal", "rollback"])
def test_each_run_of_this_launch_gets_a_verdict_and_earlier_runs_none(trace, journal):
    record(trace, *FAULTY, *SHORT)
    options = ["--stop-on", "warning", "--journal", journal]
    result = record(trace, "sh", "-c", '"$@" && "$@"', "sh", TRAINER, *SHORT, options=options)
    assert (result.returncode, len(result.stderr.splitlines())) == (0, 3), result.stderr
    assert FINDING not in result.stderr
    assert os.listdir() == [trace.name]


@pytest.mark.parametrize(
    ("options", "number"),
    [
        (["--stop-on", "error"], signal.SIGTERM),
        (["--stop-on", "warning", "--journal", "rollback"], signal.SIGTERM),
        (["--stop-on", f"death-spiral,{FINDING}", "--stop-signal", "usr1", "--quiet"], signal.SIGUSR1),
    ],
)
def test_stop_on(start, trace, options, number):
    errors = finish(start(*FAULTY, *ENDLESS, options=options, program=[SANITIZED_GSTRACE]), -number)[1]
    assert errors.count(f"sent {number.name} to the job") == 1
    assert rows(trace, "SELECT stopped_by, signal FROM launches") == [(FINDING, number)]


def test_another_finding_does_not_stop_the_job(start, trace):
    process = start(*FAULTY, *ENDLESS, options=["--stop-on", "death-spiral"])
    assert FINDING in process.stderr.readline()
    process.send_signal(signal.SIGUSR2)
    finish(process, -signal.SIGUSR2)
    assert rows(trace, "SELECT stopped_by FROM launches") == [(None,)]


def test_a_mistyped_finding_is_refused_with_a_suggestion(trace):
    assert "death-spiral" in own_line(record(trace, "true", options=["--stop-on", "death-spirl"]), 125)
    assert not trace.exists()


def test_on_finding_gets_json_on_stdin_and_cannot_change_the_status_or_stdout(trace):
    hook = 'cat >> found.jsonl; echo "socket: $GSTRACE_SOCKET."; exit 9'
    result = record(trace, *FAULTY, *SHORT, options=["--on-finding", hook])
    assert (result.returncode, result.stdout) == (0, run(*FAULTY, *SHORT).stdout)
    assert "socket: .\n" in result.stderr
    assert result.stderr.count("failed with status 9") == 1
    found = [json.loads(line)["id"] for line in Path("found.jsonl").read_text().splitlines()]
    assert FINDING in found
    assert sorted(found) == sorted(finding["id"] for finding in report(trace)["findings"])


def test_a_command_that_hangs_holds_up_nothing(start, trace):
    process = start(*FAULTY, *ENDLESS, options=["--on-finding", "touch started; sleep 600"])
    wait_until(Path("started").exists)
    steps = count(trace, "steps")
    wait_until(lambda: count(trace, "steps") > steps)
    wait_until(lambda: process.terminate() or process.poll() is not None)
    assert "gave up on the --on-finding command" in finish(process, -signal.SIGTERM)[1]


def test_the_recording_outlives_gsanalyze(start, trace):
    process = start(*job("link = train(); sys.stdin.read(); link.sendall(frame(RECORDS, step(3)))"))
    wait_until(lambda: "gsanalyze" in children(process.pid).values())
    [watcher] = [pid for pid, name in children(process.pid).items() if name == "gsanalyze"]
    os.kill(watcher, signal.SIGKILL)
    assert "gsanalyze ended early (SIGKILL)" in process.stderr.readline()
    assert "ended early" not in finish(process)[1]
    assert count(trace, "steps") == 4
