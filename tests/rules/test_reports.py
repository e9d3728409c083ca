"""What a report says, in each format, and how it ends a CI job. test_loops.py compares whole text reports."""

import json
import re
from urllib.parse import quote

import pytest

from forked import Batch
from support import GSANALYZE, ROOT, run

pytestmark = pytest.mark.xdist_group("reports")

ERROR, WARNING, NOTE, CLEAN = (
    "clip_in_a_later_epoch",
    "inner_loop_not_averaged",
    "one_cycle_on_skips",
    "scheduler_guarded",
)
HOSTILE_NAME = "a b#<img src=x>[l](u){0}%41\x1b[2J"
HOSTILE_TEXT = "``` <script>alert(1)</script> @team www.example.com [l](u) {0} \x1b[31m %s%n"
HOSTILE = f"""
from torch.nn.utils import clip_grad_norm_
from rules.toy import Scaler, data, mse, params, sgd
opt = sgd()
scaler = Scaler()
for x, y in data:
    scaler.scale(mse(x, y)).backward()
    clip_grad_norm_(params, 1.0)  # {HOSTILE_TEXT}
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
raise ValueError({HOSTILE_TEXT!r})
"""
LEFTOVER, PARTIAL = "leftover_dropped_each_epoch", "clip_of_one_layer_while_scaled"
FOLDS = """
from torch.nn.utils import clip_grad_norm_
from rules.toy import Scaler, data, mse, net, torch
for fold in range(3):
    model, scaler = net(), Scaler()
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    for x, y in data:
        opt.zero_grad()
        scaler.scale(mse(x, y, model)).backward()
        if x is not data[0][0]:
            clip_grad_norm_(model.parameters(), 0.25)
        scaler.step(opt)
        scaler.update()
"""


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    scripts = {script.stem: script for script in ROOT.glob("tests/rules/*/*.py")}
    chosen = {name: scripts[name].read_text() for name in (ERROR, WARNING, NOTE, CLEAN, LEFTOVER, PARTIAL)}
    return Batch(tmp_path_factory.mktemp("reports"), {**chosen, HOSTILE_NAME: HOSTILE, "folds": FOLDS}, compare=False)


def report_on(batch, name, *options):
    return run(GSANALYZE, "report", "--run", batch.run_number(name), batch.trace, *options, cwd=batch.trace.parent)


def sarif_run(batch, name):
    log = json.loads(report_on(batch, name, "--format", "sarif").stdout)
    assert log["version"] == "2.1.0"
    (only,) = log["runs"]
    return only


def test_a_healthy_run_gets_one_line(batch):
    verdict = r"OK: \d+ of 12 updates applied; \d start-up overflows; scale is at \d+; in fp16\.\n"
    assert re.fullmatch(verdict, report_on(batch, CLEAN).stdout)


# 0.25 / 1024 is printed as 0.00024, which is 1.7% off.
@pytest.mark.parametrize(("name", "bound", "rounding"), [(ERROR, 0.5, 0.01), (PARTIAL, 0.25, 0.02)])
def test_the_norms_of_a_clip_agree_with_its_scale_and_bound(batch, name, bound, rounding):
    shape = rf"norm true (\S+) seen by the clip (\S+) you asked for {bound} optimizer got (\S+)"
    figures = re.search(shape, " ".join(report_on(batch, name).stdout.split()))
    true, seen, got = (float(figure.replace(",", "")) for figure in figures.groups())
    assert (seen, got) == pytest.approx((true * 1024, bound / 1024), rel=rounding)


def test_a_fault_in_every_fold_is_not_counted_against_the_updates_of_one(batch):
    assert (
        "ERROR clip-before-unscale: on 33 updates of several optimizers, from step 2\n"
        in report_on(batch, "folds").stdout
    )


def test_a_dropped_short_group_gets_advice_of_its_own(batch):
    words = " ".join(report_on(batch, LEFTOVER).stdout.split())
    assert "End each epoch at a multiple of 4" in words
    assert "Move line" not in words


