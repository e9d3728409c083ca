"""What the panels of gsanalyze plot show, read from real gnuplot's SVG and from the kept script's data."""

import csv
import math
import random
import re

import pytest

from plot.dashboards import PANELS, Dashboard, edited, export, folder_with, needs_gnuplot, resumed, rows_of, succeed
from support import query
from synthetic import noisy_peaks, scaled_steps, write_run

pytestmark = needs_gnuplot


def steps_where(trace, condition):
    return [row["trainer_step"] for row in query(trace, f"SELECT trainer_step FROM steps WHERE {condition}")]


def test_a_spiral_has_all_panels_in_order_and_the_values_of_the_trace(spiral, tmp_path):
    drawn = Dashboard(tmp_path, spiral)
    assert [label for label in drawn.labels if label in PANELS] == PANELS
    assert drawn.labels.index("nonfinite-forward") < drawn.labels.index("death-spiral")
    for phase in ("forward", "backward"):
        skips = steps_where(spiral, f"skipped AND origin_phase = '{phase}'")
        assert [row[0] for row in drawn.data(f"skips_{phase}")] == skips != []
        assert drawn.says(f"{len(skips)} times, from step {skips[0]} to {skips[-1]}")
    assert [row[0] for row in drawn.data("nonfinite_loss")] == steps_where(spiral, "loss IS NULL") != []
    for column in ("loss", "learning_rate", "norm_pre_unscale", "norm_post_unscale", "norm_applied", "clip_threshold"):
        expected = {
            row["trainer_step"]: row[column] for row in query(spiral, f"SELECT * FROM steps WHERE {column} NOTNULL")
        }
        assert {row[0]: row[1] for row in drawn.data(f"{column}_0")} == pytest.approx(expected, rel=1e-6)


def test_the_heat_map_leads_with_the_birthplace_and_stays_red_through_the_spiral(spiral, tmp_path):
    drawn = Dashboard(tmp_path, spiral)
    assert drawn.labels[drawn.labels.index("output") - 1] == "out"
    red = {
        step for first, last, row in drawn.data("overflows") if row == 0 for step in range(int(first), int(last) + 1)
    }
    assert red == set(steps_where(spiral, "origin_phase = 'forward'"))


def test_a_trace_and_its_export_give_the_same_picture(spiral, tmp_path):
    assert Dashboard(tmp_path, spiral).svg == Dashboard(tmp_path, export(tmp_path / "csv", spiral)).svg


def test_a_mistake_is_shown_among_the_calls(early_clip, tmp_path):
    drawn = Dashboard(tmp_path, early_clip)
    cards = drawn.labels[drawn.labels.index("Calls of one update") :]
    order = ["backward"] * 4 + ["clip", "unscale_", "step", "update"]
    assert [label for label in cards if label in order] == order
    assert cards.count("weight 0.25") == 4
    assert cards[cards.index("clip-before-unscale") + 1] == "gstrace_clip_norm(optimizer, MAX_NORM);"


@pytest.mark.parametrize(("weight_of", "summary"), [(lambda i: 0.01, "100\u00d7 backward"), (float, "84 more calls")])
def test_a_long_update_is_shortened(tmp_path, weight_of, summary):
    calls = ["step,call,weight", *(f"0,backward,{weight_of(i)}" for i in range(100)), "0,step,"]
    drawn = Dashboard(tmp_path, folder_with(tmp_path / "csv", steps=["step,scale,skipped", "0,1,0"], update=calls))
    assert summary in drawn.labels
    assert "step" in drawn.labels


def test_steps_zooms(spiral, tmp_path):
    drawn = Dashboard(tmp_path, spiral, "--steps", "140:160")
    assert "set xrange [140.5:161.5]" in drawn.script
    assert drawn.says("steps 141 to 161")
    assert sorted(row[0] for row in drawn.data(r"skips_\w+")) == steps_where(
        spiral, "skipped AND step BETWEEN 140 AND 160"
    )
    assert "set xrange [190.5:200.5]" in Dashboard(tmp_path, spiral, "--steps", "190:").script


