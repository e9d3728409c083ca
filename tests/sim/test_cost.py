"""What tracing adds to a step on the simulated GPU. These are counts of calls and of bytes, and say nothing of time."""

import json
from statistics import mean

import pytest

from sim.simulator import SimBatch, flags_in, needs_simulator
from support import ROOT

# Room for the tracer's small tensors, and none for a copy of a large one.
MOST_PEAK_MEMORY = 1.03

pytestmark = [needs_simulator, pytest.mark.xdist_group("sim cost")]
both_backends = pytest.mark.parametrize("backend", ["cuda", "torch"])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    sources = {"loop": (ROOT / "tests" / "sim" / "cost_loop.py").read_text()}
    figures = {}
    for backend in ("cuda", "torch"):
        batch = SimBatch(tmp_path_factory.mktemp(backend), sources, ["--backend", backend], compare=backend == "cuda")
        assert flags_in(batch.stderr("loop")) == []
        summary = batch.report("loop")["summary"]
        assert (summary["backend"], summary["skipped"]) == (backend, 1)
        figures[backend] = json.loads(batch.output("loop"))
        if batch.compare:
            figures["plain"] = json.loads(batch.output("loop", "plain"))
    return figures


def added(runs, backend, phase, key):
    traced, plain = (mean(step.get(key, 0) for step in runs[run][phase]) for run in (backend, "plain"))
    return traced - plain


@pytest.mark.parametrize(("backend", "work"), [("cuda", "gs_launches"), ("torch", "torch_ops")])
def test_a_healthy_step_is_probed_without_a_wait(runs, backend, work):
    assert added(runs, backend, "healthy", work) >= 1
    assert added(runs, backend, "healthy", "syncs") == 0


def test_a_healthy_step_takes_few_launches_and_driver_calls(runs):
    assert added(runs, "cuda", "healthy", "gs_launches") <= 24
    assert added(runs, "cuda", "healthy", "driver_calls") <= 150


@both_backends
def test_a_routine_overflow_adds_at_most_one_wait_a_step(runs, backend):
    assert added(runs, backend, "after_overflow", "syncs") <= 1


# The torch backend has buffers of its own, which this small model does not dwarf.
def test_peak_memory_barely_grows(runs):
    assert runs["cuda"]["peak"] / runs["plain"]["peak"] <= MOST_PEAK_MEMORY
