"""The reader fetches a few records of each rank at a time. None is lost at the seams, and ranks cost in proportion."""

import csv

import pytest

from support import GSANALYZE, cpu_seconds, edit_trace, query, run
from synthetic import copy_to_ranks, noisy_peaks, scaled_steps, write_run


def simulate(trace, ranks, steps):
    write_run(trace, lambda: scaled_steps(steps, noisy_peaks(seed=0)), ranks=2, layers=2)
    return copy_to_ranks(trace, ranks)


@pytest.mark.parametrize(("ranks", "steps"), [(4, 1600), (9, 300)], ids=["on a second thread", "in small batches"])
def test_every_row_is_read_once_and_with_the_names_of_its_own_rank(tmp_path, ranks, steps):
    trace = simulate(tmp_path / "trace.sqlite", ranks, steps)
    edit_trace(
        trace,
        """
        INSERT OR IGNORE INTO layer_rows SELECT process, seq, 1, seq, 0, 0, NULL, NULL FROM records WHERE process = 1;
        UPDATE modules SET name = 'another' WHERE process = 3 AND id = 1;
        UPDATE tensors SET dtype = 'bf16' WHERE process = 4;
        UPDATE sites SET source = 'another()' WHERE process = 2 AND id = 23;
        DELETE FROM layer_rows WHERE process = 2 AND seq < 200;
        DELETE FROM records WHERE process = 3 AND (seq BETWEEN 60 AND 70 OR seq > 138);
        """,
    )
    assert run(GSANALYZE, "export", trace, "-o", tmp_path / "export").returncode == 0
    for view, keys in [
        ("steps", ["rank", "step"]),
        ("layers", ["rank", "step", "layer", "tensor", "dtype"]),
        ("events", ["rank", "seq", "position", "source"]),
    ]:
        with (tmp_path / "export" / f"{view}.csv").open() as file:
            exported = sorted([row[key] for key in keys] for row in csv.DictReader(file))
        assert exported == sorted(
            ["" if row[key] is None else str(row[key]) for key in keys] for row in query(trace, f"SELECT * FROM {view}")
        )


def test_damage_that_the_second_thread_meets_is_reported_once(tmp_path):
    trace = write_run(tmp_path / "trace.sqlite", lambda: scaled_steps(20000, noisy_peaks(seed=0)))
    with trace.open("r+b") as file:
        file.seek(trace.stat().st_size * 3 // 4)
        file.write(b"\xff" * 20000)
    result = run(GSANALYZE, "report", trace)
    assert (result.returncode, result.stdout, result.stderr.count("damaged")) == (2, "", 1)


def test_time_does_not_grow_with_the_square_of_the_ranks(tmp_path):
    few, many = (simulate(tmp_path / f"{ranks}.sqlite", ranks, steps=10) for ranks in (150, 3000))
    seconds = [min(cpu_seconds(GSANALYZE, "report", trace) for _ in range(3)) for trace in (few, many)]
    assert seconds[1] / seconds[0] < 50  # 20 is in proportion, and a cursor for each rank gives about 85
