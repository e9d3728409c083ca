"""A trace is untrusted input. These run the analyzer that was built with ASan and UBSan."""

import json
import os
import random
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from support import BUILD, ROOT, query, record, run

ANALYZER = BUILD / "sanitized" / "bin" / "gsanalyze"
FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("format-*.sqlite"))
EXIT_ON_REPORT = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99"}


def analyze(*arguments):
    return run(ANALYZER, *arguments, env=EXIT_ON_REPORT, errors="replace")


@pytest.fixture
def trace(tmp_path):
    return shutil.copy(FIXTURES[-1], tmp_path / "trace.sqlite")


def execute(path, sql, generator=random):
    with closing(sqlite3.connect(path)) as database:
        database.create_function("below", 1, generator.randrange)
        database.create_function("noise", 1, lambda size: generator.randbytes(size or 0))
        database.executescript(sql)


def make_foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE steps (step)")


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


ENDLESS_VIEW = (
    "DROP TABLE runs; CREATE VIEW runs AS WITH RECURSIVE n(id) AS (SELECT 1 UNION SELECT id + 1 FROM n) SELECT * FROM n"
)
SPOILERS = {
    "missing": (lambda path: path.unlink(), "No such file"),
    "empty": (lambda path: path.write_bytes(b""), "is empty"),
    "text": (lambda path: path.write_text("step,scale\n" * 99), "not a gstrace trace"),
    "foreign": (make_foreign, "not a gstrace trace"),
    "pipe": (make_pipe, "not a trace"),
    "truncated": (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged or truncated"),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 999"), "newer version"),
    "endless_view": (lambda path: execute(path, ENDLESS_VIEW), "damaged"),
    "short_operands": (lambda path: execute(path, "UPDATE records SET operands = x'00' WHERE seq = 5"), "damaged"),
    "no_runs": (lambda path: execute(path, "DELETE FROM runs"), "holds no run"),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_unusable_input_gets_one_line(spoiler, trace):
    spoil, words = SPOILERS[spoiler]
    spoil(trace)
    result = analyze("report", trace)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr and result.stderr.count("\n") == 1


def test_a_run_without_training_is_never_clean(tmp_path):
    record(tmp_path / "trace.sqlite", sys.executable, "-I", "-c", "pass")
    result = analyze("report", tmp_path / "trace.sqlite")
    assert result.returncode == 2
    assert "no training was seen" in result.stderr and "-I" in result.stderr


def assert_survives(trace, run_number, folder):
    for arguments in (["report"], ["export", "-o", folder / "export"], ["whatif"]):
        result = analyze(*arguments, "--run", run_number, trace)
        assert result.returncode in (0, 1, 2), result.stderr
        assert "runtime error" not in result.stderr


@pytest.mark.parametrize("seed", range(10))
def test_damaged_bytes(seed, trace, tmp_path):
    generator, data = random.Random(seed), bytearray(trace.read_bytes())
    for _ in range(generator.choice([3, 30, 300])):
        data[generator.randrange(100, len(data))] = generator.randrange(256)
    trace.write_bytes(data)
    assert_survives(trace, 1 + seed % 3, tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_absurd_values_in_a_sound_file(seed, trace, tmp_path):
    generator = random.Random(seed)
    values = [
        "NULL",
        "0",
        "1",
        "-1",
        "2147483647",
        "9223372036854775807",
        "1e308",
        "-1e999",
        "1e-320",
        "''",
        "x'ff00'",
        "below(9)",
    ]
    tables = [row["name"] for row in query(trace, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    for table in generator.choices([*tables, *["records", "patterns"] * 4], k=6):
        column = generator.choice(query(trace, f"PRAGMA table_info({table})")[1:])["name"]
        value = "noise(length(operands))" if column == "operands" else generator.choice(values)
        execute(trace, f"UPDATE OR IGNORE {table} SET {column} = {value} WHERE below(3) = 0", generator)
    assert_survives(trace, 1 + seed % 3, tmp_path)


def test_nothing_is_written_even_in_a_read_only_folder(trace, tmp_path):
    before = trace.read_bytes()
    trace.chmod(0o444)
    tmp_path.chmod(0o555)
    # Root ignores permissions, unless it gives up the capability to.
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = run(*powerless, BUILD / "bin" / "gsanalyze", "report", "--fail-on", "never", trace)
    tmp_path.chmod(0o755)
    assert result.returncode == 0, result.stderr
    assert (trace.read_bytes(), os.listdir(tmp_path)) == (before, [trace.name])


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_every_released_format_opens_whole(fixture, tmp_path):
    for number, expected in enumerate(json.loads(fixture.with_suffix(".json").read_text()), 1):
        found = json.loads(analyze("report", "--format", "json", "--run", number, fixture).stdout)
        assert {key: found["summary"][key] for key in expected["summary"]} == expected["summary"]
        places = [{key: finding[key] for key in ("id", "layer", "op", "line")} for finding in found["findings"]]
        assert all(place in places for place in expected["findings"])
        assert analyze("export", "--run", number, fixture, "-o", tmp_path / str(number)).returncode == 0
        for view, rows in expected["rows"].items():
            assert len((tmp_path / str(number) / f"{view}.csv").read_text().splitlines()) == rows + 1

    # A requeued job can still add to it.
    copy = shutil.copy(fixture, tmp_path)
    assert record(copy, BUILD / "samples" / "train").returncode == 0
    assert query(copy, "SELECT max(run) AS run FROM steps") == [{"run": number + 1}]
