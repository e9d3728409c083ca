"""The labelled scripts of tests/cases, moved to the simulated GPU."""

import functools

import pytest

from forked import Batches
from sim.simulator import SimBatch, needs_simulator, on_cuda, substance
from test_cases import CASES, can_run, sources_in

# The scripts in frameworks/ work around a CPU. Those in sim/cases take their place.
FOLDERS = [folder.name for folder in sorted(CASES.iterdir()) if folder.is_dir() and folder.name != "frameworks"]

pytestmark = needs_simulator


@pytest.fixture(scope="module")
def batch_of(tmp_path_factory):
    @functools.cache
    def get(folder, backend):
        place, sources = tmp_path_factory.mktemp(folder), sources_in(folder)
        if backend == "cpu":
            return Batches(
                place, {name: sources[name] for name in on_cuda(sources) if can_run(sources[name])}, compare=False
            )
        return Batches(place, on_cuda(sources), ["--backend", backend], compare=backend == "cuda", kind=SimBatch)

    return get


def each_case():
    for folder in FOLDERS:
        for name in on_cuda(sources_in(folder)):
            yield pytest.param(folder, name, marks=pytest.mark.xdist_group(f"sim {folder}"), id=f"{folder}/{name}")


@pytest.mark.parametrize(("folder", "name"), list(each_case()))
@pytest.mark.parametrize("backend", ["cuda", "torch"])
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
