"""The logs of Megatron, DeepSpeed and apex."""

import re
from pathlib import Path

import pytest

from logs import COLLAPSE, Imported, Megatron, apex
from support import query

FIXTURES = Path(__file__).with_name("fixtures")
INTERVALS = [1, 10, 100]


def settles(iteration, scale):
    return scale > (2**15 if iteration < 25 else 2**14)


def dies(iteration, scale):
    return iteration >= 250 or settles(iteration, scale)


@pytest.mark.parametrize("interval", INTERVALS)
def test_a_healthy_megatron_run(tmp_path, interval):
    log = Imported(tmp_path, Megatron(interval).train(400, settles))
    assert (log.counts, log.findings, log.summary["last_scale"]) == ((381, 19), {}, 2**14)
    assert log.verdict.startswith("OK")


@pytest.mark.parametrize(("interval", "steps"), [(1, 18), (10, 10), (5, 15), (18, 18)])
def test_a_run_that_ends_in_its_opening_skips_is_neither_ok_nor_a_spiral(tmp_path, interval, steps):
    log = Imported(tmp_path, Megatron(interval).train(steps, settles))
    assert (log.counts, log.findings) == ((0, steps), {})
    assert log.verdict.endswith("no findings, but no applied update was seen.")


@pytest.mark.parametrize("interval", INTERVALS)
def test_a_spiral_at_the_floor(tmp_path, interval):
    log = Imported(tmp_path, Megatron(interval).train(400, dies))
    assert "death-spiral" in log.findings
    assert log.counts == (231, 169)
    assert "Lower the floor" not in log.findings["death-spiral"]["fix"]


def test_a_spiral_within_the_first_interval(tmp_path):
    assert list(Imported(tmp_path, Megatron(100).train(100, lambda *_: True)).findings) == ["death-spiral"]


def test_a_fixed_scale_that_is_too_high(tmp_path):
    stuck = re.sub(r"loss scale: \S+", "loss scale: 65536.0", str(Megatron().train(30, lambda *_: True)))
    assert "let the scale be dynamic" in Imported(tmp_path, stuck).findings["death-spiral"]["fix"]


@pytest.mark.parametrize("interval", [10, 1000])
@pytest.mark.parametrize(("one_in", "findings"), [(4, ["excess-skips"]), (20, [])])
def test_the_share_of_skips_does_not_depend_on_the_interval(tmp_path, interval, one_in, findings):
    log = Megatron(interval, scale=1.0).train(3000, lambda iteration, _: iteration % one_in == 1)
    assert list(Imported(tmp_path, log).findings) == findings


