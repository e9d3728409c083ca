"""Gets at the values of tensors that C cannot read as they are."""

import contextlib
import functools
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any, ParamSpec, TypeVar

import torch

from gstrace import _native, _sites

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_set_jit_trace = torch._C._set_tracing_state  # type: ignore[attr-defined]


def unobserved(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For our own torch ops, which must join no graph and be seen by no mode of the script's.

    The guards are native, so an interrupt cannot leave one half undone. The last also restores the grad mode.
    """

    @functools.wraps(function)
    def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch._C._InferenceMode(False):
            torch._C._set_grad_enabled(False)
            if (jit_trace := torch._C._get_tracing_state()) is None:
                return function(*args, **kwargs)
            try:
                _set_jit_trace(None)
                return function(*args, **kwargs)
            finally:
                _set_jit_trace(jit_trace)

    return guarded


def is_transformed(tensor: Any) -> bool:
    """As under vmap, where a tensor stands for several and has no memory of its own."""
    functorch = torch._C._functorch
    return functorch.is_functorch_wrapped_tensor(tensor) or functorch.is_legacy_batchedtensor(tensor)


def storage_of(value: Any) -> int:
    """A number that a dense tensor shares with its views, or 0."""
    is_dense = type(value) is torch.Tensor and value.layout == torch.strided and torch._C._has_storage(value)
    return int(value.untyped_storage()._cdata) if is_dense else 0


def slots_of(value: object) -> dict[str, Any]:
    """The attributes that its classes declare in `__slots__`, without running any code of theirs."""
    found = {}
    for table in map(vars, type(value).__mro__):
        for name, slot in table.items() if "__slots__" in table else ():
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def plain_tensor(tensor: Any) -> torch.Tensor | None:
    """A dense tensor of torch's own type with the same values, or this rank's part of them."""
    cls = type(tensor)
    if cls.__name__ == "DTensor":
        return plain_tensor(tensor._local_tensor)
    if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):  # type: ignore[attr-defined]
        return None
    if cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        _native.note(f"Tensors of type {_sites.text(cls.__name__)} could not be read.")
        return None
    return _dense(tensor)


@unobserved
def _dense(tensor: Any) -> torch.Tensor | None:
    if not tensor.is_floating_point() or is_transformed(tensor):
        return None
    if tensor.is_sparse:
        return tensor.detach().clone().coalesce().values()  # type: ignore[no-any-return]
    if tensor.is_meta or tensor.is_nested or tensor.layout != torch.strided:
        _native.note("Meta, nested and compressed tensors could not be read.")
        return None
    return torch.Tensor.as_subclass(torch.Tensor.detach(tensor), torch.Tensor)


@unobserved
def as_real(tensor: Any) -> torch.Tensor | None:
    """A view of a complex tensor's parts, whose signs may differ."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta or is_transformed(tensor):
        return None
    return torch.view_as_real(tensor.detach().conj() if tensor.is_conj() else tensor.detach())


@unobserved
def bad_rows(tensor: Any, only_inf: int) -> list[int]:
    """Waits for the device. The extremes of each row take far less memory than a mask would."""
    if only_inf:  # NaN would hide it from the extremes
        tensor = tensor.masked_fill(tensor.isnan(), 0)
    rest = list(range(1, tensor.dim()))
    extremes = torch.stack([tensor.amax(rest), tensor.amin(rest)] if rest else [tensor]).cpu()
    return extremes.isfinite().all(0).logical_not().nonzero().flatten().tolist()


@unobserved
def sample(tensor: Any, count: int, stride: int) -> list[float]:
    """Waits for the device."""
    return tensor.as_strided((count,), (stride,)).tolist()  # type: ignore[no-any-return]


def device_memory(device: int) -> tuple[int, int]:
    """The most bytes that have been allocated, and those that are now. An allocator of the script's own may not say."""
    try:
        allocated = torch._C._cuda_memoryStats(device)["allocated_bytes"]["all"]
    except RuntimeError:
        return 0, 0
    return allocated["peak"], allocated["current"]


def hook_output_grad(tensor: Any, tensor_id: int) -> None:
    with torch._C.DisableTorchFunction():
        # Asking a view whose base has changed for its node would make one now, and so reorder the backward pass.
        if not (tensor._is_view() and tensor._version) and (node := tensor.grad_fn) is not None:
            node.register_prehook(functools.partial(_native.output_grad, tensor_id, tensor.output_nr))


def must_not_probe() -> bool:
    """Whether modules are being traced into a graph, or run in a mode whose tensors we had better not touch."""
    is_faking = torch._C._meta_in_tls_dispatch_include()
    is_capturing = torch._C._get_tracing_state() or torch.compiler.is_compiling()
    return bool(is_faking or is_capturing)
