"""The rules of scale dynamics on simulated runs, up to a million steps long."""

import math
import random

import pytest

from support import GSANALYZE, edit_trace, finding_ids, report, run
from synthetic import noisy_peaks, scaled_steps, write_run

MILLION = 1_000_000


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.sqlite"
    yield path
    path.unlink()  # a million steps are over 100 MB


def findings_by_id(trace):
    return {finding["id"]: finding for finding in report(trace)["findings"]}


def test_a_million_steps_of_saw_tooth_and_their_resume_are_quiet(trace):
    write_run(trace, lambda: scaled_steps(MILLION, noisy_peaks(0)), layers=2)
    result = report(trace)
    assert result["summary"]["skipped"] > 400
    assert result["findings"] == []

    settled = result["summary"]["last_scale"]
    restored = ("scaler_new", "optimizer_load", "scaler_load")
    write_run(trace, lambda: scaled_steps(3000, noisy_peaks(1), scale=settled), opening=restored)
    assert finding_ids(trace) == []
    write_run(trace, lambda: scaled_steps(3000, noisy_peaks(2)), opening=("scaler_new", "optimizer_load"))
    assert finding_ids(trace) == ["scaler-reset"]


def test_a_slow_ratchet_is_found_in_a_million_steps(trace):
    def fault_at(step):
        return "input" if step > 900_000 and step % 1900 == 0 else None

    write_run(trace, lambda: scaled_steps(MILLION, noisy_peaks(0), fault_at))
    found = findings_by_id(trace)
    assert found.keys() == {"nonfinite-input", "scale-ratchet"}
    assert found["scale-ratchet"]["caused_by"] == "nonfinite-input"
    assert found["scale-ratchet"]["first_step"] > 850_000


def test_a_collapse_that_recovers_is_found_in_a_million_steps(trace):
    write_run(
        trace, lambda: scaled_steps(MILLION, noisy_peaks(0), lambda step: "forward" if 0 <= step - 4e5 < 40 else None)
    )
    found = findings_by_id(trace)
    assert found.keys() == {"nonfinite-forward", "death-spiral"}
    assert (found["death-spiral"]["first_step"], found["death-spiral"]["last_step"]) == (400_000, 400_039)


def test_one_bad_batch_in_2000_ratchets_the_default_scaler(trace):
    write_run(
        trace, lambda: scaled_steps(20_000, noisy_peaks(0), lambda step: "input" if step % 2000 == 1999 else None)
    )
    assert finding_ids(trace) == ["nonfinite-input", "scale-ratchet"]


@pytest.mark.parametrize("seed", range(24))
def test_seeded_healthy_runs_are_quiet(trace, seed):
    pick = random.Random(seed)
    steps, interval = pick.choice([(3000, 20), (5000, 100), (20_000, 500), (40_000, 2000)])
    noise = noisy_peaks(seed, median=10 ** pick.uniform(-3, 1), spread=pick.uniform(0.05, 0.8))
    drift, spread = pick.uniform(-3, 2), pick.uniform(0.02, 0.3)

    def activation_at(step, layer):
        return min(65000, 8000 * (layer + 1) * math.exp(pick.gauss(0, spread)))

    write_run(
        trace,
        lambda: scaled_steps(steps, lambda step: noise(step) * 2 ** (drift * step / steps), interval=interval),
        layers=6,
        interval=interval,
        activation_at=activation_at,
    )
    assert finding_ids(trace) == []


@pytest.mark.parametrize("spread", [0, 0.05, 0.15])
@pytest.mark.parametrize("onset", [0, 15_000])
def test_an_activation_that_grows_through_noise_is_found(trace, spread, onset):
    noise = noisy_peaks(0, median=1, spread=spread)

    def activation_at(step, layer):
        return min(65000, (300 + 50_000 * max(0, step - onset) / (20_000 - onset)) * noise(step)) if layer else 10

    write_run(trace, lambda: scaled_steps(20_000, noisy_peaks(0)), layers=2, activation_at=activation_at)
    assert findings_by_id(trace)["low-headroom"]["layer"] == "blocks.1"


def test_growth_that_a_mistake_drives_names_it(trace):
    write_run(
        trace,
        lambda: scaled_steps(500, noisy_peaks(0), scale=1024.0),
        layers=1,
        activation_at=lambda step, layer: 300 + 100 * step,
    )
    edit_trace(trace, "UPDATE patterns SET kind = 'read' WHERE kind = 'zero_grad'")
    assert "Cause    missing-zero-grad" in run(GSANALYZE, "report", trace).stdout.partition("WARNING low-headroom")[2]
