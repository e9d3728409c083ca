"""gsanalyze diff, on real runs before and after a change."""

import json

import pytest

from forked import Batch
from logs import Imported, fairseq
from support import GSANALYZE, edit_trace, run
from synthetic import noisy_peaks, scaled_steps, write_run

SETUP = """
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
for step in range(30):
    x = torch.randn(16, 8)
    labels = x[:, :3].argmax(1)
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.cross_entropy(model(x), labels)
    scaler.scale(loss).backward()
"""
UNSCALE = "    scaler.unscale_(optimizer)\n"
CLIP = "    nn.utils.clip_grad_norm_(model.parameters(), 1.0)\n"
EVEN_CLIP, ODD_CLIP = (f"    if step % 2 == {rest}: {CLIP.lstrip()}" for rest in (0, 1))
STEP = "    scaler.step(optimizer)\n    scaler.update()\n"
FIXED = SETUP + UNSCALE + CLIP + STEP
LABELS = "    labels = x[:, :3].argmax(1)\n"

SOURCES = {
    "faulty": SETUP + CLIP + UNSCALE + STEP,
    "moved": "# A comment.\n\n" + SETUP + CLIP + UNSCALE + STEP,
    "edited": SETUP + CLIP.replace("1.0", "2.0") + UNSCALE + STEP,
    "two_faults": SETUP + EVEN_CLIP + ODD_CLIP + UNSCALE + STEP,
    "first_mended": SETUP + ODD_CLIP + UNSCALE + EVEN_CLIP + STEP,
    "fixed": FIXED,
    "fixed_again": FIXED,
    "shorter": FIXED.replace("range(30)", "range(20)"),
    "bad_batch": FIXED.replace(LABELS, LABELS + "    x[0, 0] = torch.nan if step == 17 else x[0, 0]\n"),
    "slower": FIXED.replace(LABELS, LABELS + "    optimizer.param_groups[0]['lr'] = 0.05 if step < 9 else 0.01\n"),
    "crashed": FIXED.replace(LABELS, LABELS + "    assert step < 3, 'out of data'\n"),
}


pytestmark = pytest.mark.xdist_group("diff")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("diff"), SOURCES, compare=False)


def diff(*arguments):
    """The JSON and the text."""
    results = [run(GSANALYZE, "diff", *arguments, "--format", kind) for kind in ("json", "text")]
    assert [result.returncode for result in results] == [0, 0], results[0].stderr
    return json.loads(results[0].stdout), results[1].stdout


def compare(batch, before, after):
    return diff(batch.trace, batch.trace, "--runs", f"{batch.run_number(before)},{batch.run_number(after)}")


def fates(result):
    return [[finding["id"] for finding in result[fate]] for fate in ("gone", "new", "remaining")]


def first_steps(result):
    return {each["in"]: each["step"] for each in result["first_differences"]}


def simulated(path, count=40, ranks=1):
    return write_run(path, lambda: scaled_steps(count, noisy_peaks(0), scale=1024.0), ranks=ranks)


def test_a_fix(batch):
    result, text = compare(batch, "faulty", "fixed")
    assert fates(result) == [["clip-before-unscale"], [], []]
    assert (result["identical"], result["parts_at_step"]) == (False, 0)
    assert first_steps(result).items() >= {"calls": 0, "norm_applied": 0, "loss": 1}.items()
    assert result["before"]["median_norm_applied"] == pytest.approx(1 / 1024, rel=1e-4)
    assert result["after"]["median_norm_applied"] > 0.1
    assert "Gone         error clip-before-unscale at faulty.py:17, on 30 steps" in text
    assert "The runs part at step 1, in the order of calls" in text
    assert "clip, unscale, step -> zero_grad, scale, backward, unscale, clip, step" in text


def test_a_regression(batch):
    assert fates(compare(batch, "fixed", "faulty")[0]) == [[], ["clip-before-unscale"], []]


def test_a_finding_whose_line_moved_is_still_there(batch):
    result, text = compare(batch, "faulty", "moved")
    (finding,) = result["remaining"]
    assert (finding["before"]["line"], finding["line"], result["identical"]) == (17, 19, True)
    assert "at moved.py:19, on 30 steps (was at faulty.py:17 on 30)" in text


def test_a_finding_whose_line_was_edited_in_vain_is_still_there(batch):
    assert fates(compare(batch, "faulty", "edited")[0]) == [[], [], ["clip-before-unscale"]]


def test_of_two_faults_of_a_kind_the_mended_one_is_gone(batch):
    result, _ = compare(batch, "two_faults", "first_mended")
    assert [finding["line"] for finding in result["gone"]] == [17]
    assert [(finding["before"]["line"], finding["line"]) for finding in result["remaining"]] == [(18, 17)]