def test_thinning_drops_no_skip_and_no_peak(tmp_path):
    chance = random.Random(0)
    skips, spike, dip = set(chance.sample(range(100, 40_000), 3000)) - {12_345, 23_456}, 12_345, 23_456
    steps = [
        f"{i},{1 if i == dip else 1024},{int(i in skips)},{77 if i == spike else 1},{1e-9 if i == dip else 2}"
        for i in range(40_000)
    ]
    layers = [f"{i},l{i % 20},output,{9 if i == 30_019 else 5 if i % 20 == 19 else 30_000}" for i in range(40_000)]
    chance.shuffle(steps)
    folder = folder_with(
        tmp_path / "csv",
        steps=["step,scale,skipped,loss,norm_applied", *steps],
        layers=["step,layer,tensor,peak", *layers, "777,l12,output,30000.5"],
    )
    drawn = Dashboard(tmp_path, folder)
    marks, losses = drawn.data("skips_unknown"), drawn.data("loss_0")
    assert len(marks) <= 1024 >= len(losses)
    assert [count for _, _, count, _ in marks] == [
        sum(first <= step <= last for step in skips) for first, last, *_ in marks
    ]
    assert sum(count for _, _, count, _ in marks) == len(skips)
    assert [(abs(step - spike) < 64, highest) for step, _, _, highest, _ in losses if highest > 1] == [(True, 77)]
    assert min(row[2] for row in drawn.data("norm_applied_0")) == 1e-9
    assert min(row[1] for row in drawn.data("scale_0")) == 1
    assert max(row[3] for row in drawn.data(r"heat\d")) == 30000.5


def test_of_many_layers_the_worst_are_named_and_the_rest_keep_their_peak(tmp_path):
    trace = write_run(
        tmp_path / "trace.sqlite",
        lambda: scaled_steps(20, lambda step: 0.1),
        layers=500,
        activation_at=lambda step, layer: layer + 1.0,
    )
    drawn = Dashboard(tmp_path, trace)
    names = [drawn.labels[i - 1] for i, label in enumerate(drawn.labels) if label == "output"]
    assert names == [f"blocks.{i}" for i in range(499, 493, -1)] + ["worst of 494 other layers"]
    assert [peak for _, _, row, peak in drawn.data(r"heat\d") if row == 6] == [494]


def test_a_peak_of_millions_is_written_so_that_it_fits(tmp_path):
    folder = folder_with(
        tmp_path / "csv",
        steps=["step,scale,skipped", "0,1,0", "1,1,0"],
        layers=["step,layer,tensor,peak", "0,big,output,12345685", "0,small,output,425777"],
    )
    assert {"1.2e+07", "425,777"} <= set(Dashboard(tmp_path, folder).labels)


def test_an_overflow_on_several_ranks_counts_once_where_it_began(tmp_path):
    def steps():
        return scaled_steps(30, lambda step: 0.1, lambda step: "input" if step == 9 else None)

    trace = edited(
        write_run(tmp_path / "same.sqlite", steps, ranks=3),
        tmp_path / "trace.sqlite",
        ("UPDATE origins SET phase = 'backward' WHERE process != 2",),
        ("UPDATE records SET loss = loss * 0 + process",),
    )
    drawn = Dashboard(tmp_path, trace)
    assert [label for label in drawn.labels if " skip," in label or " skips," in label] == ["1 skip, input"]
    assert "inf or NaN, 1 step" in drawn.labels
    assert drawn.says("Bands span the ranks")
    assert drawn.says("rank 1: ")
    assert drawn.data("loss_0")[0] == [1, 2, 1, 3, 0]


def test_optimizers_and_scalers_are_drawn_apart(tmp_path):
    rows = [f"{step},{i},{i},{2**i},0,{i + 1}" for step in range(3) for i in range(5)]
    drawn = Dashboard(
        tmp_path, folder_with(tmp_path / "csv", steps=["step,optimizer,scaler,scale,skipped,norm_applied", *rows])
    )
    assert drawn.labels.count("Gradient norm") == 3
    assert {"scaler 0", "scaler 1", "scalers 2 to 4"} <= set(drawn.labels)
    assert [drawn.data(f"norm_applied_{i}")[0][2:4] for i in range(3)] == [[1, 1], [2, 2], [3, 5]]


def test_an_optimizer_outside_the_scaler_adds_nothing_to_the_scale(tmp_path):
    rows = [f"{step},{rest}" for step in range(9) for rest in ("0,0,256,0", "1,,1,0")]
    drawn = Dashboard(tmp_path, folder_with(tmp_path / "csv", steps=["step,optimizer,scaler,scale,skipped", *rows]))
    assert {value for row in drawn.data("scale_0") for value in row[1:]} == {256}


