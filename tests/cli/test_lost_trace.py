"""The job deletes, moves or overwrites its own trace."""

import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from cli.harness import SANITIZED_GSTRACE, count, finish, job, proceed, rows, wait_until
from support import BUILD, GSANALYZE, record, report

TRAINER = BUILD / "samples" / "train"
FINDING = "clip-before-unscale"
JOURNALS = ["wal", "rollback"]
PAGE = 4096
EVERYTHING = "SELECT run, count(*), count(DISTINCT step), (SELECT count(*) FROM layer_rows) FROM steps"

# It makes sure that its first steps are stored, and waits after the blow only if told to.
STRUCK = """
    import subprocess
    link = train(50)
    link.sendall(frame(LAYER_ROWS, [1, 1, 1.0]))
    input()
    subprocess.run({blow!r}, shell=True, check=True)
    print("struck", flush=True)
    input()
    link.sendall(frame(RECORDS, *map(step, range(50, 100))))
"""
HOME, BESIDE = "out/t.sqlite", "out/t.{pid}.sqlite"
BLOWS = {
    "folder made again": ("rm -r out; mkdir out", HOME),
    "folder gone": ("rm -r out", HOME),
    "folder emptied": ("rm out/*", HOME),
    "trace deleted": ("rm out/t.sqlite", HOME),
    "log deleted": ("rm -f out/*-wal out/*-journal", HOME),
    "index deleted": ("rm -f out/*-shm", HOME),
    "log cut": ("truncate -c -s 0 out/t.sqlite-wal out/t.sqlite-shm", HOME),
    "trace moved": ("mv out/t.sqlite kept.sqlite", HOME),
    "folder rotated": ("mv out old; mkdir out", HOME),
    "folder moved": ("mv out final", "final/t.sqlite"),
    "folder copied back": ("cp -r out copy; rm -r out; mv copy out", HOME),
    "trace cut": ("truncate -s 5000 out/t.sqlite; cp out/t.sqlite theirs", BESIDE),
    "trace emptied": (": >out/t.sqlite; : >theirs", BESIDE),
    "overwritten": ("seq 99999 >theirs; cp theirs out/t.sqlite", BESIDE),
    "replaced": ("seq 9 >theirs; cp theirs new; mv new out/t.sqlite", BESIDE),
}


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / HOME


@pytest.fixture
def temporary(tmp_path_factory):
    """A TMPDIR, which must be empty again in the end."""
    folder = tmp_path_factory.mktemp("t")
    yield {"TMPDIR": str(folder)}
    assert os.listdir(folder) == []


def named_trace(errors):
    return Path(shlex.split(errors.splitlines()[-1])[-1])


@pytest.mark.parametrize(("journal", "at_the_end"), [("wal", False), ("wal", True), ("rollback", True)])
@pytest.mark.parametrize("name", BLOWS)
def test_the_whole_run_is_in_the_file_that_is_named(start, trace, tmp_path, temporary, name, journal, at_the_end):
    blow, expected = BLOWS[name]
    options = ["--journal", journal]
    process = start(*job(STRUCK.format(blow=blow)), options=options, program=[SANITIZED_GSTRACE], env=temporary)
    wait_until(lambda: count(trace, "layer_rows"))
    proceed(process)
    if not at_the_end:
        assert "the run is in" in process.stderr.readline()
    proceed(process)
    errors = finish(process)[1]
    found = named_trace(errors)
    assert found == tmp_path / expected.format(pid=process.pid)
    assert "100 updates" in errors and "ended early" not in errors
    assert rows(found, EVERYTHING) == [(1, 100, 100, 1)]
    assert rows(found, "SELECT exit_code, dropped_records FROM launches, processes") == [(0, 0)]
    assert rows(found, "PRAGMA integrity_check") == [("ok",)]
    assert set(os.listdir(found.parent)) == {trace.name, found.name}
    if expected == BESIDE:
        assert trace.read_bytes() == Path("theirs").read_bytes()


@pytest.mark.parametrize("journal", JOURNALS)
def test_a_job_that_clears_its_folder_at_once_and_often_never_fails(trace, journal):
    source = """
        import shutil
        link = train(0)
        for n in range(300):
            shutil.rmtree("out")
            link.sendall(frame(RECORDS, step(n)))
            time.sleep(0.001)
            os.makedirs("out")
            time.sleep(0.001)
            assert not os.listdir("out")
    """
    variables = {"PYTHONPATH": str(Path(__file__).parent)}
    result = record(HOME, *job(source), options=["--journal", journal], env=variables)
    assert result.returncode == 0, result.stderr
    assert (named_trace(result.stderr), count(trace, "steps")) == (Path(HOME), 300)