def test_identical_runs(batch):
    result, text = compare(batch, "fixed", "fixed_again")
    assert (result["identical"], result["parts_at_step"], result["first_differences"]) == (True, None, [])
    assert "The runs are identical" in text


def test_runs_that_part_later(batch):
    result, text = compare(batch, "fixed", "bad_batch")
    assert first_steps(result).items() >= {"loss": 17, "skipped": 17, "scale": 18}.items()
    assert fates(result) == [[], ["nonfinite-input"], []]
    assert (result["before"]["skipped"], result["after"]["skipped"], result["after"]["last_scale"]) == (0, 1, 512)
    assert "applied -> skipped" in text

    result, text = compare(batch, "fixed", "slower")
    assert "The runs part at step 10, in the learning rate" in text
    assert first_steps(result)["loss"] == 10


def test_a_run_that_ends_early(batch):
    result, text = compare(batch, "fixed", "shorter")
    assert first_steps(result) == {"length": 20}
    assert "the second run has ended" in text
    assert "out of data" in compare(batch, "faulty", "crashed")[1]


def test_a_difference_on_one_rank(tmp_path):
    before, after = simulated(tmp_path / "a.sqlite", ranks=2), simulated(tmp_path / "b.sqlite", ranks=2)
    edit_trace(after, "UPDATE records SET loss = 9 WHERE process = 2 AND step = 12")
    result, text = diff(before, after)
    assert [(each["in"], each["step"], each["rank"]) for each in result["first_differences"]] == [("loss", 12, 1)]
    assert "-> 9 on rank 1" in text


def test_what_one_trace_did_not_record_is_no_difference(tmp_path):
    before, after = simulated(tmp_path / "a.sqlite"), simulated(tmp_path / "b.sqlite")
    edit_trace(after, "UPDATE records SET loss = NULL, norm_applied = NULL, pattern = NULL, microbatches = NULL")
    assert diff(before, after)[0]["identical"]


def test_a_missing_update_does_not_shift_the_rest(tmp_path):
    before, after = simulated(tmp_path / "a.sqlite"), simulated(tmp_path / "b.sqlite")
    edit_trace(after, "DELETE FROM records WHERE step = 7; UPDATE records SET loss = 9 WHERE step = 30")
    assert first_steps(diff(before, after)[0]) == {"loss": 30}


def test_a_sequentials_child_is_named_as_in_a_report(tmp_path):
    after = write_run(tmp_path / "b.sqlite", lambda: scaled_steps(40, noisy_peaks(0), {7: "forward"}.get, scale=1024.0))
    edit_trace(after, "UPDATE modules SET name = '2'")
    _, text = diff(simulated(tmp_path / "a.sqlite"), after)
    assert "nonfinite-forward in layer 2, on 1 step" in text


def test_one_trace_gives_its_last_two_runs(tmp_path):
    trace = simulated(tmp_path / "trace.sqlite", 10)
    assert "no two runs" in run(GSANALYZE, "diff", trace).stderr
    simulated(trace, 20)
    simulated(trace, 30)
    result, _ = diff(trace)
    assert (result["before"]["steps"], result["after"]["steps"]) == (20, 30)


def test_users_text_stays_text(batch, tmp_path):
    trace = tmp_path / "\x1b[2J.sqlite"
    trace.write_bytes(batch.trace.read_bytes())
    edit_trace(trace, "UPDATE sites SET file = char(27) || ']0;%n'; UPDATE processes SET script = char(7)")
    _, text = diff(trace, "--runs", "1,6")
    assert all(line.isprintable() for line in text.split("\n"))
    assert "\\x1b]0;%n:17" in text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "needs two traces"),
        (["a.sqlite", "missing.sqlite"], "missing.sqlite"),
        (["a.sqlite", "empty.sqlite"], "empty.sqlite: no training was seen"),
        (["a.sqlite", "--runs", "1"], "two run numbers"),
        (["a.sqlite", "--runs", "1,5"], "no run 5"),
        (["a.sqlite", "a.sqlite", "--format", "jsn"], "json"),
    ],
)
def test_unusable_input(tmp_path, arguments, complaint):
    simulated(tmp_path / "a.sqlite")
    simulated(tmp_path / "empty.sqlite", 0)
    result = run(GSANALYZE, "diff", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr


def test_two_logs_part_at_the_first_skip_that_only_one_has(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    result, _ = diff(
        Imported(tmp_path / "a", fairseq([5, 0], 1)).trace, Imported(tmp_path / "b", fairseq([3, 0])).trace
    )
    assert first_steps(result)["skipped"] == result["parts_at_step"] == 3
    assert result["before"]["last_loss"] == 7.647
