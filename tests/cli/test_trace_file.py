"""The trace as a file: what is refused, what is left behind, and locks, full disks and other writers."""

import os
import re
import resource
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cli.harness import SANITIZED_GSTRACE, count, finish, job, own_line, proceed, record_job, rows, wait_until
from support import GSTRACE, record

ROLLBACK_JOURNAL, WAL = b"\1\1", b"\2\2"


def journal_in_header(trace):
    return trace.read_bytes()[18:20]


def replace_with_database(trace, sql):
    trace.unlink()
    rows(trace, sql)


def overwrite_pages(trace):
    content = trace.read_bytes()
    trace.write_bytes(content[:-8192] + b"\xff" * 8192)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda trace: trace.write_text("import torch\n"), "not a gstrace trace"),
        (lambda trace: trace.write_text("\n"), "not a gstrace trace"),
        (lambda trace: replace_with_database(trace, "CREATE TABLE mine (a)"), "not a gstrace trace"),
        (lambda trace: replace_with_database(trace, "PRAGMA journal_mode = WAL"), "not a gstrace trace"),
        (lambda trace: rows(trace, "PRAGMA user_version = 1000"), "newer version"),
        (lambda trace: rows(trace, "DROP TABLE sites"), "damaged"),
        (lambda trace: os.truncate(trace, 8192), "damaged"),
        (lambda trace: os.truncate(trace, trace.stat().st_size - 1), "damaged"),
        (overwrite_pages, "damaged"),
    ],
)
def test_any_other_file_is_refused_untouched(trace, spoil, expected):
    record(trace, "true")
    spoil(trace)
    before = trace.read_bytes(), trace.stat().st_mtime_ns
    assert expected in own_line(record(trace, "touch", "started"), 125)
    assert (trace.read_bytes(), trace.stat().st_mtime_ns) == before
    assert os.listdir() == [trace.name]


@pytest.mark.parametrize("name", [".", "absent/trace.sqlite", "/dev/null", "fifo"])
def test_a_path_that_cannot_hold_a_trace(name):
    os.mkfifo("fifo")
    assert name in own_line(record(name, "touch", "started"), 125)
    assert os.listdir() == ["fifo"]


@pytest.mark.parametrize(("journal", "while_running"), [("wal", WAL), ("rollback", ROLLBACK_JOURNAL)])
def test_steps_are_readable_at_once_and_one_plain_file_is_left(start, trace, journal, while_running):
    trace.touch()
    for run in (1, 2):
        process = start(*job("link = train(); sys.stdin.read()"), options=["--journal", journal])
        wait_until(lambda run=run: count(trace, "steps") == 3 * run)
        assert journal_in_header(trace) == while_running
        finish(process)
        assert (os.listdir(), journal_in_header(trace), count(trace, "runs")) == ([trace.name], ROLLBACK_JOURNAL, run)


@pytest.mark.parametrize("journals", [["wal"] * 6, ["rollback"] * 6, ["wal", "rollback"] * 3])
def test_writers_that_start_together_on_a_new_file_lose_nothing(start, trace, journals):
    gate = ["sh", "-c", 'read line; exec "$@"', "sh", GSTRACE]
    writers = [
        start(*job(f"train(500, rank={rank}, world=6, job='j')"), options=["--journal", journal], program=gate)
        for rank, journal in enumerate(journals)
    ]
    for writer in writers:
        proceed(writer)
    for writer in writers:
        finish(writer)
    assert (os.listdir(), journal_in_header(trace)) == ([trace.name], ROLLBACK_JOURNAL)
    assert rows(trace, "SELECT max(run), count(DISTINCT rank), count(*) FROM steps") == [(1, 6, 3000)]
    assert count(trace, "launches WHERE exit_code = 0") == 6


@pytest.mark.parametrize("lock", ["BEGIN EXCLUSIVE", "BEGIN; SELECT * FROM runs"])
def test_a_lock_held_from_before_the_start_delays_only_the_rows(start, trace, lock):
    record(trace, "true")
    with closing(sqlite3.connect(trace, isolation_level=None)) as holder:
        holder.executescript(lock)
        process = start(*job("train(5000); print('trained')"))
        assert process.stdout.readline() == "trained\n"
    finish(process)
    assert rows(trace, "SELECT run, count(*) FROM steps") == [(2, 5000)]


def interrupt_after_the_job(process):
    folder = Path(process.stdout.readline()).parent
    wait_until(lambda: not folder.exists())
    wait_until(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)


