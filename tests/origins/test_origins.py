"""Origins of inf and NaN in real PyTorch runs, with results that come at once and results that come a step late."""

import json

import pytest

from forked import Batch
from origins.origin_faults import FAULTS
from origins.origin_twins import TWINS
from support import GSANALYZE, run

SCRIPTS = FAULTS | TWINS


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("cpu", "torch")]
)
def batch(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return Batch(folder, SCRIPTS, options=["--backend", request.param], compare=request.param == "cpu")


@pytest.mark.parametrize("name", SCRIPTS)
def test_report_matches_the_labels(batch, name):
    batch.check(name)


def watched_steps(batch, name):
    return json.loads(batch.scripts[name].with_suffix(".py.watched").read_text())


def text_report(batch, name):
    return " ".join(run(GSANALYZE, "report", "--run", batch.run_number(name), batch.trace).stdout.split())


@pytest.mark.parametrize("name", ["log_in_parent", "log_in_loss", "target_by_hand", "sqrt_at_zero", "pow_in_loss"])
def test_watching_starts_after_the_first_fault_and_ends_with_the_second(batch, name):
    steps = watched_steps(batch, name)
    assert 11 < steps[0] <= 17 <= steps[-1] <= 18


def test_a_run_without_overflows_is_never_watched(batch):
    assert watched_steps(batch, "quiet_fixed_scale") == []


@pytest.mark.parametrize("name", ["quiet_default_interval", "quiet_long_saw_tooth"])
def test_routine_overflows_leave_most_steps_unwatched(batch, name):
    summary = batch.report(name)["summary"]
    assert summary["skipped"] >= 2
    assert len(watched_steps(batch, name)) < summary["steps"] / 3


def test_spoilt_weights_are_not_counted_as_more_bad_batches(batch):
    counts = {finding["id"]: finding["count"] for finding in batch.report("input_no_scaler")["findings"]}
    assert counts["nonfinite-input"] == 3


def test_the_overflow_that_armed_the_watch_is_not_cleared_as_routine(batch):
    text = text_report(batch, "sqrt_at_zero")
    assert "on 3 of 30 updates, from step 12" in text
    assert "Not the cause" not in text


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("growth_with_rate", "this output grew as the rate rose"),
        ("weight_from_start", "It was there before the first update"),
        ("second_moment_silently", "it may have been written long before"),
        ("batch_norm_statistics", "A forward pass updates running statistics"),
        ("rate_is_nan", "In that step the learning rate was not finite"),
        ("bias_by_script", "Resume from step 13,"),
        ("target_times_mask", "on 3 of 30 updates, from step 12"),
        ("target_made_in_loss", "on 3 of 30 updates, from step 12"),
        ("ratchet_that_stops", "The fall then stopped"),
        ("skips_at_a_fixed_scale", "The scale is fixed or at its floor"),
        ("activation_levels_off", "The growth then stopped"),
        ("zeros_over_a_norm_in_fp32", "made the gradient 1e+12 times as large"),
        ("probability_rounded_to_one", "use binary_cross_entropy_with_logits"),
        ("force_at_a_distance_of_zero", "the derivative of sqrt in block"),
        ("force_taken_in_the_model", "the derivative of sqrt in block"),
        ("missing_value_masked_after_a_product", "a factor held inf or NaN in the forward pass"),
        ("sqrt_no_scaler", "although nothing scaled them"),
    ],
)
def test_the_report_says_how_it_happened(batch, name, sentence):
    assert sentence in text_report(batch, name)
