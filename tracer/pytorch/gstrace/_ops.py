"""Chooses the functions and methods of torch that are ops, and names them; see native/ops.h."""

import functools
from typing import Any

import torch

from gstrace import _native

_OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "truediv": "div", "matmul": "matmul"}
_CASTS = ("to", "type", "type_as", "half", "bfloat16", "float", "double", "long", "int", "cpu", "cuda")
# Where Python's name for an op is not that of the kernel that does its work.
_KERNELS = {
    "linear": "addmm",
    "tensor": "tensor",
    **dict.fromkeys(("divide", "true_divide"), "div"),
    **dict.fromkeys(_CASTS, "to_copy"),
    **{f"__{order}__": order for order in ("gt", "ge", "lt", "le", "eq", "ne")},
    **{f"conv{kind}{dimensions}d": "convolution" for kind in ("", "_transpose") for dimensions in (1, 2, 3)},
    **{f"__{side}{operator}__": op for side in ("", "r", "i") for operator, op in _OPERATORS.items()},
}
_IN_PLACE_OPERATORS = frozenset(f"__i{operator}__" for operator in _OPERATORS)
# These give the values of a tensor as something else.
READING = frozenset(["item", "tolist", "numpy", "equal", "allclose", "bool", "float"])
# These look at no value, or give memory that holds none yet or that nobody has read.
_NOT_COMPUTING = (
    *("is_", "sym_", "size", "stride", "dim", "numel", "storage_offset", "element_size", "get_device", "record_stream"),
    *("requires_grad_", "retain_grad", "detach_", "set_", "empty", "new_empty", "resize_", "from_file"),
)


@functools.cache
def aten_names() -> frozenset[str]:
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    return frozenset(name.partition(".")[0] for namespace, _, name in names if namespace == "aten")


def _label(name: str) -> tuple[str | None, int]:
    """What to report it as, if at all, and its flags."""
    in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    reported = _KERNELS.get(name) or _KERNELS.get(name.removesuffix("_")) or name.strip("_")
    return None if name.startswith(_NOT_COMPUTING) else reported, _native.OP_IN_PLACE if in_place else 0


def describe_op(op: Any) -> tuple[str | None, int]:
    """One of torch.ops, or a TorchScript function."""
    is_scripted = isinstance(op, torch._C.ScriptFunction | torch._C.ScriptMethod)
    return _label(op.name if is_scripted else op.__name__.partition(".")[0])


def install() -> None:
    """From the start, since a method that was bound before it was hooked would not equal one bound afterwards."""
    native: Any = torch._C
    owners = native.TensorBase, native._VariableFunctions, native._nn, native._linalg, native._special, native._fft
    for owner in owners:
        for name in dir(owner):
            reported, flags = _label(name)
            if reported and (name in aten_names() or name in _KERNELS or reported in READING):
                _native.hook_op(getattr(owner, name), reported, flags)
    for kind in (torch._ops.OpOverload, torch._ops.OpOverloadPacket, native.ScriptFunction, native.ScriptMethod):
        call = kind.__call__
        _native.hook_op(getattr(call, "__func__", call), "", _native.OP_NAMED_BY_OBJECT)  # pybind11 wraps its methods
    _native.hook_subscripts()
