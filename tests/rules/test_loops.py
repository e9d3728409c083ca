"""Each loop in loops/ gets the finding that it is labelled with, at its line, and a correct one gets none."""

import importlib.util
import json

import jsonschema
import pytest

from forked import Batch
from loop_scripts import read_scripts
from support import ROOT

REPORT_SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas" / "report.schema.json").read_text()))
GROUPS = {
    "cpu": ["correct_edits", "correct_methods", "order", "accumulation", "setup"],
    "torch": ["correct_edits", "setup"],  # delivers its results a step late, as a GPU does
}
TRAINERS = ["lightning", "accelerate", "transformers"]


def each_script_of(group, backend):
    one_worker = pytest.mark.xdist_group(f"{group} {backend}")
    return [
        pytest.param((group, backend), name, marks=one_worker, id=f"{backend}-{group}-{name}")
        for name in read_scripts(group)
    ]


@pytest.fixture(scope="module")
def batch_of(tmp_path_factory):
    batches = {}

    def get(group, backend):
        if (group, backend) not in batches:
            batches[group, backend] = Batch(
                tmp_path_factory.mktemp(group),
                read_scripts(group),
                ["--backend", backend],
                compare=(group, backend) == ("correct_edits", "cpu"),
                imports=["lightning", "transformers.trainer"] if group == "trainers" else [],
            )
        return batches[group, backend]

    return get


@pytest.mark.parametrize(
    ("batch", "name"),
    [each for backend, groups in GROUPS.items() for group in groups for each in each_script_of(group, backend)],
)
def test_loop(batch_of, batch, name):
    REPORT_SCHEMA.validate(batch_of(*batch).check(name))


@pytest.mark.skipif(not all(map(importlib.util.find_spec, TRAINERS)), reason="a trainer library is not installed")
@pytest.mark.parametrize(("batch", "name"), each_script_of("trainers", "cpu"))
def test_trainer_library(batch_of, batch, name):
    batch_of(*batch).check(name)