@pytest.mark.parametrize(
    ("options", "failing"),
    [
        ([], [ERROR]),
        (["--fail-on", "warning"], [ERROR, WARNING]),
        (["--fail-on", "note", "--format", "sarif"], [ERROR, WARNING, NOTE]),
        (["--fail-on", "never"], []),
        (["--fail-on", "note", "--ignore", "clip-before-unscale,scheduler-on-skipped-step"], [WARNING]),
        (["--fail-on", "note", "--ignore", "clip-before-unscale", "--ignore", "accumulation-not-averaged"], [NOTE]),
    ],
)
def test_exit_status(batch, options, failing):
    for name in (ERROR, WARNING, NOTE, CLEAN):
        assert report_on(batch, name, *options).returncode == (name in failing)


def test_an_ignored_finding_is_left_out(batch):
    result = report_on(batch, ERROR, "--ignore", "clip-before-unscale", "--format", "json")
    assert json.loads(result.stdout)["findings"] == []


@pytest.mark.parametrize("option", ["--ignore", "--fail-on", "--format"])
def test_a_mistyped_option_is_no_pass(batch, option):
    result = report_on(batch, CLEAN, option, "clip-before-unscal")
    assert (result.returncode, result.stdout) == (2, "")
    assert "clip-before-unscal" in result.stderr
    assert result.stderr.count("\n") == 1


def test_markdown(batch):
    lines = report_on(batch, ERROR, "--format", "markdown").stdout.splitlines()
    assert lines[0].startswith("## ")
    assert "### error `clip-before-unscale`: on 12 of 48 updates, from step 37 to 48" in lines
    assert [line for line in lines if line.startswith("    ") and "clip_grad_norm_(params, 0.5)" in line]
    assert lines[-1].startswith("**Do** Call scaler.unscale\\_(optimizer) before line")


@pytest.mark.parametrize(("name", "level"), [(ERROR, "error"), (WARNING, "warning"), (NOTE, "note")])
def test_sarif_places_a_finding_relative_to_the_repository(batch, name, level):
    sarif, (finding,) = sarif_run(batch, name), batch.report(name)["findings"]
    (result,) = sarif["results"]
    assert (result["ruleId"], result["level"]) == (finding["id"], level)
    assert result["message"]["text"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": f"{name}.py", "uriBaseId": "SRCROOT"},
        "region": {"startLine": finding["line"]},
    }
    assert sarif["originalUriBaseIds"]["SRCROOT"]["uri"] == batch.trace.parent.as_uri() + "/"


def test_sarif_of_a_clean_run_has_no_result_and_every_rule_is_explained(batch):
    sarif = sarif_run(batch, CLEAN)
    assert sarif["results"] == []
    assert sarif["tool"]["driver"]["name"] == "gsanalyze"
    ids = [rule["id"] for rule in sarif["tool"]["driver"]["rules"]]
    assert re.findall(r"^  (\S+) +(?:error|warning|note) ", run(GSANALYZE, "explain").stdout, re.MULTILINE) == ids
    for finding in ids:
        explanation = run(GSANALYZE, "explain", finding).stdout
        assert re.findall(r"^  (What|Why|Do|Quiet on) +\w", explanation, re.MULTILINE) == [
            "What",
            "Why",
            "Do",
            "Quiet on",
        ]


def test_explain_suggests_a_finding():
    result = run(GSANALYZE, "explain", "clip-before-unscal")
    assert result.returncode == 2
    assert "clip-before-unscale" in result.stderr


@pytest.mark.parametrize("form", ["text", "markdown", "json", "sarif"])
def test_users_text_cannot_steer_a_terminal(batch, form):
    output = report_on(batch, HOSTILE_NAME, "--format", form).stdout
    assert "%s%n" in output
    assert "\x1b" not in output


def test_users_text_is_no_markup(batch):
    lines = report_on(batch, HOSTILE_NAME, "--format", "markdown").stdout.splitlines()
    prose = "\n".join(line for line in lines if not line.startswith("    "))
    assert "&lt;script&gt;" in prose
    assert not re.search(r"<|```|@team|www\\?\.example|(?<!\\)\[", prose)


def test_users_text_is_no_link_in_sarif(batch):
    sarif = sarif_run(batch, HOSTILE_NAME)
    (result,), (crash,) = sarif["results"], sarif["invocations"][0]["toolExecutionNotifications"]
    assert "\\[l\\](u) {{0}}" in crash["message"]["text"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == quote(f"{HOSTILE_NAME}.py")
    assert not re.search(r"(?<!\\)\[|(?<!\{)\{0", result["message"]["text"])
