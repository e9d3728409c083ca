"""fairseq's logs, and with them what any trainer's output may go through."""

import random

import pytest

from logs import COLLAPSE, FAIRSEQ_STYLES, GROWTH, Imported, fairseq
from support import GSANALYZE, query, run

HEALTHY = [4, 0, GROWTH, 1, 0]
ABORT = (
    '    "Minimum loss scale reached ({}). Your loss is probably exploding. "\n'
    "FloatingPointError: Minimum loss scale reached (0.0001). Your loss is probably exploding.\n"
)


@pytest.mark.parametrize("style", FAIRSEQ_STYLES)
def test_every_style_gives_the_same_rows(tmp_path, style):
    log = Imported(tmp_path, fairseq([2, GROWTH, 1], style=style))
    rows = query(log.trace, "SELECT step, scale, skipped, loss, norm_post_unscale, learning_rate FROM steps")
    measures, none = (7.647, 1.333, 0.0005), (None, None, None)
    assert [tuple(row.values()) for row in rows] == [
        (0, 128, 1, *none),
        (1, 64, 1, *none),
        (601, 32, 0, *measures),
        (1201, 64, 0, *measures),
        (1202, 64, 1, *none),
        (1802, 32, 0, *measures),
    ]
    assert log.verdict.startswith("OK: 1,800 of 1,803 updates applied; 2 start-up overflows; 1 routine overflow")
    assert "without placing them" in log.coverage


def test_a_rounded_scale_is_restored(tmp_path):
    log = Imported(tmp_path, fairseq([11, GROWTH, 10]))
    scales = [row["scale"] for row in query(log.trace, "SELECT scale FROM steps WHERE NOT skipped")]
    assert scales == [2**-4, 2**-3, 2**-13]


@pytest.mark.parametrize(
    "epochs",
    [
        [3, GROWTH, GROWTH, 1, 1, 0, 1, 1, 1, 1, 0, 0, 0],
        [3, 1, 1, 1, 1, 1, 1, 0, 0],
        [12, 0, 0, 0],
        [4, *[GROWTH, 1] * 200],
        [4, 0, 7, 0, GROWTH, GROWTH],
    ],
    ids=["slides and settles", "long search", "low from the start", "saw-tooth", "one bad epoch"],
)
def test_a_scale_that_settles_raises_nothing(tmp_path, epochs):
    assert not Imported(tmp_path, fairseq(epochs)).findings


def test_a_scale_left_below_one_is_not_called_ok(tmp_path):
    verdict = Imported(tmp_path, fairseq([4, 0, 6, 0])).verdict
    assert verdict.startswith("UNCHECKED: ")
    assert verdict.endswith("0.125; in fp16; no findings, but the log does not show that the scale recovered.")


@pytest.mark.parametrize(
    ("epochs", "tail", "finding"),
    [
        ([], 20, "death-spiral"),
        ([5, 0, 0], 15, "death-spiral"),
        ([20], 0, "scale-ratchet"),
        ([15, 0, 0], 5, "scale-ratchet"),
        ([5, 0, 14, 0], 1, "scale-ratchet"),
        ([5, *[1] * 15], 0, "scale-ratchet"),
        ([5, 0, 15, *[GROWTH] * 15, 0], 0, "scale-ratchet"),
    ],
)
def test_a_collapse_is_found(tmp_path, epochs, tail, finding):
    log = Imported(tmp_path, fairseq(epochs, tail))
    assert (list(log.findings), log.summary["skipped"]) == ([finding], 20)
    words = run(GSANALYZE, "report", log.trace).stdout
    assert "0.00012" in words
    assert not any(claim in words for claim in ("PyTorch", "GradScaler", "updates in a row", "nan", "OK"))


@pytest.mark.parametrize("length", [1, 3, 600])
def test_a_collapse_is_found_however_its_skips_are_spread(tmp_path, length):
    chance = random.Random(length)
    for _ in range(15):
        stretches = [0] * chance.randint(1, 12)
        for _ in range(15):
            stretches[chance.randrange(len(stretches))] += 1
        log = Imported(tmp_path, fairseq([5, *stretches[:-1]], stretches[-1], length=length))
        assert log.findings.keys() & COLLAPSE, stretches
        assert log.summary["skipped"] == 20


