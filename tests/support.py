"""Runs the built programs as a user does."""

import json
import os
import re
import resource
import socket
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GSTRACE_BUILD", ROOT / "build"))
GSTRACE = BUILD / "bin" / "gstrace"
GSANALYZE = BUILD / "bin" / "gsanalyze"
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
RUNS_ALL = bool(os.environ.get("RUN_ALL"))  # `make test-all`
TIME_LIMIT_S = 300
SHELL_STATUS_OF_SIGNALS = 128
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")  # its status is 1, as that of a finding
CRASH_OF_THE_WATCHER = re.compile(r"gsanalyze ended early \(SIG(SEGV|ABRT|BUS|FPE|ILL)")  # gstrace outlives it

unread_failures = []


class Result(subprocess.CompletedProcess):
    """One that is listed in `unread_failures` leaves it when its status is read. conftest.py fails a test otherwise."""

    def __getattribute__(self, name):
        if name == "returncode" and self in unread_failures:
            unread_failures.remove(self)
        return super().__getattribute__(name)


def run(*command, env=None, must_succeed=False, **options):
    """Run a command to its end, with its output captured as text. `env` adds to the environment.

    The test fails unless it reads the status of a command that crashed, or with `must_succeed`, that failed at all.
    """
    options = {"capture_output": True, "text": True, "timeout": TIME_LIMIT_S, **options}
    ended = subprocess.run([str(word) for word in command], env={**ENVIRONMENT, **(env or {})}, check=False, **options)
    result = Result(ended.args, ended.returncode, ended.stdout, ended.stderr)
    if ended.returncode not in range(1 if must_succeed else SHELL_STATUS_OF_SIGNALS):
        unread_failures.append(result)
    elif ended.returncode and SANITIZER_REPORT.search(str(ended.stderr)):
        raise AssertionError(ended.stderr)
    return result


def record(trace, *command, options=(), **how):
    """Run a command under `gstrace run`."""
    result = run(GSTRACE, "run", "-o", trace, *options, "--", *command, must_succeed=True, **how)
    assert not CRASH_OF_THE_WATCHER.search(str(result.stderr)), result.stderr
    return result


def cpu_seconds(*command):
    """The CPU time of a gsanalyze command, which other work on the machine changes less than it does the clock's."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = run(*command)
    assert result.returncode in (0, 1), result.stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_script(folder, source, name="train.py"):
    script = folder / name
    script.write_text(textwrap.dedent(source))
    return script


def record_script(folder, source, status=0, **how):
    """Trace Python source, check its exit status, and return the path of the trace."""
    trace = folder / "trace.sqlite"
    result = record(trace, sys.executable, write_script(folder, source), cwd=folder, **how)
    assert result.returncode == status, result.stderr
    return trace


def report(*arguments):
    """The JSON report."""
    result = run(GSANALYZE, "report", "--format", "json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def finding_ids(*arguments):
    return sorted(finding["id"] for finding in report(*arguments)["findings"])


def query(trace, sql, *parameters):
    """Rows as dictionaries."""
    with closing(sqlite3.connect(trace)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, parameters)]


def edit_trace(trace, sql):
    """Run statements that change a trace."""
    with closing(sqlite3.connect(trace)) as database:
        database.executescript(sql)
