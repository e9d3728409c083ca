"""Copies of a trace whose writer was killed. The first run in it is healthy, and the second is not."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from cli.harness import wait_until
from support import BUILD, ENVIRONMENT, GSTRACE, record, run

ANALYZER = BUILD / "sanitized" / "bin" / "gsanalyze"
TRAINER = BUILD / "samples" / "train"
# Root ignores permissions, unless it gives up the capabilities to.
POWERLESS = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """With the last run's steps in its log."""
    trace = tmp_path_factory.mktemp("killed") / "t.sqlite"
    record(trace, TRAINER, "--steps", 50)
    script = '"$0" --steps 77 --clip-before-unscale >/dev/null; read line'
    with closing(sqlite3.connect(trace, isolation_level=None)) as reader:
        reader.executescript("PRAGMA journal_mode = WAL; BEGIN; SELECT * FROM runs")  # holds off every checkpoint
        command = [GSTRACE, "run", "-q", "-o", trace, "--", "sh", "-c", script, TRAINER]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=ENVIRONMENT) as gstrace:
            while gstrace.poll() is None and "77 updates" not in run(ANALYZER, "report", trace).stdout:
                pass
            gstrace.kill()
        assert gstrace.returncode == -signal.SIGKILL
        return shutil.copytree(trace.parent, trace.parent / "copy")


@pytest.fixture(scope="module")
def half_written(killed, tmp_path_factory):
    """With a transaction that has already wiped the last run's steps from the file."""
    folder = shutil.copytree(killed, tmp_path_factory.mktemp("hot") / "live")
    with closing(sqlite3.connect(folder / "t.sqlite", isolation_level=None)) as writer:
        writer.executescript("""PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM records;
                                INSERT INTO notes VALUES (1, 99, zeroblob(200000))""")
        return shutil.copytree(folder, folder.parent / "copy")


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def archive(source, folder, suffixes):
    folder.mkdir()
    for suffix in ["", *suffixes]:
        shutil.copy(source / f"t.sqlite{suffix}", folder)
    return folder / "t.sqlite"


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("suffixes", [["-wal"], ["-wal", "-shm"], ["-journal"]], ids="".join)
def test_every_command_reads_it_whole_and_writes_nothing(killed, half_written, tmp_path, suffixes, read_only):
    trace = archive(half_written if "-journal" in suffixes else killed, tmp_path / "archive", suffixes)
    for path in [*trace.parent.iterdir(), trace.parent] if read_only else []:
        path.chmod(0o555)
    before = contents(trace.parent)
    (tmp_path / "temporary").mkdir()

    def analyze(*arguments):
        result = run(*POWERLESS, ANALYZER, *arguments, env={"TMPDIR": str(tmp_path / "temporary")})
        assert result.returncode in (0, 1), result.stderr
        return result.stdout

    for command in (["report", trace], ["watch", trace], ["diff", trace]):
        assert "clip-before-unscale" in analyze(*command)
    assert "77" in analyze("whatif", trace)
    analyze("export", trace, "-o", tmp_path / "csv")
    assert len((tmp_path / "csv" / "steps.csv").read_text().splitlines()) == 1 + 77
    assert (contents(trace.parent), os.listdir(tmp_path / "temporary")) == (before, [])
    trace.parent.chmod(0o755)


@pytest.mark.parametrize("suffix", ["-wal", "-journal"])
def test_a_log_that_cannot_be_read_is_not_passed_over(killed, half_written, tmp_path, suffix):
    trace = archive(killed if suffix == "-wal" else half_written, tmp_path / "archive", [suffix])
    trace.with_name(trace.name + suffix).chmod(0)
    result = run(*POWERLESS, ANALYZER, "report", trace)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{suffix}: Permission denied" in result.stderr


def test_a_copy_without_its_log_does_not_pass_for_the_run_before(tmp_path):
    """Not even if a reader was in the way as this run began."""
    trace, copy = tmp_path / "t.sqlite", tmp_path / "copy.sqlite"
    record(trace, TRAINER, "--steps", 50)
    script = '"$0" --steps 77 >/dev/null; read line'
    command = [GSTRACE, "run", "-q", "-o", trace, "--", "sh", "-c", script, TRAINER]

    def copy_has_this_run():
        shutil.copyfile(trace, copy)
        return "77 updates" in run(ANALYZER, "report", copy).stdout

    with closing(sqlite3.connect(trace, isolation_level=None)) as reader:
        reader.executescript("PRAGMA journal_mode = WAL; BEGIN; SELECT * FROM runs")
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=ENVIRONMENT):
            wait_until(lambda: "77 updates" in run(ANALYZER, "report", trace).stdout)
            reader.execute("COMMIT")
            wait_until(copy_has_this_run)
