"""Predictions against real reruns."""

import pytest

from whatif.accuracy import SCRIPTS, make_trials, predict, record_scripts, true_skips

pytestmark = pytest.mark.xdist_group("accuracy")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return record_scripts(tmp_path_factory.mktemp("scripts"))


def test_predicted_skips_are_within_2_or_20_percent_of_a_rerun(batch):
    trials = make_trials(batch)
    misses = [(t.script, t.settings, t.prediction["predicted_skipped"], t.true_skips) for t in trials if not t.is_close]
    assert not misses

    # Guessing the recorded count would not do.
    assert sum(abs(t.prediction["recorded_skipped"] - t.true_skips) > 2 for t in trials) > len(trials) / 2


def test_the_recorded_policy_gives_the_recorded_skips(batch):
    for script in SCRIPTS:
        summary = batch.report(script.stem)["summary"]
        replayed = predict(batch, script.stem, "--growth-factor", "2")
        assert replayed["skipped_range"] == [summary["skipped"]] * 2
        assert replayed["predicted_skipped"] == replayed["recorded_skipped"] == summary["skipped"]


def test_the_best_settings_do_as_well_in_a_rerun(batch):
    best = [predict(batch, script.stem) for script in SCRIPTS]
    reruns = true_skips([(script, each["settings"]) for script, each in zip(SCRIPTS, best, strict=True)])
    for each, skips in zip(best, reruns, strict=True):
        assert skips <= min(each["recorded_skipped"], each["predicted_skipped"] + 2)
    assert sum(reruns) < sum(each["recorded_skipped"] for each in best)
