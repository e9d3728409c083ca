"""Each finding's advice cures it, and the run then learns.

A script here is faulty as it stands, and follows the advice once CURED is true. Its `# advice:` label has the words of
the fix that it follows, with @here for the line that ends in `# @here`. A fix's code is pasted in at `# @paste`.
"""

import re
import textwrap
from pathlib import Path
from statistics import median

import pytest

from forked import Batches
from labels import label
from support import GSANALYZE, run
from test_cases import can_run

SOURCES = {
    path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("*.py")) if "test_" not in path.name
}
TRAINER_IMPORTS = ["lightning", "transformers.trainer"]


def finding_in(batch, name):
    ((wanted,),) = label(SOURCES[name], "expect")
    findings = batch.report(name)["findings"]
    assert wanted in [finding["id"] for finding in findings], batch.output(name)
    return next(finding for finding in findings if finding["id"] == wanted)


def cured(source, fix):
    code = textwrap.dedent(fix.partition("\n")[2])
    return source.replace("CURED = False", "CURED = True").replace("# @paste", code)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    made = {}

    def get(needs_trainers):
        if needs_trainers not in made:
            faulty = {
                name: source for name, source in SOURCES.items() if bool(label(source, "needs")) == needs_trainers
            }
            how = {"compare": False, "imports": TRAINER_IMPORTS * needs_trainers}
            before = Batches(tmp_path_factory.mktemp("faulty"), faulty, **how)
            fixes = {name: finding_in(before, name)["fix"] for name in faulty if "# @paste" in faulty[name]}
            mended = {name: cured(source, fixes.get(name, "")) for name, source in faulty.items()}
            made[needs_trainers] = before, Batches(tmp_path_factory.mktemp("cured"), mended, **how)
        return made[needs_trainers]

    return get


def each_script():
    for name, source in SOURCES.items():
        group = pytest.mark.xdist_group(f"advice {bool(label(source, 'needs'))}")
        yield pytest.param(name, marks=[group, pytest.mark.skipif(not can_run(source), reason="it needs a trainer")])


@pytest.mark.parametrize("name", list(each_script()))
def test_the_advice_cures(runs, name):
    source = SOURCES[name]
    before, after = runs(bool(label(source, "needs")))
    here = next((number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# @here")), None)
    (words,) = label(source, "advice")
    assert " ".join(words).replace("@here", str(here)) in finding_in(before, name)["fix"]

    report, steps = after.report(name), after.steps(name)
    assert (report["findings"], report["summary"]["verdict"]) == ([], "ok"), after.output(name)
    losses = [step["loss"] for step in steps if not step["skipped"]]
    assert len(losses) >= 0.8 * len(steps)
    assert median(losses[-5:]) < 0.7 * median(losses[:5])


def test_every_finding_has_a_cure():
    ids = re.findall(r"^  (\S+) +(?:error|warning|note) ", run(GSANALYZE, "explain").stdout, re.MULTILINE)
    assert {words[0] for source in SOURCES.values() for words in label(source, "expect")} == set(ids)