def test_the_abort_is_a_spiral_and_no_further_skip(tmp_path):
    log = Imported(tmp_path, fairseq([0, 0], scale=2**-13, count=9000, style="simple") + ABORT)
    assert "minimum scale and stopped the run" in log.findings["death-spiral"]["message"]
    assert log.counts == (1200, 0)
    assert not Imported(tmp_path, fairseq(HEALTHY) + ABORT.splitlines()[0]).findings


def test_a_floor_is_not_taken_for_growth_or_for_ranks(tmp_path):
    log = Imported(tmp_path, fairseq([7, 0]) + fairseq([], 1, scale=2.0) * 40)
    assert (list(log.findings), log.summary["skipped"]) == (["death-spiral"], 47)


@pytest.mark.parametrize("marker", ["", "| no existing checkpoint found last.pt\n"])
def test_each_training_in_a_file_has_its_own_opening(tmp_path, marker):
    log = Imported(tmp_path, (marker + fairseq([8, 0, 0], tail=1)) * 6)
    assert (log.counts, log.findings) == ((6 * 1800, 6 * 9), {})
    assert "with step 1." in log.coverage


def test_a_collapse_is_not_hidden_by_the_training_after_it(tmp_path):
    log = Imported(tmp_path, fairseq([], 20) + fairseq(HEALTHY))
    assert (list(log.findings), log.counts) == (["death-spiral"], (3000, 25))


@pytest.mark.parametrize("marker", ["", "| loaded checkpoint last.pt (epoch 80 @ 48000 updates)\n"])
def test_a_resumed_log_counts_only_what_it_shows(tmp_path, marker):
    log = Imported(tmp_path, marker + fairseq([1, 0], count=48000))
    assert log.counts == (1200, 1)
    assert query(log.trace, "SELECT min(step) AS first FROM steps") == [{"first": 48000}]
    assert "begins after 48,000 updates" in log.coverage


def each_line(change):
    return lambda text: "".join(change(line) for line in text.splitlines()).encode("latin-1")


@pytest.mark.parametrize(
    "spoil",
    [
        each_line(lambda line: f"2024-01-01T10:00:00.123Z [rank0]: {line}\r\n"),
        each_line(lambda line: "\x1b[1;32m" + line.replace("loss_scale ", "loss_scale \x1b[33m") + "\x1b[0m\n"),
        each_line(lambda line: f"\r 10%|#   | 5/50 [00:01<00:09]\r 12%|#   | 6/50{line}\n"),
        each_line(lambda line: f"{line}\n\0\0\xff\xfe\x80 junk\n"),
        each_line(lambda line: f"{line}\n" * 4),
        lambda text: text.replace(" ", "\u00a0").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: ("x" * 3_000_000 + "\n" + text).encode(),
        lambda text: "".join(f"{rank}: {line}\n" for rank in (1, 0) for line in text.splitlines()).encode(),
    ],
    ids=["prefix", "colours", "bar", "junk", "ranks", "web page", "utf-16", "long line", "ranks in blocks"],
)
def test_noise_changes_nothing(tmp_path, spoil):
    clean = Imported(tmp_path, fairseq(HEALTHY))
    assert Imported(tmp_path, spoil(fairseq(HEALTHY))).verdict == clean.verdict


def test_a_log_may_stop_anywhere(tmp_path):
    start, whole = fairseq([0], scale=2048.0), fairseq([0, 1], scale=2048.0)
    for end in range(len(start) + 45, len(whole) - 70, 3):
        log = Imported(tmp_path, whole[:end])
        assert log.summary["last_scale"] in (2048, 1024), whole[:end]
        assert log.summary["applied"] in (600, 1200)


def test_a_saw_tooth_at_one_level_is_not_taken_for_ranks(tmp_path):
    text = "".join(
        fairseq([], 1, scale=32.0) * skips + fairseq([0], scale=16.0, count=600 * epoch)
        for epoch, skips in enumerate([2, 1, 2])
    )
    assert Imported(tmp_path, text).counts == (1800, 5)


def test_the_amp_optimizers_overflows(tmp_path):
    text = fairseq(HEALTHY).replace("WARNING:", "AMP:").replace("setting loss scale to:", "setting scale to to")
    assert Imported(tmp_path, text).verdict == Imported(tmp_path, fairseq(HEALTHY)).verdict


def test_a_run_that_the_trainer_stopped_on_a_nan_is_not_ok(tmp_path):
    log = Imported(tmp_path, fairseq([0, 0]) + "FloatingPointError: gradients are Nan/Inf\n")
    assert "stopped being finite" in log.findings["death-spiral"]["message"]
