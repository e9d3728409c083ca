"""gsanalyze export: the same values as the views, harmless text, and whole files or none."""

import math
import resource
import signal
import subprocess
import time

import pytest

from plot.dashboards import ANALYZER, edited, export, refusal, resumed, rows_of, trace_sample
from support import query, record_script, report
from synthetic import noisy_peaks, scaled_steps, write_run

VIEW_ORDER = {"steps": ("rank", "optimizer", "step"), "layers": ("rank", "step", "layer", "tensor")}
VIEW_ORDER["events"] = ("rank", "seq", "position")


def assert_equal_to_views(trace, folder, run=1):
    for view, keys in VIEW_ORDER.items():
        expected, written = query(trace, f"SELECT * FROM {view} WHERE run = ?", run), rows_of(folder / f"{view}.csv")
        assert len(written) == len(expected) > 0
        columns = list(expected[0])
        assert list(written[0])[: len(columns)] == columns
        # A trace of format 1 lacks the later columns, which are exported empty, but for the trainer's step.
        expected = [dict.fromkeys(written[0]) | row for row in expected]
        for row in expected if view != "events" else []:
            row["trainer_step"] = row["trainer_step"] or row["step"] + 1
        for rows in (expected, written):
            rows.sort(key=lambda row, keys=keys: ["" if row[key] is None else str(row[key]) for key in keys])
        for want, got in zip(expected, written, strict=True):
            assert {
                name: (cell or None) if want[name] is None else type(want[name])(cell) for name, cell in got.items()
            } == want


def short_run(path, steps=30, **how):
    return write_run(path, lambda: scaled_steps(steps, noisy_peaks(1)), **how)


def test_a_spiral_equals_the_views(spiral, tmp_path):
    assert_equal_to_views(spiral, export(tmp_path / "new" / "folder", spiral))


