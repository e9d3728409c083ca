"""Finds the tensors that show whether a lower scale would cure an overflow in the node that is about to run.

A node is run a second time only if it is known to be a plain formula. Others may use up what they have saved, as
cuDNN's recurrent layers do, or need memory that their own run does not.
"""

import functools
import re
from typing import Any, NamedTuple

import torch

from gstrace import _loss, _native, _ops, _sites

_TORCH_OWN_NODE = re.compile(r"(\w+)Backward\d")
_SAVED = "_raw_saved_"
_HANDING_ON = frozenset(["add", "sub", "rsub", "clone"])  # of the pointwise ops
# Beside the pointwise ops.
_FORMULAS = frozenset(
    "norm std var std_mean var_mean prod cumprod logsumexp cdist cdist_forward euclidean_dist pdist_forward "  # noqa: SIM905
    "mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits".split()
)
# Their backward has no singular point, so only a saved value that is not finite can make it fail at every scale.
_PRODUCTS = frozenset(
    "mm addmm bmm baddbmm mv addmv dot convolution softmax safe_softmax log_softmax nll_loss nll_loss2d "  # noqa: SIM905
    "native_layer_norm native_group_norm".split()
)
# Not pow, which mostly squares, and is then steep only because its argument is large.
WITH_A_POLE = frozenset(
    "div reciprocal rsqrt sqrt log log2 log10 log1p logit xlogy acos asin atanh atan2 binary_cross_entropy".split()  # noqa: SIM905
)


class _Kind(NamedTuple):
    op: str
    saved: tuple[str, ...] = ()
    role: int | None = None  # None if it cannot be tested
    needs_no_floats: bool = False  # it can only be tested if it has saved none


@functools.cache
def _ops_by_letters() -> dict[str, str]:
    names = sorted(_ops.aten_names(), key=len, reverse=True)
    return {name.replace("_", ""): name for name in names}


def _is_pointwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name)
    return any(torch.Tag.pointwise in getattr(packet, overload).tags for overload in packet.overloads())


@functools.lru_cache(maxsize=1024)
def _kind_of(cls: type) -> _Kind:
    match = (
        None if issubclass(cls, torch.autograd.function.BackwardCFunction) else _TORCH_OWN_NODE.fullmatch(cls.__name__)
    )
    name = _ops_by_letters().get(match[1].lower()) if match else None
    if name is None:
        return _Kind(_sites.text(cls.__name__))
    op, saved = name.strip("_"), tuple(field.removeprefix(_SAVED) for field in dir(cls) if field.startswith(_SAVED))
    if op in _FORMULAS or op.startswith("linalg_") or (op not in _HANDING_ON and _is_pointwise(name)):
        return _Kind(op, saved, _native.SEARCH_TRIAL)
    return _Kind(op, saved, _native.SEARCH_SAVED, needs_no_floats=op not in _PRODUCTS)


def op_of(node: Any) -> str:
    return _kind_of(node.__class__).op


def _is_plain(tensor: Any) -> bool:
    is_own_type = type(tensor) is torch.Tensor or type(tensor) is torch.nn.Parameter
    return is_own_type and tensor.layout == torch.strided and not tensor.is_nested


def _saved_by(node: Any, names: tuple[str, ...]) -> list[Any] | None:
    found: list[Any] = []
    for name in names:
        raw = getattr(node, _SAVED + name)
        if not all(_loss.may_unpack(node, each) for each in (raw if isinstance(raw, tuple) else [raw])):
            return None
        value = getattr(node, f"_saved_{name}")
        found += [each for each in (value if isinstance(value, tuple) else [value]) if each is not None]
    return found if all(map(_is_plain, found)) else None


def _test(node: Any, gradients: tuple[Any, ...]) -> tuple[int, tuple[Any, ...]] | None:
    kind = _kind_of(node.__class__)
    if kind.role is None or (saved := _saved_by(node, kind.saved)) is None:
        return None
    if kind.role == _native.SEARCH_SAVED:
        floats = tuple(tensor for tensor in saved if tensor.is_floating_point() or tensor.is_complex())
        return None if floats and kind.needs_no_floats else (kind.role, floats)
    # One zero, expanded, takes no memory.
    results = node(*(None if given is None else given.new_zeros(()).expand_as(given) for given in gradients))
    return kind.role, results if isinstance(results, tuple) else (results,)


def _run_uncast(node: Any, gradients: tuple[Any, ...]) -> tuple[int, tuple[Any, ...]] | None:
    """The engine casts each result to the type of the op's argument before any hook sees it."""
    if _kind_of(node.__class__).role != _native.SEARCH_TRIAL or getattr(gradients[0], "dtype", None) != torch.float32:
        return None
    results = node(*gradients)
    return _native.SEARCH_UNCAST, results if isinstance(results, tuple) else (results,)


def test_node(gradients: tuple[Any, ...], is_uncast: int) -> tuple[int, tuple[Any, ...]] | None:
    """Gives the kind of evidence and its tensors. A dispatch mode or a profile would show the ops that this takes."""
    is_observed = torch._C._len_torch_dispatch_stack() or torch._C._autograd._profiler_enabled()
    if is_observed or not all(given is None or _is_plain(given) for given in gradients):
        return None
    with torch._C._InferenceMode(False):  # restores the grad mode, even after an interrupt
        torch._C._set_grad_enabled(False)
        try:
            return (_run_uncast if is_uncast else _test)(torch._C._current_autograd_node(), gradients)
        except RuntimeError:  # freed, changed in place or out of memory: the node's own run will say so, or not
            return None
