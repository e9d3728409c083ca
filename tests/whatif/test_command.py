"""whatif's options, output and cost, on simulated runs."""

import pytest

from support import BUILD, GSANALYZE, edit_trace, run
from synthetic import noisy_peaks, scaled_steps, write_run
from whatif.accuracy import whatif

SANITIZED = BUILD / "sanitized" / "bin" / "gsanalyze"


def simulate(count, **policy):
    return scaled_steps(count, noisy_peaks(1), **policy)


@pytest.fixture
def trace(tmp_path):
    return write_run(tmp_path / "trace.sqlite", lambda: simulate(300, scale=2.0**24), layers=2)


def test_the_ranking_puts_the_best_first_and_prints_it_as_code(trace):
    ranked = whatif(trace)
    counts = [each["predicted_skipped"] for each in ranked["ranking"]]
    assert counts == sorted(counts)
    assert ranked["predicted_skipped"] == counts[0] == 0
    assert ranked["recorded_settings"] in [each["settings"] for each in ranked["ranking"]]
    text = run(GSANALYZE, "whatif", trace).stdout
    assert f"The best of these:\n    {ranked['code']}\n" in text
    assert "(as recorded)" in text
    assert "Uncertainty: The range spans" in text


def test_a_first_peak_far_above_the_next_ones_is_not_smoothed_away(tmp_path):
    def peak_at(step):
        return max(300_000 / 5 ** max(step - 19, 0), 3000)

    falling = write_run(tmp_path / "falling.sqlite", lambda: scaled_steps(40, peak_at), layers=2)
    assert whatif(falling, "--init-scale=1")["predicted_skipped"] in (2, 3, 4)  # it takes 3 halvings


def test_powers_may_be_written_as_such(trace):
    assert (
        whatif(trace, "--init-scale=2^12") == whatif(trace, "--init-scale=2**12") == whatif(trace, "--init-scale=4096")
    )


def test_an_earlier_run(trace):
    first = whatif(trace)
    write_run(trace, lambda: simulate(20))
    assert whatif(trace)["steps"] == 20
    assert whatif(trace, "--run", "1") == first


def test_ranks_count_once(tmp_path):
    trace = write_run(tmp_path / "ranks.sqlite", lambda: simulate(300, scale=2.0**24), ranks=3)
    predicted = whatif(trace, "--policy", "fairseq")
    assert (predicted["steps"], predicted["settings"]["growth_interval"]) == (300, 2**14 // 3)


@pytest.mark.parametrize("interval", [10, 100, 2000])
def test_a_run_of_several_windows(tmp_path, interval):
    trace = write_run(tmp_path / "long.sqlite", lambda: simulate(20000, interval=100), interval=100)
    truth = sum(bool(phase) for _, _, phase, _ in simulate(20000, interval=interval))
    predicted = whatif(trace, "--growth-interval", interval)["predicted_skipped"]
    assert predicted == (truth if interval == 100 else pytest.approx(truth, rel=0.2, abs=2))


def test_memory_does_not_grow_with_the_steps(tmp_path):
    # To keep every update would take some 40 MB.
    trace = write_run(tmp_path / "long.sqlite", lambda: simulate(100000))
    for command in (["whatif", trace, "--init-scale", "4"], ["diff", trace, trace]):
        result = run("sh", "-c", 'ulimit -d 14000 && exec "$@"', "sh", GSANALYZE, *command)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("options", [[], ["--policy", "megatron"]])
def test_a_log_without_peaks_gets_no_prediction(trace, options):
    edit_trace(trace, "UPDATE records SET grad_peak = NULL, pattern = NULL, operands = NULL; DELETE FROM layer_rows")
    answer = whatif(trace, *options)
    assert answer["predicted_skipped"] is answer["code"] is None
    assert answer["recorded_skipped"] > 0
    assert "no gradient peaks" in answer["notes"][0]


def test_a_layers_name_stays_text(tmp_path):
    trace = write_run(tmp_path / "trace.sqlite", lambda: simulate(20, fault_at={5: "forward"}.get))
    edit_trace(trace, "UPDATE modules SET name = char(27) || '[2J%s'")
    assert "\\x1b[2J%s" in run(GSANALYZE, "whatif", trace).stdout


@pytest.mark.parametrize(
    "damage",
    [
        "scale = NULL",
        "scale = 0, pattern = NULL",
        "scale = -1, grad_peak = -1, pattern = NULL",
        "grad_peak = 1e999, microbatches = 2147483647",
        "grad_peak = 1e300 * (step % 2), scale = 1e-300, pattern = NULL",
        "skipped = 1",
        "optimizer = step, scaler = step",
        "operands = randomblob(length(operands))",
    ],
)
def test_odd_numbers_do_no_harm(trace, damage):
    edit_trace(trace, f"UPDATE records SET {damage}")
    for command in (["whatif", trace], ["whatif", trace, "--policy", "fairseq"], ["diff", trace, trace]):
        result = run(SANITIZED, *command)
        assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--policy", "megatrn"], "megatron"),
        (["--format", "yaml"], "use text or json"),
        (["--init-scale", "0"], "--init-scale needs"),
        (["--init-scale", "nan"], "--init-scale needs"),
        (["--init-scale", "2^"], "--init-scale needs"),
        (["--growth-factor", "1"], "above 1"),
        (["--backoff-factor", "1"], "between 0 and 1"),
        (["--growth-interval", "0"], "--growth-interval needs"),
        (["--growth-interval", "9999999999"], "at most 2147483647"),
        (["--init-scale", "4", "--min-scale", "8"], "must not be above"),
        (["--run", "2"], "no run 2"),
    ],
)
def test_bad_options(trace, options, complaint):
    result = run(GSANALYZE, "whatif", trace, *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr


def test_a_trace_without_updates_is_unusable(trace):
    edit_trace(trace, "DELETE FROM records")
    result = run(GSANALYZE, "whatif", trace)
    assert (result.returncode, result.stderr) == (2, "gsanalyze: run 1 holds no update to replay\n")


def test_a_scale_that_would_still_fall_below_one_is_noted(tmp_path):
    trace = write_run(tmp_path / "low.sqlite", lambda: scaled_steps(60, noisy_peaks(1, median=1e6)))
    assert any("would still fall" in note for note in whatif(trace, "--init-scale", "4")["notes"])
