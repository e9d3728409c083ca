"""How a traced script starts, fails and is interrupted. tests/guest compares what it computes."""

import os
import sys

import pytest

from forked import Batch
from pytorch.loops import script
from support import query, record, record_script, report, run, write_script

ALARMS = """
    import signal
    rings = []
    def ring(number, frame):
        rings.append(number)
        raise TimeoutError
    signal.signal(signal.SIGALRM, ring)
    model = make_model()
    train(model, 1)
    for attempt in range(30):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002 + attempt * 1e-4, 2)
            train(model, 10**9)
        except TimeoutError:
            signal.setitimer(signal.ITIMER_REAL, 0)
            torch.set_grad_enabled(True)  # torch's own no_grad() can be cut short
            for _ in range(torch.autocast_increment_nesting()):  # and so can its autocast
                torch.autocast_decrement_nesting()
            torch.set_autocast_enabled("cpu", False)
            torch.clear_autocast_cache()
    assert len(rings) <= 33  # Python itself loses one that lands in a finalizer
"""


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_an_alarm_interrupts_as_it_would(backend, tmp_path):
    batch = Batch(tmp_path, {"alarms": script(ALARMS)}, ["--backend", backend])
    assert batch.check("alarms")["summary"]["applied"] > 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 keeps the wrapper's frame")
def test_a_traceback_is_the_same(tmp_path):
    path = write_script(tmp_path, script("train(make_model(), 2)\nmodel = make_model().half()\ntrain(model)"))
    plain, traced = run(sys.executable, path), record(tmp_path / "t.sqlite", sys.executable, path, options=["--quiet"])
    assert "Attempting to unscale FP16" in plain.stderr
    assert (traced.returncode, traced.stderr) == (plain.returncode, plain.stderr)
    assert any("ended with ValueError" in note for note in report(tmp_path / "t.sqlite")["coverage"])


BROKEN = {
    "_loss._describe_name": "Tracing backward passes stopped",
    "_models._register": "Probing layers stopped",
    "_models.list_state": "Scanning weights, buffers and optimizer state stopped",
}


def test_a_failing_part_turns_only_itself_off(tmp_path):
    breaks = "import sys\nif 'gstrace' in sys.modules:\n    sys.modules['gstrace'].{} = lambda *a, **k: 1 / 0\n"
    lazily = "model = make_model()\nmodel.register_parameter('unused', None)\ntrain(model)"
    batch = Batch(tmp_path, {part.replace(".", ""): script(breaks.format(part) + lazily) for part in BROKEN})
    for part, note in BROKEN.items():
        name = part.replace(".", "")
        assert batch.output(name) == batch.output(name, "plain")
        result = batch.report(name)
        assert [line for line in result["coverage"] if note in line and "ZeroDivisionError" in line]
        assert (result["findings"], result["summary"]["applied"]) == ([], 12)


def test_the_users_sitecustomize_still_runs(tmp_path):
    write_script(tmp_path, "GREETING = 'mine'", "sitecustomize.py")
    program = "import sitecustomize, sys; print(sitecustomize.GREETING, 'torch' in sys.modules)"
    result = record(tmp_path / "t.sqlite", sys.executable, "-c", program, env={"PYTHONPATH": os.fspath(tmp_path)})
    assert result.stdout == "mine False\n"


def test_level_steps_keeps_the_steps_and_says_what_is_missing(tmp_path):
    trace = record_script(tmp_path, script("train(make_model())"), options=["--level", "steps"])
    assert query(trace, "SELECT count(norm_applied) AS n FROM steps") == [{"n": 12}]
    assert {row["tensor"] for row in query(trace, "SELECT tensor FROM layers")} == {"weight.grad", "bias.grad"}
    assert any("--level steps" in note for note in report(trace)["coverage"])


# A profiler cannot raise into the backend, which is hidden from it. So its own functions do.
INTERRUPTED_READS = """
    import types
    from gstrace import _device

    def interruptible(function):
        def call(*arguments, **options):
            global calls_left
            calls_left -= 1
            if calls_left == 0:
                raise KeyboardInterrupt
            return function(*arguments, **options)
        return call

    for name, function in list(vars(_device).items()):
        if isinstance(function, types.FunctionType) and function.__module__ == _device.__name__:
            setattr(_device, name, interruptible(function))
    model, interrupts = make_model(), 0
    for calls_left in range(1, 200):
        try:
            train(model, 10)
        except KeyboardInterrupt:
            interrupts += 1
            torch.set_grad_enabled(True)
    assert interrupts == 199
    train(model, 3)
    print(torch.linalg.vector_norm(torch.cat([p.grad.flatten() for p in model.parameters()])).item())
"""


def test_the_torch_backend_survives_an_interrupt_anywhere(tmp_path):
    trace, path = tmp_path / "t.sqlite", write_script(tmp_path, script(INTERRUPTED_READS))
    true_norm = float(record(trace, sys.executable, path, options=["--backend", "torch"]).stdout.split()[-1])
    result = report(trace)
    assert (result["findings"], [note for note in result["coverage"] if "error in the tracer" in note]) == ([], [])
    assert true_norm > 0
    assert query(trace, "SELECT norm_applied FROM steps ORDER BY optimizer, step")[-1] == {
        "norm_applied": pytest.approx(true_norm, rel=1e-5)
    }