def test_a_scale_of_zero_has_its_own_level(tmp_path):
    scales = [math.ldexp(1, -i) for i in range(140, 150)] + [0, 0]
    rows = [f"{step},{scale},1" for step, scale in enumerate(scales)]
    drawn = Dashboard(tmp_path, folder_with(tmp_path / "csv", steps=["step,scale,skipped", *rows]))
    assert {"0", "2\u207b\u00b9\u2074\u2070", "12 skips"} <= set(drawn.labels)
    assert [row[3] for row in drawn.data("skips_unknown")] == pytest.approx(scales, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("rows", "remark"),
    [
        ([], "No scale was recorded."),
        (["0,65536,0,2.5"], "No update was skipped."),
        (["5,1,0,0", "6,1,0,0"], "The loss was not scaled"),
        (["0,,1,", "1,,0,"], "skips are drawn at 1"),
        (["0,8,1,nan", "1,4,1,inf"], "inf or NaN, 2 steps"),
        (["0,1e308,0,-1e308", "200000000000000,5e-324,0,1e308"], "The unscaled loss"),
        (["100000000000,-8,0,-3", "100000000001,0,0,-3.0000000001"], "The unscaled loss"),
    ],
)
def test_sparse_and_odd_runs_are_drawn(tmp_path, rows, remark):
    folder = folder_with(tmp_path / "csv", steps=["step,scale,skipped,loss", *rows])
    drawn = Dashboard(tmp_path, folder)
    assert [label for label in drawn.labels if label in PANELS] == PANELS
    assert drawn.says(remark)
    assert drawn.says("there is no findings.csv")
    succeed("plot", folder, "-o", tmp_path / "dashboard.png")


def test_a_run_is_chosen_in_a_trace_and_in_a_folder(tmp_path):
    trace = tmp_path / "trace.sqlite"
    for count in (10, 20):
        write_run(trace, lambda count=count: scaled_steps(count, noisy_peaks(1)))
    both = [
        f"{row['run']},{row['step']},8,0,{row['trainer_step']}"
        for run in "21"
        for row in rows_of(export(tmp_path / run, trace, "--run", run) / "steps.csv")
    ]
    for source in (trace, folder_with(tmp_path / "both", steps=["run,step,scale,skipped,trainer_step", *both])):
        assert "set xrange [0.5:20.5]" in Dashboard(tmp_path, source).script
        assert "set xrange [0.5:10.5]" in Dashboard(tmp_path, source, "--run", "1").script


def test_a_row_from_a_log_stands_for_the_updates_up_to_it(tmp_path):
    rows = ["99,16,0", "100,,1", "200,8,0"]
    drawn = Dashboard(tmp_path, folder_with(tmp_path / "csv", steps=["step,scale,skipped", *rows]))
    assert [row[:2] for row in drawn.data("scale_0")] == [[98.5, 16], [99.5, 16], [99.5, 8], [200.5, 8]]
    assert drawn.data("skips_unknown") == [[100, 100, 1, 16]]


def test_a_zoom_between_two_samples_holds_the_earlier_peak(tmp_path):
    steps = ["step,scale,skipped", *(f"{step},8,0" for step in range(30))]
    folder = folder_with(tmp_path / "csv", steps=steps, layers=["step,layer,peak", "0,fc,1", "5,fc,900", "25,fc,3"])
    assert Dashboard(tmp_path, folder, "--steps", "10:20").data(r"heat\w+") == [[10, 20, 0, 900]]


def test_a_few_skips_leave_no_hole_between_the_points_of_a_log(tmp_path):
    steps = ["step,scale,skipped,loss", "99,8,0,3", "100,8,1,", "101,4,1,", "102,2,1,", "202,1,0,2"]
    drawn = Dashboard(tmp_path, folder_with(tmp_path / "csv", steps=steps))
    assert [alone for *_, alone in drawn.data("loss_0")] == [0, 0]


def test_a_resumed_run_is_drawn_over_the_trainers_steps(spiral, tmp_path):
    trace = resumed(spiral, tmp_path / "resumed.sqlite", 1000)
    fresh, drawn = Dashboard(tmp_path, spiral), Dashboard(tmp_path, trace)
    for name in ("scale_0", "loss_0", "nonfinite_loss", "skips_forward", "origin_0", r"heat\d", r"norm_heat\d"):
        assert [row[0] - 1000 for row in drawn.data(name)] == [row[0] for row in fresh.data(name)] != []
    assert {"step 1,020", "fp16 \u00b7 resumed at step 1001"} <= set(drawn.labels)
    assert drawn.says("Step 1002 in train.c")
    bars = [[line for line in each.script.splitlines() if "back fc rgb brown" in line] for each in (fresh, drawn)]
    assert bars[0] == bars[1] != []
    zoomed = Dashboard(tmp_path, trace, "--steps", "140:160")
    assert "set xrange [1140.5:1161.5]" in zoomed.script
    assert Dashboard(tmp_path, trace, "--trainer-steps", "1141:1161").svg == zoomed.svg