def test_a_run_that_was_locked_out_from_the_start_goes_to_a_new_file(start, trace):
    record(trace, "true")
    with closing(sqlite3.connect(trace, isolation_level=None)) as holder:
        holder.executescript("BEGIN; SELECT * FROM runs")
        process = start(*job("train(7); print(os.environ['GSTRACE_SOCKET'])"), program=[SANITIZED_GSTRACE])
        interrupt_after_the_job(process)
    spare = trace.with_name(f"trace.{process.pid}.sqlite")
    assert f"this run is in {spare}" in finish(process)[1]
    assert (count(trace, "launches"), count(spare, "steps")) == (1, 7)


@pytest.mark.parametrize(("journal", "lock"), [("wal", "BEGIN IMMEDIATE"), ("rollback", "BEGIN; SELECT * FROM runs")])
def test_an_interrupt_ends_the_last_wait_for_a_lock_and_keeps_the_status(start, trace, journal, lock):
    source = """
        input()
        link = train(0)
        for n in range(200):  # more than SQLite's cache holds
            link.sendall(frame(RECORDS, step(n) + [None] * 4 + [bytes(50_000)]))
        print(os.environ["GSTRACE_SOCKET"])
        sys.exit(3)
    """
    process = start(*job(source), options=["--journal", journal])
    wait_until(lambda: count(trace, "launches"))
    with closing(sqlite3.connect(trace, isolation_level=None)) as holder:
        holder.executescript(lock)
        proceed(process)
        interrupt_after_the_job(process)
    assert "incomplete (database is locked): the last 200 steps" in finish(process, 3)[1]


def peak_memory_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize(("record_bytes", "sheds_records"), [(0, False), (100_000, True)])
def test_a_long_lock_sheds_detail_first_and_counts_it(start, trace, record_bytes, sheds_records):
    source = f"""
        link = train(0)
        input()
        link.sendall(frame(STATUS, ["cpu", 5, 6, 0]))
        for n in range(1500):
            link.sendall(frame(TEXTS, [n + 1, "defined"]))
            link.sendall(frame(LAYER_ROWS, [n + 1, 1] + [None] * 9 + [bytes(100_000)]))
            link.sendall(frame(RECORDS, step(n) + [None] * 13 + [bytes({record_bytes})]))
        print("trained", flush=True)
        sys.stdin.read()
    """
    process = start(*job(source), options=["--quiet"])
    wait_until(lambda: count(trace, "processes"))
    with closing(sqlite3.connect(trace, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        proceed(process)
        assert process.stdout.readline() == "trained\n"
        assert peak_memory_mb(process.pid) < 100
    finish(process)
    [(records, layer_rows)] = rows(trace, "SELECT dropped_records - 5, dropped_layer_rows - 6 FROM processes")
    assert (records > 0, layer_rows > 0) == (sheds_records, True)
    assert count(trace, "texts") == count(trace, "records") + records == count(trace, "layer_rows") + layer_rows == 1500


@pytest.mark.parametrize("program", [GSTRACE, SANITIZED_GSTRACE], ids=["plain", "sanitized"])
@pytest.mark.parametrize("space_returns", [False, True])
def test_a_file_that_cannot_grow(start, trace, program, space_returns):
    source = """
        link = train(10)
        input()
        for n in range(10, 10000):
            link.sendall(frame(RECORDS, step(n)))
        sys.stdin.read()
        sys.exit(3)
    """
    process = start(*job(source), program=[program], options=["--quiet"])
    wait_until(lambda: count(trace, "steps"))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (256 * 1024, resource.RLIM_INFINITY))
    proceed(process)
    assert "cannot write" in process.stderr.readline()
    if space_returns:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    errors = finish(process, 3)[1]
    [(dropped,)] = rows(trace, "SELECT dropped_records FROM processes")
    assert (dropped == 0, "is incomplete" not in errors) == (space_returns, space_returns)
    assert count(trace, "steps") + dropped == 10000
    assert rows(trace, "SELECT exit_code FROM launches") == [(3,)]
    assert rows(trace, "PRAGMA integrity_check") == [("ok",)]


def test_a_trigger_in_an_existing_trace_does_not_run(trace):
    record(trace, "true")
    rows(trace, "CREATE TRIGGER spoil AFTER INSERT ON records BEGIN DELETE FROM records; END")
    record_job(trace, "train()")
    assert count(trace, "steps") == 3
