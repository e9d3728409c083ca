"""The labelled scripts of tests/cases, moved to the simulated GPU."""

import functools

import pytest

from forked import Batches
from sim.simulator import SimBatch, needs_simulator, on_cuda, substance
from support import RUNS_ALL
from test_cases import CASES, can_run, sources_in

# The scripts in frameworks/ work around a CPU. Those in sim/cases take their place.
FOLDERS = [folder.name for folder in sorted(CASES.iterdir()) if folder.is_dir() and folder.name != "frameworks"]

# `make test-all` has the torch backend on every folder, and the fixed versions of the reported faults.
USUAL_ON_TORCH = "distributed", "guest", "numerics"

pytestmark = needs_simulator


def chosen_in(folder):
    return {name: source for name, source in sources_in(folder).items() if RUNS_ALL or not name.endswith("_fixed")}


@pytest.fixture(scope="module")
def batch_of(tmp_path_factory):
    @functools.cache
    def get(folder, backend):
        place, sources = tmp_path_factory.mktemp(folder), chosen_in(folder)
        if backend == "cpu":
            return Batches(
                place, {name: sources[name] for name in on_cuda(sources) if can_run(sources[name])}, compare=False
            )
        return Batches(place, on_cuda(sources), ["--backend", backend], compare=backend == "cuda", kind=SimBatch)

    return get


def each_case():
    for folder in FOLDERS:
        for backend in ["cuda", "torch"] if RUNS_ALL or folder in USUAL_ON_TORCH else ["cuda"]:
            for name in on_cuda(chosen_in(folder)):
                group = pytest.mark.xdist_group(f"sim {folder}")
                yield pytest.param(backend, folder, name, marks=group, id=f"{backend}-{folder}/{name}")


@pytest.mark.parametrize(("backend", "folder", "name"), list(each_case()))
def test_case(batch_of, backend, folder, name):
    batch = batch_of(folder, backend)
    report = batch.check(name)
    assert report["summary"]["backend"] == backend
    assert batch.output(name) == batch_of(folder, "cuda").output(name, "plain")
    assert substance(report) == substance(batch_of(folder, "cpu").report(name))


def test_a_case_with_the_kernels_own_source(tmp_path):
    name = "clip_norm_then_unscale"
    batch = SimBatch(tmp_path, on_cuda({name: sources_in("order")[name]}), ["--backend", "cuda"], False, fast=False)
    report = batch.check(name)
    assert report["summary"]["backend"] == "cuda"
    assert report["coverage"] == []