def drop_columns(path, names):
    rows = rows_of(path)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [name for name in rows[0] if name not in names], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def test_an_export_without_the_trainers_steps_is_still_drawn(spiral, tmp_path):
    folder = export(tmp_path / "csv", resumed(spiral, tmp_path / "resumed.sqlite", 1000))
    whole = Dashboard(tmp_path, folder)
    later = {"trainer_step", "first_trainer_step", "last_trainer_step", "microbatch", "rows", "capture"}
    for table in ("layers", "findings", "update", "nonfinite_losses"):
        drop_columns(folder / f"{table}.csv", later)
    assert Dashboard(tmp_path, folder).svg == whole.svg
    drop_columns(folder / "steps.csv", later)
    drop_columns(folder / "summary.csv", later | {"started", "host", "precision", "resumed"})
    earlier = Dashboard(tmp_path, folder)
    assert [label for label in earlier.labels if label in PANELS] == PANELS
    assert [row[0] + 1001 for row in earlier.data("skips_forward")] == [row[0] for row in whole.data("skips_forward")]


def bf16_run(folder, rows):
    """Ten steps, and layer rows of rank, step, layer, tensor, peak, NaN count and norm."""
    steps = ["step,scale,skipped", *(f"{step},1,0" for step in range(10))]
    header = "rank,step,layer,tensor,peak,nan_count,norm_post_unscale,dtype"
    return folder_with(folder / "csv", steps=steps, layers=[header, *(f"{row},bf16" for row in rows)])


def test_a_layers_norm_joins_its_parameters_and_not_the_ranks(tmp_path):
    rows = [
        f"{rank},0,fc,{name}.grad,1,0,{norm}"
        for rank in (0, 1)
        for name, norm in (("weight", 3), ("bias", 4), ("output", 99))
    ]
    drawn = Dashboard(tmp_path, bf16_run(tmp_path, [*rows, "0,4,fc,weight.grad,1,0,0.02", "0,7,fc,weight.grad,,5,"]))
    assert sorted(drawn.data(r"norm_heat\d")) == [[0, 3, 0, 5], [4, 9, 0, 0.02]]
    assert drawn.data("norm_overflows") == [[7, 9, 0]]
    assert drawn.says("No layer was seen to compute in fp16")


def test_the_layers_with_the_largest_and_the_smallest_norms_are_named(tmp_path):
    drawn = Dashboard(tmp_path, bf16_run(tmp_path, [f"0,0,l{i},weight.grad,1,0,{2**i}" for i in range(30)]))
    names = [label for label in drawn.labels if label.startswith("l")]
    assert names == [*(f"l{i}" for i in range(29, 21, -1)), "largest of 19 other layers", "l2", "l1", "l0"]
    assert [row[3] for row in drawn.data(r"norm_heat\d") if row[2] == 8] == [2**21]


def test_long_names_keep_what_tells_them_apart(tmp_path):
    names = [
        f"base_model.model.decoder.block.{i}.layer.EncDecAttention.{part}.lora_B.default"
        for i in (9, 10)
        for part in "qv"
    ]
    steps = ["step,scale,skipped,origin_phase,origin_layer", *(f"{i},8,1,forward,{n}" for i, n in enumerate(names))]
    layers = ["step,layer,peak", *(f"1,{name},9" for name in names)]
    drawn = Dashboard(tmp_path, folder_with(tmp_path / "csv", steps=steps, layers=layers))
    shortened = [label for label in drawn.labels if "\u2026" in label]
    assert [re.findall(r"\b(?:\d+|[qv])\b", label) for label in shortened] == 2 * [
        ["9", "q"],
        ["9", "v"],
        ["10", "q"],
        ["10", "v"],
    ]


def test_names_that_cannot_be_shortened_are_written_out(tmp_path):
    names = [f"{'x' * 30}{i}.{'y' * 30}{j}" for i in range(2) for j in range(2)]
    steps = ["step,scale,skipped,origin_phase,origin_layer", f"0,8,1,forward,{names[0]}", "1,4,0,,"]
    folder = folder_with(tmp_path / "csv", steps=steps, layers=["step,layer,peak", *(f"1,{n},9" for n in names)])
    assert {*names, f"once, at step 0, in {names[0]}"} <= set(Dashboard(tmp_path, folder).labels)
