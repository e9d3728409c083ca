"""Whatever a script does with its model, it does the same under the tracer, and gets no false alarm."""

import os
import sys

import pytest

from forked import Batch
from pytorch.loops import script
from support import query, record, record_script, report, run, write_script

CARRIER = """
    class Carrier(nn.Module):
        def __init__(self, make):
            super().__init__()
            self.net, self.through, self.make = make_model(), nn.Identity(), make

        def forward(self, x):
            self.through(self.make())
            return self.net(x)

    def freed(size, start):
        tensor = torch.ones(1 << 22)[start:]
        tensor.untyped_storage().resize_(size)
        return tensor
"""
ODD_TENSORS = {
    "meta_slice": "torch.empty(100, device='meta')[2:]",
    "freed": "freed(0, 0)",
    "freed_slice": "freed(0, 10)",
    "shrunk": "freed(16, 0)",
    "shrunk_below_offset": "freed(16, (1 << 22) - 4)",
    "expanded": "torch.ones(1).expand(1 << 20, 1 << 4)",
    "empty": "torch.empty(0, 3)",
    "sparse": "torch.eye(3).to_sparse()",
    "compressed": "torch.eye(3).to_sparse_csr()",
    "nested": "torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])",
    "complex_and_integer": "(torch.ones(2, dtype=torch.cfloat), torch.arange(3), torch.ones(2).to(torch.float8_e5m2))",
    "many_dimensions": "torch.ones([1] * 20)",
    "cyclic": "(lambda items: items.append(items) or items)([torch.ones(1)])",
    "inference": "torch.inference_mode()(torch.ones)(5000)",
}
SCRIPTS = {name: script(CARRIER + f"    train(Carrier(lambda: {make}), 4)") for name, make in ODD_TENSORS.items()}
SCRIPTS |= {
    name: script(body)
    for name, body in {
        "subclass_sees_the_same_calls": """
            calls = []
            class Logged(torch.Tensor):
                @classmethod
                def __torch_function__(cls, function, types, args=(), kwargs=None):
                    calls.append(function.__name__)
                    return super().__torch_function__(function, types, args, kwargs)
            model = make_model()
            model[1].register_forward_pre_hook(lambda module, args: args[0].as_subclass(Logged))
            model[2].register_forward_hook(lambda module, args, output: output.as_subclass(torch.Tensor))
            train(model)
            print(calls)
        """,
        "modes_see_the_same_ops": """
            import collections
            from torch.overrides import TorchFunctionMode
            from torch.utils.flop_counter import FlopCounterMode
            names = []
            class Spy(TorchFunctionMode):
                def __torch_function__(self, function, types, args=(), kwargs=None):
                    names.append(function.__name__)
                    return function(*args, **(kwargs or {}))
            model = make_model()
            with Spy():
                train(model)
            with FlopCounterMode(display=False) as flops:
                train(model)
            print(sorted(collections.Counter(names).items()), flops.get_total_flops())
        """,
        "copies_and_pickles": """
            import copy, io, pickle
            model = make_model()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
            scaler = torch.amp.GradScaler("cpu", init_scale=512.0)
            train(model, 4, optimizer, scaler)
            print(sorted(vars(model)), sorted(vars(optimizer)), sorted(vars(scaler)))
            model, optimizer, scaler = pickle.loads(pickle.dumps(copy.deepcopy((model, optimizer, scaler))))
            train(model, 4, optimizer, scaler)
            print(pickle.loads(pickle.dumps(nn.utils.clip_grad_norm_)) is nn.utils.clip_grad_norm_)
        """,
        "signatures_are_the_same": """
            import inspect
            model = make_model()
            train(model)
            optimizer = torch.optim.Adam(model.parameters())
            for function in (model, model.__call__, optimizer.step, nn.utils.clip_grad_norm_, torch.autograd.backward):
                print(inspect.signature(function))
        """,
        "nothing_is_kept_alive": """
            import gc, weakref
            model = make_model()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            train(model, 4, optimizer)
            torch.utils.swap_tensors(model[0].weight, nn.Parameter(torch.ones(16, 8)))
            references = [weakref.ref(thing) for thing in (model, optimizer, model[2].weight, model[2].weight.grad)]
            del model, optimizer
            gc.collect()
            print([reference() for reference in references])
            for _ in range(40):
                train(make_model(), 1)
                gc.collect()
        """,
        "graphs_are_captured_alike": """
            import warnings
            model, x = make_model(), torch.randn(2, 8)
            train(model)
            print(torch.jit.trace(model, x).code, torch.jit.script(model).code, torch.fx.symbolic_trace(model).code)
            print(torch.vmap(model)(x[None]), torch.func.grad(lambda x: model(x).sum())(x))
            print(torch.export.export(model, (x,), strict=False).graph)
            train(model)
        """,
        "warnings_name_the_users_line": """
            import warnings
            model = make_model()
            train(model)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                torch.optim.lr_scheduler.StepLR(torch.optim.SGD(make_model().parameters(), lr=1), 1).step()
                model(torch.ones(8)).grad
            print([(warning.filename, warning.lineno) for warning in caught], len(caught))
        """,
        "an_alarm_interrupts_as_it_would": """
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
            assert len(rings) <= 33  # Python itself loses one that lands in a finalizer
        """,
        "evaluation_in_another_thread": """
            import threading
            model, other, done = make_model(), make_model(), threading.Event()
            def evaluate():
                while not done.is_set():
                    other(torch.full((4, 8), torch.nan))
            thread = threading.Thread(target=evaluate)
            thread.start()
            train(model, 6)
            done.set()
            thread.join()
        """,
    }.items()
}


