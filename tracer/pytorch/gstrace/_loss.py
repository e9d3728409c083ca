"""What native/loop/loss_graph.c needs to know of autograd's nodes and their saved tensors."""

import functools
import re
import zlib
from collections.abc import Callable
from typing import Any

import torch

from gstrace import _native, _patch, _tensors
from gstrace._patch import Args, Handling, Kwargs, handler

_TELLS_OF_HOOKS = hasattr(torch._C._autograd.SavedTensor, "unpack_hook")
# Patterns for the name of a node's type.
_TRAITS = {
    _native.NODE_PRODUCT: "MulBackward0",
    _native.NODE_QUOTIENT: "DivBackward0",
    _native.NODE_OWN_PRODUCT: "MulBackward1",
    _native.NODE_OWN_QUOTIENT: "DivBackward1",
    _native.NODE_MEAN: "MeanBackward.*",
    _native.NODE_SUM: "SumBackward.*",
    _native.NODE_PASSING: "(ToCopy|(Unsafe)?View|Reshape(Alias)?|Squeeze|Unsqueeze|Neg|Alias|Clone)Backward[012]",
    _native.NODE_BRANCHING: "AddBackward[01]|SubBackward0|RsubBackward1|StackBackward0",
    _native.NODE_ELEMENTWISE_SUM: "(Add|Sub)Backward0",
    _native.NODE_WEIGHING: "(Select|Slice|Index|IndexSelect|MaskedSelect|Gather|Unbind|Mul|Div|Dot|Mv)Backward0",
    _native.NODE_ALIAS: "AliasBackward0",
    _native.NODE_LEAF: "AccumulateGrad",
    _native.NODE_STACK: "StackBackward0",
    _native.NODE_DIFFERENCE: "SubBackward0",
    _native.NODE_POWER: "PowBackward0",
    _native.NODE_ABSOLUTE: "AbsBackward0",
    _native.NODE_HINGE: "(Relu|Clamp|Maximum|MultiMargin|MultilabelMargin|Where).*",
    _native.NODE_NONLINEAR: "(Pow|Abs|LinalgVectorNorm|Norm|Div|Log|Exp|Sqrt|Softplus|LogSigmoid|Relu)Backward[01]",
}
_ATTRIBUTES = {
    _native.NODE_HAS_REDUCTION: "_saved_reduction",
    _native.NODE_HAS_TARGET: "_raw_saved_target",
    _native.NODE_HAS_TOTAL_WEIGHT: "_raw_saved_total_weight",
}

claimants: list[Callable[[Any], None]] = []  # the last may tag a root, which its library has just scaled
# For a torch that does not say whether a saved tensor has hooks.
_open_hooks = 0
_hooks_ended_at = 0  # the largest sequence number, of any thread


@functools.lru_cache(maxsize=1024)
def _describe_name(name: str) -> tuple[int, int]:
    traits = sum(trait for trait, pattern in _TRAITS.items() if re.fullmatch(pattern, name))
    return traits, zlib.crc32(name.encode()) >> 8


def describe_node(node: Any) -> tuple[int, int]:
    """The traits of its type, and a signature."""
    traits, signature = _describe_name(type(node).__name__)
    return traits | sum(trait for trait, name in _ATTRIBUTES.items() if hasattr(type(node), name)), signature


@handler("saved-tensor hooks", role=_native.ON_ANY_THREAD)
def _begin_hooks(args: Args, kwargs: Kwargs) -> Handling:
    global _open_hooks
    _, error = yield None
    _open_hooks += error is None


@handler("the end of saved-tensor hooks", role=_native.ON_ANY_THREAD)
def _end_hooks(args: Args, kwargs: Kwargs) -> Handling:
    global _open_hooks, _hooks_ended_at
    _open_hooks = max(_open_hooks - 1, 0)
    _hooks_ended_at = max(_hooks_ended_at, torch._C._autograd._get_sequence_nr())
    yield from ()


def may_unpack(node: Any, raw: Any) -> bool:
    """Unpacking a tensor that a checkpoint has saved runs the forward pass again."""
    if _TELLS_OF_HOOKS:
        return raw.unpack_hook is None
    return not _open_hooks and node._sequence_nr() >= _hooks_ended_at


@_tensors.unobserved
def total_of(tensor: Any) -> Any:
    """As a number that can be probed, without a wait; or None."""
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_complex():
        return None
    total = tensor.sum() if tensor.dim() else tensor
    return float(total.tolist()) if total.is_cpu else total if total.is_floating_point() else total.float()  # type: ignore[arg-type]


def install() -> None:
    if not _TELLS_OF_HOOKS:
        _patch.patch(torch.autograd.graph.saved_tensors_hooks, "__enter__", _begin_hooks)
        _patch.patch(torch.autograd.graph.saved_tensors_hooks, "__exit__", _end_hooks)
