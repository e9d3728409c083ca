"""gsanalyze export --format tensorboard, read back with TensorBoard."""

import html
import math
import re

import pytest

from plot.boards import read_board
from plot.dashboards import edited, export, refusal, resumed
from support import query, report
from synthetic import FP16_MAX, noisy_peaks, scaled_steps, write_run


def board_of(folder, *arguments):
    return read_board(export(folder, "--format", "tensorboard", *arguments))


def short_run(path, steps=10, **how):
    return write_run(path, lambda: scaled_steps(steps, noisy_peaks(1), scale=8.0), **how)


def test_the_curves_are_the_views_over_the_trainers_steps(spiral, tmp_path):
    trace = resumed(spiral, tmp_path / "resumed.sqlite", 1000)
    board, rows = board_of(tmp_path / "board", trace), query(trace, "SELECT * FROM steps")
    for column in ("scale", "skipped", "norm_pre_unscale", "norm_post_unscale", "norm_applied"):
        expected = {row["trainer_step"]: row[column] for row in rows if row[column] is not None}
        assert dict(board[f"gstrace/{column}"]) == pytest.approx(expected, rel=1e-6, abs=0)
    losses = {row["trainer_step"]: row["loss"] or math.nan for row in rows}
    assert dict(board["gstrace/loss"]) == pytest.approx(losses, rel=1e-6, nan_ok=True)
    assert board["gstrace/skips"][-1] == (1200, sum(row["skipped"] for row in rows))
    peaks = query(
        trace,
        "SELECT step, max(peak) AS peak, sum(inf_count + nan_count) AS bad FROM layers "
        "WHERE tensor = 'output' AND dtype = 'fp16' GROUP BY step",
    )
    headroom = {row["step"] + 1001: 0 if row["bad"] else FP16_MAX / row["peak"] for row in peaks}
    assert dict(board["gstrace/headroom"]) == pytest.approx(headroom, rel=1e-6)
    for finding in report(trace)["findings"]:
        [(step, words)] = board[f"gstrace/findings/{finding['id']}"]
        assert step == finding["first_trainer_step"]
        assert " ".join(finding["fix"].split()[:5]) in words
    assert board["gstrace/verdict"][0][1].split()[0] == "FAULTS:"


def test_text_stays_text(spiral, tmp_path):
    rendering = pytest.importorskip("tensorboard.plugin_util")
    name = "![a](b)<img>__c__```"
    trace = edited(spiral, tmp_path / "named.sqlite", ("UPDATE modules SET name = ?", f"{name}\n# title"))
    [(_, words)] = board_of(tmp_path / "board", trace)["gstrace/findings/nonfinite-forward"]
    shown = rendering.markdown_to_safe_html(words)
    assert re.findall(r"<(\w+)", shown) == ["pre", "code"]
    assert name in html.unescape(shown)


def test_ranks_share_a_curve(tmp_path):
    trace = edited(
        short_run(tmp_path / "same.sqlite", ranks=3, layers=1),
        tmp_path / "trace.sqlite",
        ("UPDATE records SET loss = process",),
        ("UPDATE layer_rows SET peak = 65504 / 4.0 WHERE process = 2 AND tensor = 1",),
    )
    board = board_of(tmp_path / "board", trace)
    assert board["gstrace/loss"] == [(step, 2) for step in range(1, 11)]
    assert {value for _, value in board["gstrace/headroom"]} == {4}


def test_each_optimizer_has_its_curves(tmp_path):
    alternate = "UPDATE records SET optimizer = seq % 2, step = seq / 2, loss = 5 + seq % 2, pattern = NULL"
    board = board_of(tmp_path / "board", edited(short_run(tmp_path / "one.sqlite"), tmp_path / "two", (alternate,)))
    assert board["gstrace/loss"] == [(step, 5) for step in range(1, 6)]
    assert board["gstrace/optimizer_1/loss"] == [(step, 6) for step in range(1, 6)]


def test_a_run_replaces_only_its_own_file_and_a_resumed_one_follows_it(tmp_path):
    both = resumed(short_run(short_run(tmp_path / "both.sqlite")), tmp_path / "resumed.sqlite", 10)
    trace = edited(both, tmp_path / "trace.sqlite", ("UPDATE records SET trainer_step = NULL WHERE process = 1",))
    foreign = tmp_path / "board" / "events.out.tfevents.0.host"
    foreign.parent.mkdir()
    foreign.touch()
    for run in "2121":
        board = board_of(foreign.parent, trace, "--run", run)
    assert [step for step, _ in board["gstrace/scale"]] == list(range(1, 21))
    assert foreign.exists()


def test_a_failure_leaves_the_folder_as_it_was(spiral, tmp_path):
    folder = export(tmp_path / "board", "--format", "tensorboard", spiral)
    before = list(folder.iterdir())
    damaged = edited(spiral, tmp_path / "damaged.sqlite", ("UPDATE records SET operands = x'00' WHERE seq = 100",))
    assert "damaged" in refusal("export", "--format", "tensorboard", damaged, "-o", folder)
    assert list(folder.iterdir()) == before
    assert "Not a directory" in refusal("export", "--format", "tensorboard", spiral, "-o", spiral)
    assert "csv or tensorboard" in refusal("export", "--format", "parquet", spiral, "-o", folder)
