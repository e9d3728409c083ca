"""What senders send is what the trace holds: rows, runs and sharded norms."""

import os
import signal
import subprocess
import sys

import pytest

from cli import sender
from cli.harness import PATIENCE_S, SANITIZED_GSTRACE, count, finish, job, proceed, record_job, rows, wait_until
from support import GSTRACE


@pytest.fixture(params=[GSTRACE, SANITIZED_GSTRACE], ids=["plain", "sanitized"])
def collect(request, start):
    def collect(source):
        errors = finish(start(*job(source), program=[request.param]))[1]
        assert all(line.startswith("gstrace: ") for line in errors.splitlines()), errors
        return errors

    return collect


def test_every_kind_of_row_arrives_even_a_byte_at_a_time(collect, trace):
    collect("""
        stream = b"".join([
            hello(), frame(STATUS, ["cpu", 0, 0, 0]), frame(NOTES, [1, "a note"]), frame(TEXTS, [1, ""]),
            frame(SITES, [1, "/a.py", 14, "x()"]), frame(MODULES, [1, None, "first", "Linear"]),
            frame(MODULES, [1, None, "'); DROP TABLE runs; --", "Linear"]),
            frame(TENSORS, [1, 1, "output", "output", "fp16"]), frame(ORIGINS, [1, "forward", 1]),
            frame(PATTERNS, [1, 0, "step", 1, 0, 0, 0, 0, 0]), frame(LAYER_ROWS, [1, 1, 2.5, 1, 0] + [None] * 27),
            frame(RECORDS, step(0)[:16] + [1, None, None, 5, 1, b"\\0\\1"]), frame(STATUS, [None, 4, 5, 1]),
        ])
        link = connect()
        for byte in stream:
            link.send(bytes([byte]))
            time.sleep(0.0001)
    """)
    name = "'); DROP TABLE runs; --"
    assert rows(trace, "SELECT scale, norm_applied, origin_layer, origin_phase FROM steps") == [
        (1024, 1, name, "forward")
    ]
    assert rows(trace, "SELECT layer, tensor, peak, inf_count FROM layers") == [(name, "output", 2.5, 1)]
    assert rows(trace, "SELECT call, file, line FROM events") == [("step", "/a.py", 14)]
    assert rows(trace, "SELECT operands, n.text AS note, t.text FROM records, notes n, texts t") == [
        (b"\0\1", "a note", "")
    ]
    facts = "script, front_end, backend, dropped_records, dropped_layer_rows, clean_exit"
    assert rows(trace, f"SELECT {facts} FROM processes") == [("train.py", "c", "cpu", 4, 5, 1)]


def test_a_frame_of_the_largest_size(collect, trace):
    collect("""
        row = step(0) + [None, None, None]
        padding = 4 + 2**20 - len(frame(RECORDS, row + [b""]))
        connect().sendall(hello() + frame(RECORDS, row + [bytes(padding)]) + frame(RECORDS, step(1)))
    """)
    assert count(trace, "steps") == 2


def test_a_malformed_frame_ends_only_its_own_connection(collect, trace):
    errors = collect("""
        good, bad = train(2, rank=0, world=2), train(2, rank=1, world=2)
        bad.sendall(frame(NOTES, [1, "mine"]) + frame(99) + frame(RECORDS, step(2)))
        assert bad.recv(1) == b""
        good.sendall(frame(RECORDS, step(2)))
        connect().close()
    """)
    assert "a frame of an unknown type" in errors
    assert rows(trace, "SELECT rank, count(*) FROM steps GROUP BY rank") == [(0, 3), (1, 2)]
    own, added = rows(trace, "SELECT rank, text FROM notes JOIN processes p ON p.id = process")
    assert own == (1, "mine")
    assert added[0] == 1
    assert "unknown type" in added[1]


def test_a_row_that_its_table_refuses_is_counted(collect, trace):
    collect("train(0).sendall(frame(RECORDS, step(0), [None], step(2)))")
    assert rows(trace, "SELECT step FROM steps") == [(0,), (2,)]
    assert rows(trace, "SELECT dropped_records FROM processes") == [(1,)]


def test_a_newer_library_is_named_as_the_cause(collect, trace):
    collect("train(version=3)")
    assert "newer than this gstrace" in rows(trace, "SELECT note FROM launches")[0][0]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to become another user")
def test_another_user_is_turned_away_even_from_an_opened_folder(collect, trace):
    collect("""
        path = os.environ["GSTRACE_SOCKET"]
        os.chdir(os.path.dirname(path))
        os.chmod(".", 0o755), os.chmod(path, 0o777)
        os.setuid(65534)
        assert connect(os.path.basename(path)).recv(1) == b""
    """)
    assert "another user" in rows(trace, "SELECT note FROM launches")[0][0]


def test_a_column_of_a_later_version_is_passed_over(trace):
    record_job(trace, "")
    rows(trace, "ALTER TABLE texts ADD COLUMN language TEXT")
    record_job(trace, "train(0).sendall(frame(TEXTS, [1, 'new', 'en'], [2, 'old']))")
    assert rows(trace, "SELECT text, language FROM texts") == [("new", None), ("old", None)]