def test_a_pytorch_run_equals_the_views_and_tells_nan_losses_from_unknown_ones(tmp_path):
    trace = record_script(
        tmp_path,
        """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 1))
        optimizer, scaler = torch.optim.SGD(model.parameters(), 0.01), torch.amp.GradScaler("cpu", init_scale=8.0)
        for step in range(8):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                output = model(torch.full((2, 4), float("nan") if step == 3 else 1.0)).float()
            if step == 5:
                scaler.scale(output).backward(torch.ones_like(output))
            else:
                scaler.scale(output.mean()).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
    )
    folder = export(tmp_path / "csv", trace)
    assert_equal_to_views(trace, folder)
    assert [row["step"] for row in rows_of(folder / "steps.csv") if not row["loss"]] == ["3", "5"]
    assert [row["step"] for row in rows_of(folder / "nonfinite_losses.csv")] == ["3"]


def test_the_latest_run_is_the_default(tmp_path):
    trace = short_run(short_run(tmp_path / "trace.sqlite", layers=2), 20, layers=3, ranks=2)
    assert_equal_to_views(trace, export(tmp_path / "latest", trace), run=2)
    assert_equal_to_views(trace, export(tmp_path / "first", trace, "--run", "1"), run=1)
    assert "there is no run 3" in refusal("export", trace, "--run", "3", "-o", tmp_path / "none")


def test_sharded_norms_are_summed_across_files(tmp_path):
    whole = short_run(tmp_path / "whole.sqlite", ranks=2)
    shares = "UPDATE records SET shard = 1, norm_applied = ?"
    nodes = [
        edited(whole, tmp_path / f"{rank}.sqlite", ("DELETE FROM processes WHERE rank != ?", rank), (shares, share))
        for rank, share in enumerate([3, 4])
    ]
    rows = rows_of(export(tmp_path / "csv", *nodes) / "steps.csv")
    assert [(row["rank"], row["norm_applied"]) for row in rows] == [("0", "5"), ("1", "5")] * 30


def test_findings_are_those_of_the_report(spiral, tmp_path):
    written, reported = rows_of(export(tmp_path / "csv", spiral) / "findings.csv"), report(spiral)["findings"]
    assert "death-spiral" in [row["id"] for row in written]
    for row, finding in zip(written, reported, strict=True):
        for name in ("id", "severity", "count", "first_step", "last_step", "layer", "file", "line", "caused_by", "fix"):
            assert row[name] == ("" if finding[name] is None else str(finding[name]))


def test_the_new_columns_come_last_and_have_the_trainers_steps_and_the_batch(spiral, tmp_path):
    trace = edited(
        resumed(spiral, tmp_path / "resumed.sqlite", 1000),
        tmp_path / "trace.sqlite",
        ("UPDATE origins SET bad_rows = '3 7', capture = 'batch.pt'",),
    )
    folder = export(tmp_path / "csv", trace)
    for table in ("steps", "layers", "nonfinite_losses", "update"):
        rows = rows_of(folder / f"{table}.csv")
        assert list(rows[0])[-1] == "trainer_step"
        assert {int(row["trainer_step"]) - int(row["step"]) for row in rows} == {1001}
    [found] = [each for each in report(trace)["findings"] if each["id"] == "nonfinite-forward"]
    [row] = [each for each in rows_of(folder / "findings.csv") if each["id"] == found["id"]]
    assert list(row.items())[-6:] == [
        ("fix", found["fix"]),
        ("first_trainer_step", str(found["first_step"] + 1001)),
        ("last_trainer_step", str(found["last_step"] + 1001)),
        ("microbatch", str(found["microbatch"])),
        ("rows", "3 7"),
        ("capture", "batch.pt"),
    ]


def test_the_update_shows_each_microbatch_and_the_mistake(early_clip, tmp_path):
    calls = rows_of(export(tmp_path / "csv", early_clip) / "update.csv")
    [step] = query(early_clip, "SELECT * FROM steps WHERE step = ?", calls[0]["step"])
    passes = [call for call in calls if call["call"] == "backward"]
    assert [(float(call["scale"]), call["weight"]) for call in passes] == [(step["scale"], "0.25")] * 4
    assert math.isclose(sum(float(call["loss"]) for call in passes), step["loss"], rel_tol=1e-6)
    assert [(call["call"], call["finding"]) for call in calls if call["finding"]] == [("clip", "clip-before-unscale")]
    assert calls[-1]["call"] == "update"


def test_the_update_is_the_one_where_a_late_mistake_begins(tmp_path):
    trace = trace_sample(tmp_path / "trace.sqlite", "--clip-before-unscale", "--steps", "12")
    late = edited(trace, tmp_path / "late.sqlite", ("UPDATE records SET pattern = NULL WHERE step < 7",))
    [finding] = report(late)["findings"]
    assert {call["step"] for call in rows_of(export(tmp_path / "csv", late) / "update.csv")} == {
        str(finding["first_step"])
    }
    assert finding["first_step"] >= 7


@pytest.mark.parametrize(
    ("name", "cell"),
    [(name, "'" + name) for name in ("=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\r=1", " =1", "'=1")]
    + [(name, name) for name in ("'quoted'", 'a,"b";c', "two\nlines", " padded ", "größe", "a=b")],
)
def test_text_is_never_a_formula(early_clip, tmp_path, name, cell):
    trace = edited(
        early_clip,
        tmp_path / "named.sqlite",
        ("UPDATE modules SET name = ?", name),
        ("UPDATE sites SET source = ?", name),
    )
    folder = export(tmp_path / "csv", trace)
    for table, column in [("layers", "layer"), ("events", "source"), ("findings", "source"), ("update", "source")]:
        assert {row[column] for row in rows_of(folder / f"{table}.csv")} - {""} == {cell}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_failed_write_leaves_the_old_export(spiral, early_clip, tmp_path):
    folder = export(tmp_path / "csv", early_clip)
    before = contents(folder)
    room = (100_000, 100_000)
    line = refusal("export", spiral, "-o", folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room))
    assert line == f"gsanalyze: cannot write {folder}/events.csv: File too large"
    assert contents(folder) == before


def test_a_trace_that_is_damaged_halfway_leaves_no_file(spiral, tmp_path):
    damaged = edited(spiral, tmp_path / "damaged.sqlite", ("UPDATE records SET operands = x'00' WHERE seq = 100",))
    assert "damaged" in refusal("export", damaged, "-o", tmp_path / "csv")
    assert contents(tmp_path / "csv") == {}


def test_an_interrupt_leaves_no_file(tmp_path):
    trace, folder = short_run(tmp_path / "trace.sqlite", 30_000), tmp_path / "csv"
    with subprocess.Popen([ANALYZER, "export", trace, "-o", folder]) as process:
        while process.poll() is None and not any(folder.glob(".*")):
            time.sleep(0.001)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert contents(folder) == {}


def test_bad_arguments_are_named(spiral, tmp_path):
    assert "needs a trace and a folder" in refusal("export", spiral)
    assert "No such file" in refusal("export", tmp_path / "missing", "-o", tmp_path / "csv")
    assert "Not a directory" in refusal("export", spiral, "-o", spiral)
    assert not (tmp_path / "csv").exists()
