"""The tracer adds next to nothing to a run's peak memory, or to the memory that it reads. Nothing here is timed."""

import pytest

MODELS = "logits", "activations", "checkpointed", "attention", "convolutions", "roots", "weights"
LARGE_ROWS, SMALL_ROWS = 1 << 18, 8  # of 256 bytes
STEPS, OPENING_STEPS = 24, 8  # the opening steps may scan the model's state, and so may those around an incident
SPOILED_STEP = 2
MUCH = 0.5  # of the table; the kernel may count the 2 MB around each row that is read


@pytest.mark.parametrize("model", MODELS)
def test_watching_after_a_routine_overflow_keeps_the_peak(twins, model):
    both = twins("footprints", "peak_with_overflows", model)
    assert both.traced["watched"]
    assert both.report["summary"]["skipped"] >= 2
    assert both.report["summary"]["applied"] >= 2
    both.check_same(but=["peak", "watched"])
    if both.plain["peak"] is None:
        pytest.skip("the heap is not counted under the sanitizers")
    assert both.plain["peak"] > 16 << 20
    both.check_peak()


@pytest.mark.parametrize("place", ["mapped", "in memory"])
def test_a_read_of_the_whole_table_shows(twins, place):
    both = twins("footprints", "table_reads", "all of an input", place, LARGE_ROWS, 3, None)
    assert min(both.plain["shares"]) > MUCH  # not all: the kernel may clear a page's mark before it is counted


@pytest.mark.parametrize("spoiled_step", [None, SPOILED_STEP], ids=["healthy", "watched"])
@pytest.mark.parametrize("place", ["mapped", "in memory"])
@pytest.mark.parametrize("role", ["input", "buffer", "embedding"])
def test_a_large_table_is_not_read_on_every_step(twins, role, place, spoiled_step):
    both = twins("footprints", "table_reads", role, place, LARGE_ROWS, STEPS, spoiled_step)
    both.check_same(but=["shares", "watched"])
    assert both.traced["watched"] == (spoiled_step is not None)
    assert max(both.plain["shares"]) < MUCH
    assert max(both.traced["shares"][OPENING_STEPS:]) < MUCH

    # A weight that was scanned once has been checked. What passes through layers is new on every step.
    if role != "embedding" or max(both.traced["shares"]) < 0.9:
        small = twins("footprints", "table_reads", role, place, SMALL_ROWS, STEPS, spoiled_step)
        assert set(both.report["coverage"]) - set(small.report["coverage"]), "coverage does not say what was not read"