def test_every_step_of_a_sender_that_outruns_sqlite_is_stored_or_counted(trace):
    source = """
        link = train(0)
        template = frame(RECORDS, step(0) + [None] * 13 + [bytes(100)])
        before, after = template[:7], template[15:]
        link.sendall(b"".join(before + struct.pack("<q", seq) + after for seq in range(1, 300_001)))
    """
    record_job(trace, source, options=["--quiet", "--journal", "wal"])
    [(dropped,)] = rows(trace, "SELECT dropped_records FROM processes")
    assert count(trace, "records") + dropped == 300_000


def test_many_ranks(collect, trace):
    collect("links = [train(5, rank=rank, world=300) for rank in range(300)]")
    assert rows(trace, "SELECT max(run), count(DISTINCT rank), count(*) FROM steps") == [(1, 300, 1500)]


@pytest.mark.parametrize(
    ("launches", "runs"),
    [
        pytest.param([[(0, 1, "j", 0), (0, 1, "j", 0)]], [1, 2], id="two scripts"),
        pytest.param([[(0, 2, None, 0), (1, 2, None, 0), (1, 2, None, 0), (0, 2, None, 0)]], [1, 1, 2, 2], id="again"),
        pytest.param([[(0, 2, "j", 0), (1, 2, "j", 1), (0, 2, "j", 1)]], [1, 2, 2], id="elastic restart"),
        pytest.param(
            [[(0, 2, "j", 0), (1, 3, "j", 0), (1, 2, "k", 0), (1, 2, None, 0)]], [1, 2, 3, 4], id="other jobs"
        ),
        pytest.param([[(0, 2, "j", 0), (0, 2, "j", 0), (1, 2, "j", 0)]], [1, 2, 2], id="the latest"),
        pytest.param([[(0, 2, "j", 0)], [(1, 2, "j", 0)]], [1, 1], id="a launch a task"),
        pytest.param([[(0, 2, None, 0)], [(1, 2, None, 0)]], [1, 2], id="launches without a job id"),
    ],
)
def test_which_run_a_process_joins(trace, launches, runs):
    for processes in launches:
        source = f"""
            for identity in {processes}:
                link = connect()
                link.sendall(hello(*identity))
                link.shutdown(socket.SHUT_WR)
                link.recv(1)
        """
        record_job(trace, source, options=["--quiet"])
    assert [run for (run,) in rows(trace, "SELECT run FROM processes ORDER BY id")] == runs
    assert count(trace, "runs") == max(runs)


def test_shards_are_summed_across_writers_once_all_are_there(start, trace):
    first = start(*job("""
        link = train(0, rank=0, world=2, job="j")
        link.sendall(frame(RECORDS, step(0, (3e200, 3.0, None), 1), step(1, (3.0, 3.0, 3.0), 1),
                           step(0, (5.0, 5.0, 0.0), 1, optimizer=1, seq=3), step(2, (7.0, 7.0, 7.0), seq=4)))
        input()
        link.sendall(frame(RECORDS, step(3, (8.0, 8.0, 8.0), 1, seq=5)))
    """))  # fmt: skip
    wait_until(lambda: count(trace, "steps"))
    record_job(trace, "train(0, rank=1, world=2, job='other').sendall(frame(RECORDS, step(1, shard=1)))")
    second = """
        train(0, rank=1, world=2, job="j").sendall(frame(RECORDS, step(0, (12.0, 12.0, 0.0), 1, optimizer=1),
            step(0, (4e200, 4.0, 4.0), 1, seq=2), step(2, (7.0, 7.0, 7.0)), step(3, (6.0, 6.0, 6.0), 1)))
    """
    record_job(trace, second)
    proceed(first)
    finish(first)
    columns = "optimizer, step, shard, norm_pre_unscale, norm_post_unscale, norm_applied, count(*)"
    assert rows(trace, f"SELECT {columns} FROM records WHERE process != 2 GROUP BY 1, 2, 3, 4, 5, 6") == [
        (0, 0, 2, pytest.approx(5e200), 5, None, 2),
        (0, 1, 1, 3, 3, 3, 1),
        (0, 2, None, 7, 7, 7, 2),
        (0, 3, 2, 10, 10, 10, 2),
        (1, 0, 2, 13, 13, 0, 2),
    ]


def start_collect(trace, pid):
    command = [GSTRACE, "collect", "-o", trace, "--pid", str(pid)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    [path] = process.stdout.read().splitlines()
    return process, path


def test_collect_outlives_an_interrupt_and_ends_with_the_last_connection(trace):
    process, path = start_collect(trace, os.getpid())
    with sender.train(path=path) as link:
        process.send_signal(signal.SIGINT)
        wait_until(lambda: count(trace, "steps"))
        link.sendall(sender.frame(sender.RECORDS, sender.step(3)))
    assert "gsanalyze report" in finish(process)[1]
    assert (count(trace, "steps"), os.path.exists(path)) == (4, False)
    assert rows(trace, "SELECT ended IS NOT NULL, exit_code, signal FROM launches") == [(1, None, None)]


def test_collect_ends_with_a_process_that_has_not_been_reaped(trace):
    starter = "import os, subprocess, sys; subprocess.Popen([*sys.argv[1:], str(os.getpid())], stdout=-1).stdout.read()"
    command = [sys.executable, "-c", starter, GSTRACE, "collect", "-o", trace, "--pid"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as notebook:
        assert "no training was seen" in notebook.stderr.read()


def test_collect_refuses_a_running_job_at_once(trace):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        command = [GSTRACE, "collect", "-o", trace, "--pid", str(job.pid)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert (result.returncode, result.stdout, trace.exists()) == (125, "", False)
    assert "cannot attach" in result.stderr
