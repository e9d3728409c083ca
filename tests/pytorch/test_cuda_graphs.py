"""A loop that replays its backward pass from a CUDA graph, on a double of torch's native graph class."""

import math

import pytest
import torch

from forked import Batch
from pytorch.loops import script
from support import query

pytestmark = pytest.mark.skipif(torch.backends.cuda.is_built(), reason="only a CPU build lets its graph be replaced")

# A replay does the captured work by means that the tracer does not see. The profiler counts the ops of the capture.
GRAPHED = """
    model, x = make_model(), torch.randn(16, 8)
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
    peek = torch._C.TensorBase.__dict__["grad"].__get__

    def loss_of(forward):
        with torch.autocast("cpu", dtype=torch.float16):
            return nn.functional.cross_entropy(forward(x), (x[:, 0] > 0).long())

    def replay(graph):
        loss = loss_of(lambda x: model[2].forward(model[0].forward(x).relu())) * scaler._scale
        for parameter, gradient in zip(model.parameters(), torch.autograd.grad(loss, list(model.parameters()))):
            peek(parameter).copy_(gradient)
        print(sum(peek(parameter).double().square().sum().item() for parameter in model.parameters()) ** 0.5)

    native = torch.cuda.CUDAGraph.__base__
    for name in "__init__ capture_begin capture_end capture_end_pre capture_end_post instantiate".split():
        setattr(native, name, lambda *args, **kwargs: None)
    native.replay, native._has_graph_exec = replay, True
    native.__new__ = lambda cls, *args: object.__new__(cls)
    graph = torch.cuda.CUDAGraph()

    def eager_step():
        optimizer.zero_grad(set_to_none=False)
        scaler.scale(loss_of(model)).backward()
        scaler.step(optimizer)
        scaler.update()

    for _ in range(3):
        eager_step()
    optimizer.zero_grad()
    graph.capture_begin()
    with torch.profiler.profile() as profile:
        scaler.scale(loss_of(model)).backward()
    graph.capture_end()
    print(len(profile.events()))
    for step in range(20):
        if step == 10:  # as for a batch of another size
            eager_step()
        x.copy_(torch.randn(16, 8))
        graph.replay()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
"""


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_the_capture_is_left_alone_and_replays_raise_nothing(backend, tmp_path):
    batch = Batch(tmp_path, {"graphed": "# expect: none" + script(GRAPHED)}, ["--backend", backend])
    coverage = " ".join(batch.check("graphed")["coverage"])
    assert "CUDA graph" in coverage and "was not judged" in coverage
    rows = query(batch.trace, "SELECT norm_pre_unscale AS norm, scale FROM steps WHERE step > 2 AND step != 13")
    for row, truth in zip(rows, batch.output("graphed").split()[1:], strict=True):
        assert math.isclose(row["norm"], float(truth), rel_tol=1e-5)
        assert row["scale"] == 1024
