"""Traces each labelled script in cases/ and compares the report with its labels; cases/README.md explains them."""

import importlib.util
import json

import pytest

from forked import Batches
from labels import label
from libraries.setups import ARE_INSTALLED, environment
from support import ROOT

CASES = ROOT / "tests" / "cases"
# The torch backend delivers its results a step late, as a GPU does.
BACKENDS = dict.fromkeys(["order", "numerics", "distributed", "guest", "facts", "reports"], ("cpu", "torch"))
BESIDE_PYTHON = {"deepspeed", "megatron-core", "fastai", "torchao"}  # each script imports them in its own way
OWN_SUM = 5e-3  # a library may sum its norm in 16 bits


def sources_in(folder):
    return {case.stem: case.read_text() for case in sorted((CASES / folder).glob("*.py"))}


def needs(source):
    return [name for names in label(source, "needs") for name in names]


def can_run(source):
    return all(ARE_INSTALLED if name in BESIDE_PYTHON else importlib.util.find_spec(name) for name in needs(source))


def each_case_in(folder):
    for backend in BACKENDS.get(folder, ["cpu"]):
        for name, source in sources_in(folder).items():
            marks = [pytest.mark.xdist_group(f"cases {folder}")]
            marks.append(pytest.mark.skipif(not can_run(source), reason=f"it needs {' and '.join(needs(source))}"))
            yield pytest.param(folder, backend, name, marks=marks, id=f"{backend}-{folder}/{name}")


@pytest.fixture(scope="module")
def batch_of(tmp_path_factory):
    batches = {}

    def get(folder, backend):
        if (folder, backend) not in batches:
            sources = {name: source for name, source in sources_in(folder).items() if can_run(source)}
            imports = {name for source in sources.values() for name in needs(source)}
            imports |= {"transformers.trainer"} if "transformers" in imports else set()
            place = tmp_path_factory.mktemp(folder)
            env = environment() if imports & BESIDE_PYTHON else None
            options, shared = ["--backend", backend], sorted(imports - BESIDE_PYTHON)
            batches[folder, backend] = Batches(place, sources, options, backend == "cpu", shared, env=env)
        return batches[folder, backend]

    return get


@pytest.mark.parametrize(
    ("folder", "backend", "name"),
    [each for folder in sorted(CASES.iterdir()) if folder.is_dir() for each in each_case_in(folder.name)],
)
def test_case(batch_of, folder, backend, name):
    batch = batch_of(folder, backend)
    assert batch.check(name)["summary"]["backend"] == backend
    assert batch.output(name) == batch_of(folder, "cpu").output(name, "plain")
    if (truth := batch.scripts[name].with_suffix(".py.truth")).exists():
        for row, true in zip(batch.steps(name), map(json.loads, truth.read_text().splitlines()), strict=True):
            assert (row["scale"], row["skipped"]) == (pytest.approx(true["scale"]), true["skipped"])
            assert row["norm_post_unscale"] == (true["norm"] and pytest.approx(true["norm"], rel=OWN_SUM))
