"""A launch takes up a write-ahead log at its start and gives it up at its end. No reader may take that for damage."""

import os
import random
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from cli.harness import finish, wait_until
from support import BUILD, GSANALYZE, GSTRACE, RUNS_ALL, record

FINDING = "clip-before-unscale"
FAULTY = [BUILD / "samples" / "train", f"--{FINDING}", "--steps", "50"]


def begin(*command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def writer_of(trace):
    return closing(sqlite3.connect(trace, isolation_level=None, timeout=60))


def assert_followed_to_the_end(watcher):
    said, complained = finish(watcher, 1)
    assert (complained, "FAULTS" in said) == ("", True)


def test_watch_opens_the_trace_as_the_writer_gives_up_its_log(trace):
    record(trace, *FAULTY)
    with writer_of(trace) as writer:
        writer.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; COMMIT")
        watcher = begin(GSANALYZE, "watch", trace)
        descriptors = Path(f"/proc/{watcher.pid}/fd")
        # The second is SQLite's, which now waits for the lock.
        wait_until(lambda: [os.path.realpath(each) for each in descriptors.glob("*")].count(str(trace.resolve())) == 2)
        writer.execute("PRAGMA journal_mode = DELETE")
    assert_followed_to_the_end(watcher)


def test_watch_waits_for_a_log_that_the_writer_has_yet_to_make(trace):
    record(trace, *FAULTY)
    with writer_of(trace) as writer:
        writer.execute("UPDATE launches SET ended = NULL, pid = ?", [os.getpid()])
        watcher = begin(GSANALYZE, "watch", trace)
        assert watcher.stdout.read(1)
        writer.execute("PRAGMA journal_mode = WAL")
        time.sleep(0.5)
        assert not Path(f"{trace}-wal").exists()
        writer.execute("UPDATE launches SET ended = started")
        assert_followed_to_the_end(watcher)


@pytest.mark.skipif(not RUNS_ALL, reason="a sweep of two minutes, for make test-all")
def test_readers_that_start_at_any_moment_of_a_later_launch(tmp_path):
    statuses = {"watch": 1, "report": 1, "whatif": 0, "export": 0}
    for attempt in range(600):
        trace = tmp_path / f"{attempt}.sqlite"
        record(trace, *FAULTY)
        launch, readers = begin(GSTRACE, "run", "--quiet", "-o", trace, "--", *FAULTY), []
        while not readers or launch.poll() is None:
            command = random.choice(list(statuses))
            output = ["-o", tmp_path / f"export-{len(readers)}"] if command == "export" else []
            readers.append((begin(GSANALYZE, command, trace, *output), statuses[command]))
            time.sleep(random.uniform(0, 0.02))
        for process, status in [(launch, 0), *readers]:
            assert finish(process, status)[1] == ""
