"""Puts the adapter into a process that has imported torch."""

import atexit
import gc
import sys

import torch

from gstrace import (
    _backward,
    _compile,
    _device,
    _distributed,
    _graphs,
    _hands,
    _loss,
    _models,
    _native,
    _optimizer,
    _patch,
    _registry,
    _scaler,
    _sites,
    _tensors,
    _watcher,
)

_OLDEST_TORCH = (2, 4)


class Helpers:
    """What the C extension needs of torch and of this package."""

    tensor_type = torch.Tensor
    parameter_type = torch.nn.Parameter
    module_type = torch.nn.Module
    float_types = (torch.float16, torch.bfloat16, torch.float32, torch.float64)  # in the order of gs_dtype
    strided = torch.strided
    exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    # ROCm calls itself cuda too, but cannot run our kernels.
    raw_stream = None if torch.version.hip else getattr(torch._C, "_cuda_getCurrentRawStream", None)
    is_grad_enabled = torch.is_grad_enabled
    graph_task_id = torch._C._current_graph_task_id
    sequence_number = torch._C._autograd._get_sequence_nr
    function_mode_is_on = torch._C._is_torch_function_mode_enabled
    disable_function_modes = torch._C.DisableTorchFunction
    must_not_probe = _tensors.must_not_probe
    plain_tensor = _tensors.plain_tensor
    hook_output_grad = _tensors.hook_output_grad
    device = _device.Device()
    name_module = _models.name_module
    describe_parameters = _models.describe_parameters
    list_state = _registry.list_state
    caller_site = _native.user_site
    owner_of_frame = _sites.owner_of_frame
    name_frame = _sites.name_frame
    failed = _sites.note_failure
    watch_ops = _watcher.watch_ops
    touched = _hands.touched
    window_closed = _hands.window_closed
    collectives = _distributed.collectives


def _finish() -> None:
    error = getattr(sys, "last_value", None)
    is_interactive = hasattr(sys, "ps1") or "IPython" in sys.modules
    if isinstance(error, BaseException) and not is_interactive and _native.tracing():
        _native.record(_patch.call(_native.CALL_CRASH, _sites.site_of_error(error), error=error))
    _native.finish()


def _adopt_existing_objects() -> bool:
    """Gives whether torch.compile has been used."""
    compiled = False
    for thing in gc.get_objects():
        cls = type(thing)
        if issubclass(cls, torch.nn.Module):
            _models.note_children(thing)
        elif issubclass(cls, torch.optim.Optimizer):
            _optimizer.adopt(thing)
        compiled |= cls.__name__ == "OptimizeContext"
    return compiled


def install(late: bool) -> None:
    """`late` if the script has had torch for a while."""
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < _OLDEST_TORCH:
        raise RuntimeError(f"torch {torch.__version__} is too old; 2.4 or later is needed")
    original_call = vars(torch.nn.Module)["__call__"]
    script = _sites.text(sys.argv[0] if sys.argv else "")
    grad = vars(torch._C.TensorBase)["grad"]
    stand_ins = _native.start(Helpers, script, f"pytorch {torch.__version__}", original_call, grad)
    if stand_ins is None:
        return
    atexit.register(_finish)
    torch.nn.Module.__call__, torch.Tensor.grad = stand_ins  # type: ignore[method-assign]
    _models.install()
    _loss.install()
    _backward.install()
    _scaler.install()
    _graphs.install()
    _optimizer.install(late)
    _compile.install(original_call, late and _adopt_existing_objects())