@pytest.fixture(scope="module", params=["cpu", "torch"])
def batch(request, tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("guest"), SCRIPTS, ["--backend", request.param])


@pytest.mark.xdist_group("guest")
@pytest.mark.parametrize("name", SCRIPTS)
def test_unchanged_and_quiet(batch, name):
    assert batch.check(name)["summary"]["applied"] > 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 keeps the wrapper's frame")
def test_a_traceback_is_the_same(tmp_path):
    path = write_script(tmp_path, script("train(make_model(), 2)\nmodel = make_model().half()\ntrain(model)"))
    plain, traced = run(sys.executable, path), record(tmp_path / "t.sqlite", sys.executable, path, options=["--quiet"])
    assert "Attempting to unscale FP16" in plain.stderr
    assert (traced.returncode, traced.stderr) == (plain.returncode, plain.stderr)
    assert any("ended with ValueError" in note for note in report(tmp_path / "t.sqlite")["coverage"])


BROKEN = {
    "_loss.examine": "Tracing backward passes stopped",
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


INTERRUPTED_READS = """
    import sys
    def interrupt_after(calls):
        def count(frame, event, function):
            nonlocal calls
            calls -= event == "c_call" and frame.f_code.co_filename.endswith("_device.py")
            if calls < 0:
                raise KeyboardInterrupt
        sys.setprofile(count)
    model = make_model()
    for calls in range(0, 700, 3):
        try:
            interrupt_after(calls)
            train(model, 10)
        except KeyboardInterrupt:
            torch.set_grad_enabled(True)
    sys.setprofile(None)
    train(model, 3)
    print(torch.linalg.vector_norm(torch.cat([p.grad.flatten() for p in model.parameters()])).item())
"""


def test_the_torch_backend_survives_an_interrupt_anywhere(tmp_path):
    trace, path = tmp_path / "t.sqlite", write_script(tmp_path, script(INTERRUPTED_READS))
    true_norm = float(record(trace, sys.executable, path, options=["--backend", "torch"]).stdout.split()[-1])
    result = report(trace)
    assert (result["findings"], [note for note in result["coverage"] if "error in the tracer" in note]) == ([], [])
    assert query(trace, "SELECT norm_applied FROM steps ORDER BY step")[-1] == {
        "norm_applied": pytest.approx(true_norm, rel=1e-5)
    }