@pytest.mark.parametrize("interval", INTERVALS)
def test_megatron_on_deepspeed_counts_no_skips(tmp_path, interval):
    def slides(iteration, scale):
        return scale > 2 ** (15 - iteration // 100)

    healthy = Imported(
        tmp_path, Megatron(interval, counts_skips=False).train(700, slides if interval < 100 else settles)
    )
    assert not healthy.findings
    dead = Imported(tmp_path, Megatron(interval, counts_skips=False).train(400, dies))
    assert dead.findings.keys() & COLLAPSE
    assert "does not show every skip" in dead.coverage


def test_megatron_on_deepspeed_with_an_unknown_scale(tmp_path):
    line = " iteration {}/ 90 | lm loss: 9.1 | loss scale: -1.0 | number of skipped iterations:   0 |\n"
    overflow = "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 4096, reducing to 2048\n"
    log = Imported(tmp_path, line.format(10) + overflow + line.format(20) + line.format(30))
    assert (log.counts, log.summary["first_scale"], log.summary["last_scale"]) == ((29, 1), 4096, 2048)


def test_a_megatron_job_that_is_requeued_from_an_earlier_checkpoint(tmp_path):
    first, second = Megatron().train(200, settles), Megatron(scale=2.0**14, iteration=150).train(100, settles)
    loaded = "  successfully loaded checkpoint from /ckpt at iteration 150\n"
    for between in ("", loaded):
        log = Imported(tmp_path, f"{first}{between}{second}")
        assert (log.counts, log.findings) == ((281, 19), {})
        steps = [row["step"] for row in query(log.trace, "SELECT step FROM steps")]
        assert steps == sorted(set(steps))


def test_a_bf16_run_that_turns_to_nan(tmp_path):
    line = " iteration {}/ 90 | lm loss: {} | loss scale: 1.0 | grad norm: {} | number of skipped iterations: 0 |\n"
    start = line.format(10, 9.1, 2.5) + line.format(20, "NAN", "nan")
    assert not Imported(tmp_path, start + line.format(30, 9.0, 2.5)).findings
    log = Imported(tmp_path, start + line.format(30, "NAN", "nan"))
    assert (list(log.findings), log.summary["skipped"]) == (["death-spiral"], 0)
    assert "no finite loss from step 20 to 30" in log.coverage


@pytest.mark.parametrize(("name", "findings"), [("healthy", []), ("dies", ["death-spiral"])])
def test_what_deepspeeds_scaler_wrote(tmp_path, name, findings):
    written = (FIXTURES / f"deepspeed_{name}.log").read_text()
    log = Imported(tmp_path, written)
    assert log.counts == (0, int(re.findall(r"Counted (\d+)", written)[-1]))
    assert list(log.findings) == findings
    assert "no count of the others" in log.verdict


def test_what_deepspeeds_engine_wrote(tmp_path):
    log = Imported(tmp_path, (FIXTURES / "deepspeed_engine.log").read_text())
    assert log.counts == (100, 0)
    assert {row["learning_rate"] for row in query(log.trace, "SELECT * FROM steps")} == {0.001}


def overflows(scales, ranks=(0,)):
    return "".join(
        f"OVERFLOW! Rank {rank} Skipping step. Attempted loss scale: {scale}, reducing to {scale // 2 or 1}\n"
        for scale in scales
        for rank in ranks
    )


def counts(step, skipped):
    return f"[INFO] [Rank 0] step={step}, skipped={skipped}, lr=[0.001], mom=[(0.9, 0.999)]\n"


def test_deepspeeds_counts_and_lines_are_the_same_skips(tmp_path):
    text = counts(0, 0) + overflows([64, 32], ranks=[2, 0, 1]) + counts(100, 2) + counts(200, 3)
    assert Imported(tmp_path, text).counts == (197, 3)


def test_deepspeeds_count_of_skips_outlives_a_resume(tmp_path):
    text = counts(0, 0) + counts(5100, 40) + overflows([64]) + counts(5200, 41)
    assert Imported(tmp_path, text).counts == (199, 1)


def test_deepspeed_stuck_at_its_floor(tmp_path):
    text = counts(100, 0) + overflows([8, 4, 2, *[1] * 97]) + counts(200, 100)
    assert "since step 100 (100 skipped" in Imported(tmp_path, text).findings["death-spiral"]["message"]


def test_hysteresis_that_is_refilled_is_no_spiral(tmp_path):
    held = "OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 512, but hysteresis is 2. Reducing hysteresis to 1\n"
    log = Imported(tmp_path, (held + "loss 2.5\n") * 30)
    assert (log.counts, log.findings, log.summary["last_scale"]) == ((0, 30), {}, 512)


@pytest.mark.parametrize(
    "also", ["", "Overflow detected. Skipping step. Attempted loss scale: 64.0, reducing to 32.0\n"]
)
def test_deepspeed_without_zero_names_the_step(tmp_path, also):
    one_rank = f"Grad overflow on iteration 12\nReducing dynamic loss scale from 64.0 to 32.0\n{also}"
    log = Imported(tmp_path, counts(0, 0) + counts(10, 0) + one_rank * 2 + counts(20, 1))
    assert query(log.trace, "SELECT step, scale FROM steps WHERE skipped") == [{"step": 12, "scale": 64}]
    assert log.counts == (19, 1)


SAW_TOOTH = [32768, 16384, *[8192] * 30, 16384, 8192]


@pytest.mark.parametrize(
    "text",
    [
        apex(SAW_TOOTH),
        apex(scale for scale in SAW_TOOTH for _ in range(8)),
        apex(scale for scale in SAW_TOOTH for _ in range(2)).replace("\n", "", 1),
        apex(SAW_TOOTH, "[1,1]<stdout>:") + apex(SAW_TOOTH, "[1,0]<stdout>:"),
    ],
    ids=["one rank", "eight", "run together", "labelled"],
)
def test_apex_saw_tooth(tmp_path, text):
    log = Imported(tmp_path, text)
    assert (log.counts, log.findings) == ((0, len(SAW_TOOTH)), {})
    assert not log.verdict.startswith("OK")


def test_apex_spiral_down_to_zero(tmp_path):
    log = Imported(tmp_path, apex([*SAW_TOOTH, *(2.0**power for power in range(12, -1080, -1))]))
    assert (list(log.findings), log.summary["last_scale"]) == (["death-spiral"], 0)


def test_apex_scalers_are_judged_apart(tmp_path):
    text = "".join(apex([32768]) + apex([2.0**power], scaler=1) for power in range(15, -10, -1))
    log = Imported(tmp_path, text)
    assert [row["skipped"] for row in log.report["breakdown"]] == [25, 25]
    assert list(log.findings) == ["death-spiral"]
    assert log.summary["last_scale"] == 32768


def test_unlabelled_ranks_that_lag(tmp_path):
    log = Imported(tmp_path, apex(2.0**power for power in [15, 14, 15, 13, 14, 13, 12, 11, 12]))
    assert (log.counts, log.summary["last_scale"]) == ((0, 5), 2048)
    assert "on 2 ranks" in log.coverage


def test_a_label_holds_for_what_follows_a_progress_bar(tmp_path):
    text = "".join(
        apex([scale], lead) + apex([scale], "1: ") for scale, lead in [(64, "0: "), (32, "0: \r 5%|#  | 1/20")]
    )
    assert Imported(tmp_path, text).counts == (0, 2)


def test_a_ratchet_whose_skips_deepspeed_places(tmp_path):
    text = "".join(
        f"Grad overflow on iteration {50 * n}\nReducing dynamic loss scale from {2 ** (16 - n)} to {2 ** (15 - n)}\n"
        for n in range(12)
    )
    assert list(Imported(tmp_path, text + counts(600, 12)).findings) == ["scale-ratchet"]


def test_a_log_that_shows_only_the_abort(tmp_path):
    log = Imported(tmp_path, "Exception: Current loss scale already at minimum\n")
    assert (list(log.findings), log.counts) == (["death-spiral"], (0, 1))


@pytest.mark.parametrize(
    ("fields", "lines", "tail", "findings"),
    [
        ("", 2, "", ["death-spiral"]),
        ("lm loss: 2.5 | grad norm: nan |", 10, "", ["death-spiral"]),
        ("lm loss: 2.5 | grad norm: nan |", 2, "", []),
        ("", 0, "AssertionError: Rank 3: found NaN in local grad norm\n", ["death-spiral"]),
    ],
    ids=["no loss", "norms", "too few norms", "abort"],
)
def test_nan_that_megatron_does_not_count_is_never_ok(tmp_path, fields, lines, tail, findings):
    line = " iteration {}/ 90 | {} loss scale: 1.0 | number of skipped iterations: 0 |\n"
    text = line.format(1, "lm loss: 2.5 |") + "".join(line.format(2 + n, fields) for n in range(lines))
    log = Imported(tmp_path, text + tail)
    assert list(log.findings) == findings
    assert not log.verdict.startswith("OK")


def test_megatron_counts_the_skip_of_its_first_line_again(tmp_path):
    line = " iteration {}/ 900 | loss scale: {} | number of skipped iterations: {} |\n"
    assert Imported(tmp_path, line.format(1, 2.0**32, 1) + line.format(100, 65536.0, 17)).counts == (83, 17)


def test_a_bf16_run_that_megatron_stops_hears_nothing_of_a_scale(tmp_path):
    text = " iteration 10/ 90 | lm loss: 2.5 | loss scale: 1.0 | number of skipped iterations: 0 |\n"
    log = Imported(tmp_path, text + "RuntimeError: Rank 3: found Inf in local grad norm for bucket #0\n")
    words = log.findings["death-spiral"]["message"] + log.findings["death-spiral"]["fix"] + log.verdict
    assert not any(claim in words.lower() for claim in ("backing off", "scale", "f16", "fp16"))


@pytest.mark.parametrize("quiet_lines", [0, 1])
@pytest.mark.parametrize(("top", "findings"), [(16, ["scale-ratchet"]), (32, [])])
def test_a_slow_fall_in_deepspeed(tmp_path, quiet_lines, top, findings):
    text = "".join(
        overflows([2 ** (top - n)]) + counts(100 * n + 50, n + 1) + counts(100 * n + 100, n + 1) * quiet_lines
        for n in range(15)
    )
    assert list(Imported(tmp_path, text).findings) == findings


def test_two_engines_are_kept_apart(tmp_path):
    text = overflows([2**16, 2**16, 2**15, 2**15, 2**14]) + counts(10, 2) + counts(10, 3)
    text += overflows([2**13]) + counts(20, 2) + counts(20, 4) + overflows([2**14]) + counts(30, 3) + counts(30, 4)
    log = Imported(tmp_path, text)
    assert [(row["steps"], row["skipped"], row["last_scale"]) for row in log.report["breakdown"]] == [
        (30, 3, 2**13),
        (30, 4, 2**12),
    ]
