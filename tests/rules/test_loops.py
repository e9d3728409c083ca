"""Each script beside a rule gets the findings that it is labelled with, and each rule's report.txt is what is printed.

README.md explains the folders and the labels.
"""

import importlib.util
import json
import os
import re
from typing import NamedTuple

import jsonschema
import pytest

from forked import Batch
from labels import label
from support import GSANALYZE, ROOT, run

RULES = ROOT / "tests" / "rules"
REPORT_SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas" / "report.schema.json").read_text()))
TRAINER_IMPORTS = ["lightning", "transformers.trainer"]
# The places of numbers that depend on a CPU's fp16 arithmetic. Every other number is compared.
MEASURED = re.compile(
    r"""(?<=^\ {11})(true|seen\ by\ the\ clip|optimizer\ got|max\|out\|)\ .*
    | median\ (gradient\ )?(norm\ )?(of|is)\ \S+(\ in\ place\ of\ \S+)?
    | (?<=Damage\ \ \ )(In\ \d+\ steps|The\ term\ has|At\ step\ \d+\ the\ gradient|rsqrt\ at|It\ ticks).*(\n\ {11}.*)*
    | on\ inputs\ of\ up\ to\ \S+
    | (?<=^\ \ Loss\ {5}).* | (?<=^\ \ First\ {4})By\ step.*(\n\ {11}.*)* | Such\ a\ step[^.]*
    | input\ max\ \S+ | \d+%\ of\ fp16 | at\ about\ step\ \d+ | sampled\ updates\ from\ step\ \d+
    | \d+\ applied,.*(?=\n\nWARNING\ excess-skips) | (?<=excess-skips:).*""",
    re.MULTILINE | re.VERBOSE,
)
NUMBER = re.compile(r" +\d+([.,]\d+)*(e[-+]\d+)?|^\d+")


class Setup(NamedTuple):
    """Scripts with the same setup are one batch."""

    backend: str
    compare: bool
    needs: tuple
    options: tuple


def words(script, key):
    return [word for line in label(script.read_text(), key) for word in line]


def setups(script):
    return [
        Setup(
            backend,
            backend == "cpu" and bool(words(script, "compare")),
            tuple(words(script, "needs")),
            tuple(words(script, "options")),
        )
        for backend in words(script, "backends") or ["cpu"]
    ]


def script_of(report):
    ((name,),) = label(report.read_text(), "script")
    return (report.parent / name).resolve()


LOOPS = sorted(RULES.glob("*/*.py"))
REPORTS = sorted(RULES.glob("*/report.txt"))
SCRIPTS = sorted({*LOOPS, *map(script_of, REPORTS)})


def in_batch(setup, path, name):
    installed = all(map(importlib.util.find_spec, setup.needs))
    marks = [
        pytest.mark.xdist_group(f"rules {setup.backend} {setup.compare} {len(setup.needs)} {len(setup.options)}"),
        pytest.mark.skipif(not installed, reason="a trainer library is not installed"),
    ]
    return pytest.param(setup, path, marks=marks, id=name)


@pytest.fixture(scope="module")
def batch_of(tmp_path_factory):
    batches = {}

    def get(setup):
        if setup not in batches:
            batches[setup] = Batch(
                tmp_path_factory.mktemp("rules"),
                {script.stem: script.read_text() for script in SCRIPTS if setup in setups(script)},
                ["--backend", setup.backend, *setup.options],
                setup.compare,
                TRAINER_IMPORTS if setup.needs else [],
            )
        return batches[setup]

    return get


@pytest.mark.parametrize(
    ("setup", "script"),
    [in_batch(setup, s, f"{setup.backend}-{s.parent.name}/{s.stem}") for s in LOOPS for setup in setups(s)],
)
def test_loop(batch_of, setup, script):
    REPORT_SCHEMA.validate(batch_of(setup).check(script.stem))


def without_measurements(text):
    return MEASURED.sub(lambda place: NUMBER.sub(lambda number: " #" if number[0][0] == " " else "#", place[0]), text)


@pytest.mark.parametrize(
    ("setup", "expected"), [in_batch(setups(script_of(report))[0], report, report.parent.name) for report in REPORTS]
)
def test_whole_report(batch_of, setup, expected):
    batch, heading = batch_of(setup), expected.read_text().partition("\n")[0]
    number, folder = batch.run_number(script_of(expected).stem), batch.trace.parent
    text = run(GSANALYZE, "report", "--run", number, batch.trace.name, cwd=folder).stdout
    assert re.search(rf"^(ERROR|WARNING|NOTE) {expected.parent.name.replace('_', '-')}:", text, re.MULTILINE), text
    printed = f"{heading}\n{without_measurements(text)}"
    if os.environ.get("UPDATE_REPORTS") == "1":
        expected.write_text(printed)
    assert printed == expected.read_text()


def test_every_rule_has_a_folder_with_a_report():
    rules = re.findall(r"^  (\S+) +(?:error|warning|note) ", run(GSANALYZE, "explain").stdout, re.MULTILINE)
    folders = sorted(rule.replace("-", "_") for rule in rules)
    assert [report.parent.name for report in REPORTS] == folders
    assert {script.parent.name for script in LOOPS} <= set(folders)


def test_no_two_scripts_share_a_name():
    """A batch knows its scripts by name, so one would hide the other."""
    assert len({script.stem for script in SCRIPTS}) == len(SCRIPTS)
