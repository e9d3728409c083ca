"""On real hardware: a selection of the labelled scripts on both device backends, and the figures of the GPU."""

import importlib.util
import sys
import tempfile
from pathlib import Path

from labels import check_findings
from support import ROOT, record, report, run

CASES = [
    "order/textbook_loop",
    "order/fused_adamw",
    "order/clip_norm_then_unscale",
    "order/hand_clip_on_scaled_grad_data",
    "order/zero_grad_every_microbatch",
    "order/gan_two_optimizers_one_scaler",
    "numerics/gated_ffn_large_weights",
    "numerics/additive_causal_mask",
    "numerics/checkpointed_inplace_relu",
    "numerics/pairwise_distance_sqrt",
]
NORM_ELEMENTS, NORM_TENSORS, NORM_CALLS = 1 << 20, 250, 20


def on_cuda(source):
    """The same script with every tensor on the GPU, and its lines where they were."""
    seeded = "torch.manual_seed(0)"
    return source.replace('"cpu"', '"cuda"').replace(seeded, f'{seeded}; torch.set_default_device("cuda")')


def check_case(name, folder):
    script = folder / f"{Path(name).name}.py"
    script.write_text(on_cuda((ROOT / "tests" / "cases" / f"{name}.py").read_text()))
    plain = run(sys.executable, script)
    repeats = plain.stdout == run(sys.executable, script).stdout  # some of torch's kernels do not
    for backend in ("cuda", "torch"):
        trace = script.with_suffix(f".{backend}.sqlite")
        traced = record(trace, sys.executable, script, options=["--backend", backend])
        assert traced.returncode == plain.returncode, traced.stderr
        assert traced.stdout == plain.stdout or not repeats, "tracing changed the weights"
        found = report(trace)
        assert found["summary"]["backend"] == backend, found["coverage"]
        check_findings(script.read_text(), script, found["findings"])
    print(f"{name}: passed on both backends" + ("" if repeats else "; weights not compared, as they vary untraced"))


def print_foreach_norm_bandwidth(torch):
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        tensors = [torch.randn(NORM_ELEMENTS, device="cuda", dtype=dtype) for _ in range(NORM_TENSORS)]
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch._foreach_norm(tensors)
        start.record()
        for _ in range(NORM_CALLS):
            torch._foreach_norm(tensors)
        end.record()
        end.synchronize()
        gigabytes = NORM_CALLS * sum(tensor.nbytes for tensor in tensors) / 1e9
        print(f"torch._foreach_norm, {dtype}: {gigabytes / start.elapsed_time(end) * 1e3:.0f} GB/s")


def main():
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if not torch or not torch.cuda.is_available():
        print(f"Did not run: {sys.executable} has no torch that finds a GPU. PYTHON= names another.")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        for name in CASES:
            check_case(name, Path(folder))
    print_foreach_norm_bandwidth(torch)
    return run(
        sys.executable, ROOT / "tests" / "bench" / "overhead.py", "gpu", capture_output=False, timeout=None
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
