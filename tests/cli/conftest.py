"""Fixtures for the tests of the gstrace program."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest

from cli.harness import JOB_ENVIRONMENT
from support import ENVIRONMENT, GSTRACE


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.sqlite"


@pytest.fixture
def start(trace):
    """Starts `gstrace run` as the leader of its own process group, with pipes, and leaves nothing running."""
    started = []

    def start(*command, options=(), program=(GSTRACE,), env=None):
        words = [str(word) for word in (*program, "run", "-o", trace, *options, "--", *command)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = {**ENVIRONMENT, **JOB_ENVIRONMENT, **(env or {})}
        started.append(subprocess.Popen(words, env=environment, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process, suppress(ProcessLookupError):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