def pages_that_differ(left, right):
    starts = range(0, max(len(left), len(right)), PAGE)
    return sum(left[at : at + PAGE].rstrip(b"\0") != right[at : at + PAGE].rstrip(b"\0") for at in starts)


@pytest.mark.parametrize("journal", JOURNALS)
def test_a_file_that_is_put_there_in_the_middle_of_commits_gets_only_a_write_under_way(start, trace, journal):
    """No system call looks and writes in one step. unit/test_anchor.c strikes between the writes, and allows none."""
    Path("theirs").write_bytes(os.urandom(1 << 16))
    process = start(BUILD / "bench" / "many_layers", 4, 200_000, options=["--journal", journal])
    wait_until(lambda: count(trace, "records"))
    shutil.copyfile("theirs", trace)
    found = named_trace(finish(process)[1])
    assert pages_that_differ(trace.read_bytes(), Path("theirs").read_bytes()) <= 1
    assert count(found, "steps") == 200_000


@pytest.mark.parametrize("journal", JOURNALS)
def test_another_trace_in_its_place_gains_the_run_and_lends_it_no_finding(start, trace, journal):
    record("other.sqlite", TRAINER, f"--{FINDING}", "--steps", "500")
    options = ["--journal", journal, "--stop-on", "error"]
    process = start(*job(STRUCK.format(blow="cp other.sqlite out/t.sqlite")), options=options)
    wait_until(lambda: count(trace, "layer_rows"))
    proceed(process)
    assert "the run is in" in process.stderr.readline()
    proceed(process)
    assert FINDING not in finish(process)[1]
    assert rows(trace, "SELECT run, count(*) FROM steps GROUP BY run") == [(1, 500), (2, 100)]


def test_alerts_follow_the_run_and_come_once(start, trace):
    script = f'"$0" --{FINDING} --steps 50; read x; rm -r out; read x; "$0" --death-spiral; read x'
    process = start("sh", "-c", script, TRAINER, options=["--on-finding", "cat >>found"])
    assert FINDING in process.stderr.readline()
    proceed(process)
    assert "the run is in" in process.stderr.readline()
    proceed(process)
    while "death-spiral" not in (line := process.stderr.readline()):
        assert line and FINDING not in line
    proceed(process)
    assert named_trace(finish(process)[1]) == trace
    assert Path("found").read_text().count(f'"id":"{FINDING}"') == 1
    assert [report("--run", run, trace)["summary"]["steps"] > 0 for run in (1, 2)] == [True, True]


def test_writers_that_share_the_trace_come_back_to_it_while_they_train(start, trace):
    source = """
        import select
        link, n = train(0, rank={}, world=2, job="j"), 0
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            link.sendall(frame(RECORDS, step(n)))
            n += 1
        print(n)
    """
    writers = [start(*job(source.format(rank))) for rank in (0, 1)]
    wait_until(lambda: count(trace, "processes") == 2)
    with subprocess.Popen([GSANALYZE, "watch", trace], stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout.readline().startswith("step")
        shutil.rmtree("out")
        time.sleep(0.3)
        os.mkdir("out")
        wait_until(lambda: count(trace, "processes") == 2)
        sent = [int(finish(writer)[0]) for writer in writers]
        assert f"{sent[0]:,} updates" in finish(watch)[0]
    assert rows(trace, "SELECT run, count(*) FROM steps GROUP BY rank ORDER BY rank") == [(1, each) for each in sent]


def test_what_the_second_copy_has_no_room_for_is_counted(start, trace, tmp_path):
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode != 0:
        pytest.skip("it needs to mount a small filesystem")
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=1m none small && exec "$@"'
    source = (
        "link = train(0)\nfor n in range(5000): link.sendall(frame(RECORDS, step(n)))\ninput()\nos.system('rm -r out')"
    )
    program = ["unshare", "-m", "sh", "-c", script, "sh", SANITIZED_GSTRACE]
    process = start(*job(source), program=program, env={"TMPDIR": str(tmp_path / "small")})
    wait_until(lambda: count(trace, "steps") == 5000)
    proceed(process)
    finish(process)
    [(dropped,)] = rows(trace, "SELECT dropped_records FROM processes")
    assert 0 < dropped == 5000 - count(trace, "steps") < 5000
