"""What the rules about the scale say of a run that recovers, that forces its scale, or that has none."""

import sys

import pytest

from logs import GROWTH, Imported, fairseq
from support import GSANALYZE, GSTRACE, report, run, write_script
from synthetic import scaled_steps, write_run

SCRIPT = """
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**7)
    for epoch in range(7):
        for step in range(20):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                loss = model(torch.ones(1, 4)).float().sum() * 2 ** (step // 3)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        scaler.update(new_scale=2.0**18)
"""


def findings(trace):
    return {finding["id"]: finding for finding in report(trace)["findings"]}


def test_a_script_that_forces_its_scale_up_is_told_so(tmp_path):
    script, trace = write_script(tmp_path, SCRIPT), tmp_path / "trace.sqlite"
    assert run(GSTRACE, "run", "-o", trace, sys.executable, script).returncode == 0
    found = findings(trace)
    assert list(found) == ["excess-skips"]
    assert "new_scale" in script.read_text().splitlines()[found["excess-skips"]["line"] - 1]
    assert "new_scale" in found["excess-skips"]["message"]
    assert "interval" not in found["excess-skips"]["fix"]


@pytest.mark.parametrize(
    ("rule", "bad_steps", "severity"),
    [("scale-ratchet", range(100, 300, 10), "warning"), ("death-spiral", range(100, 120), "error")],
)
def test_a_scale_that_fell_and_grew_back(tmp_path, rule, bad_steps, severity):
    def found_after(count):
        def steps():
            return scaled_steps(count, lambda _: 0.5, lambda step: "backward" * (step in bad_steps), interval=50)

        return findings(write_run(tmp_path / f"{count}.sqlite", steps, interval=50))[rule]

    still_low, recovered = found_after(320), found_after(1200)
    assert (still_low["severity"], "recovered" in still_low["message"]) == (severity, False)
    assert (recovered["severity"], "recovered" in recovered["message"]) == ("warning", True)
    assert "Resume" not in recovered["fix"]


@pytest.mark.parametrize(
    ("second_streak", "steps", "expected"),
    [(9, 150, ["scale-ratchet"]), (9, 119, ["scale-ratchet"]), (12, 122, ["death-spiral"]), (4, 150, [])],
    ids=["updates go on", "the run ends in it", "it becomes a spiral", "the scale stays usable"],
)
def test_a_fall_that_one_applied_update_interrupts(tmp_path, second_streak, steps, expected):
    bad_steps = [*range(100, 109), *range(110, 110 + second_streak)]

    def history():
        return scaled_steps(steps, lambda _: 0.5, lambda step: "backward" * (step in bad_steps))

    found = findings(write_run(tmp_path / "trace.sqlite", history))
    assert [name for name in found if name in ("scale-ratchet", "death-spiral")] == expected


@pytest.mark.parametrize(
    ("epochs", "recovered"),
    [([GROWTH] * 8, True), ([GROWTH] * 2, False), ([*[GROWTH] * 8, *[1] * 7], False)],
    ids=["back", "still low", "down again"],
)
def test_a_logged_scale_that_fell_and_grew_back(tmp_path, epochs, recovered):
    found = Imported(tmp_path, fairseq([0, 0, *[1] * 10, *epochs])).findings["scale-ratchet"]
    assert ("recovered" in found["message"], "Resume" in found["fix"]) == (recovered, not recovered)


UNSCALED = """
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(25):
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = (model(torch.ones(2, 4)) * (torch.inf if step > 5 else 1)).float().mean()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            optimizer.step()
"""


def test_a_spiral_in_bf16_has_no_scale_to_speak_of(tmp_path):
    trace = tmp_path / "trace.sqlite"
    assert run(GSTRACE, "run", "-o", trace, sys.executable, write_script(tmp_path, UNSCALED)).returncode == 0
    spiral = findings(trace)["death-spiral"]
    assert not any(claim in (spiral["message"] + spiral["fix"]).lower() for claim in ("scale", "backing", "bf16"))


def test_start_up_overflows_are_counted_around_a_few_bad_batches(tmp_path):
    def steps():
        return scaled_steps(60, lambda _: 300_000, lambda step: "forward" * (step in (2, 9)))

    text = " ".join(run(GSANALYZE, "report", write_run(tmp_path / "trace.sqlite", steps)).stdout.split())
    assert "17 start-up overflows (steps 1, 2, 4, 5, 6, 7 and so on)" in text


@pytest.mark.parametrize(
    ("bad_steps", "phase", "is_forecast"),
    [
        (range(20, 160, 20), "backward", True),
        ((20, 22, 26, 34, 50, 82, 146), "backward", False),
        ((20, 22, 26, 34, 50, 82, 146), "forward", True),
    ],
)
def test_a_fall_that_slows_is_extrapolated_only_if_no_scale_cures_it(tmp_path, bad_steps, phase, is_forecast):
    def steps():
        return scaled_steps(150, lambda _: 0.5, lambda step: phase * (step in bad_steps))

    message = findings(write_run(tmp_path / "trace.sqlite", steps))["scale-ratchet"]["message"]
    assert ("will pass 1" in message, "may stop" in message) == (is_forecast, not is_forecast)


def test_a_fall_to_below_one_is_said_to_have_stopped(tmp_path):
    def steps():
        return scaled_steps(400, lambda _: 0.5, lambda step: "backward" * (step in range(20, 110, 5)))

    message = findings(write_run(tmp_path / "trace.sqlite", steps))["scale-ratchet"]["message"]
    assert "to 0.25 " in message
    assert "The fall then stopped" in message
