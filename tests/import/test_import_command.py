"""What an import does to the trace that it is given."""

import gzip
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from logs import Imported, Megatron, fairseq, refusal, try_import
from support import GSANALYZE, GSTRACE, query, report, run

LOG = fairseq([4, 0])


def test_a_trace_gains_a_run(tmp_path):
    trace = tmp_path / "trace.sqlite"
    assert run(GSTRACE, "run", "-o", trace, "true").returncode == 0
    assert "run 2 is train.log, read as fairseq: 1,204 updates, 4 skipped" in try_import(tmp_path, LOG).stdout
    assert try_import(tmp_path, fairseq([1])).returncode == 0
    assert [report(trace, *which)["summary"]["skipped"] for which in (["--run", "2"], [])] == [4, 1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["trace.sqlite", "train.log"]


@pytest.mark.parametrize("kind", ["text", "database"])
def test_another_file_is_left_untouched(tmp_path, kind):
    other = tmp_path / "trace.sqlite"
    if kind == "text":
        other.write_text("x")
    else:
        with closing(sqlite3.connect(other)) as database:
            database.execute("CREATE TABLE results (x)")
    before = other.read_bytes()
    result = try_import(tmp_path, LOG)
    assert (result.returncode, other.read_bytes()) == (2, before)
    assert result.stderr.startswith(f"gsanalyze: {other} is not a gstrace trace")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("epoch 1 loss 2.5\n", "has no progress or overflow line"),
        (bytes(range(256)) * 9, "has no progress or overflow line"),
        (" iteration 99000000/ 1 | number of skipped iterations: 99000000 |\n", "than the limit of 10,000,000"),
        (gzip.compress(LOG.encode(), compresslevel=0), "pipe it through zcat"),
    ],
    ids=["empty", "other text", "binary", "too many skips", "compressed"],
)
def test_an_unusable_log(tmp_path, content, message):
    assert message in refusal(tmp_path, content)


@pytest.mark.parametrize("before", ["nothing", "empty", "trace"])
@pytest.mark.parametrize("room", [1000, 100_000])
def test_a_full_disk_leaves_things_as_they_were(tmp_path, before, room):
    trace = tmp_path / "trace.sqlite"
    if before == "trace":
        Imported(tmp_path, LOG)
    elif before == "empty":
        trace.touch()
    content = trace.read_bytes() if trace.exists() else None
    many_skips = Megatron(20_000).train(20_000, lambda *_: True)
    result = try_import(
        tmp_path, many_skips, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert (result.returncode, result.stderr.count("cannot write")) == (2, 1)
    assert (trace.read_bytes() if trace.exists() else None) == content
    assert {path.name for path in tmp_path.iterdir()} <= {"trace.sqlite", "train.log"}


def test_a_pipe(tmp_path):
    trace = tmp_path / "trace.sqlite"
    assert run(GSANALYZE, "import", "-", "-o", trace, input=LOG).returncode == 0
    assert report(trace)["summary"]["steps"] == 1204


def test_the_logs_name_stays_text(tmp_path):
    log, trace = tmp_path / "it's %s\x1b[2J.log", tmp_path / "trace.sqlite"
    log.write_text(LOG)
    assert "it's %s\\x1b[2J.log" in run(GSANALYZE, "import", log, "-o", trace).stdout
    assert query(trace, "SELECT script FROM processes") == [{"script": str(log)}]


@pytest.mark.skipif(not shutil.which("gnuplot"), reason="needs gnuplot")
def test_an_import_can_be_plotted(tmp_path):
    result = run(GSANALYZE, "plot", Imported(tmp_path, fairseq([5, 0, 14], 1)).trace, "-o", tmp_path / "run.svg")
    assert result.returncode == 0, result.stderr
    assert "scale-ratchet" in (tmp_path / "run.svg").read_text()
