"""Reads the top of a loss's graph, before backward, for runtime/loss.h."""

import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gstrace import _compile, _native, _patch, _tensors
from gstrace._patch import Args, Handling, Kwargs, handler

_MOST_NODES = 64
_MOST_TAGS = 64
_MEAN_REDUCTION = 1
_GETTERS = {name: (f"_raw_saved_{name}", f"_saved_{name}") for name in ("self", "other", "target", "total_weight")}
_TELLS_OF_HOOKS = hasattr(torch._C._autograd.SavedTensor, "unpack_hook")
_PASSING = frozenset(
    f"{name}Backward{variant}"
    for name in (
        "ToCopy",
        "View",
        "Reshape",
        "ReshapeAlias",
        "UnsafeView",
        "Squeeze",
        "Unsqueeze",
        "Neg",
        "Alias",
        "Clone",
    )
    for variant in range(3)
)
_NONLINEAR = frozenset(
    f"{name}Backward{variant}"
    for name in (
        "Pow",
        "Abs",
        "LinalgVectorNorm",
        "Norm",
        "Div",
        "Log",
        "Exp",
        "Sqrt",
        "Softplus",
        "LogSigmoid",
        "Relu",
    )
    for variant in range(2)
)
_HINGES = ("Relu", "Clamp", "Maximum", "MultiMargin", "MultilabelMargin", "Where")
_BRANCHING = frozenset(["AddBackward0", "AddBackward1", "SubBackward0", "RsubBackward1", "StackBackward0"])

Link = tuple[int, Any, int, int]  # kind, number, count and rows, as in gs_link
Path = tuple[Link, ...]

_MEAN: Link = _native.LINK_MEAN, None, 0, 0
_UNKNOWN_FACTOR: Link = _native.LINK_OVER, None, 0, 0

_tags: dict[tuple[int, int], int] = {}  # a scaling node: the runtime's serial number
_scaled_in_update = False
_lost_a_scaling = False
hook_flag = 0
claimants: list[Callable[[Any], None]] = []  # the last may tag a root, which its library has just scaled
# For a torch that does not say whether a saved tensor has hooks.
_open_hooks = 0
_hooks_ended_at = 0  # the largest sequence number, of any thread


def _key_of_product(node: Any) -> tuple[int, int]:
    """Each thread numbers its nodes from 0, and a graph may hold those of two. Its factor's number tells them apart."""
    source = node.next_functions[0][0]
    return node._sequence_nr(), -1 if source is None else source._sequence_nr()


def _serial_of(node: Any) -> int:
    return _tags.get(_key_of_product(node), 0) if _tags and type(node).__name__ == "MulBackward0" else 0


def _maker_of(tensor: Any) -> Any:
    """A subclass of Tensor gets each result as an alias."""
    node = tensor.grad_fn
    while type(node).__name__ == "AliasBackward0":
        node = node.next_functions[0][0]
    return node


def tag(scaled: Any, serial: int) -> None:
    global _scaled_in_update, _lost_a_scaling
    _scaled_in_update = True
    if not isinstance(scaled, torch.Tensor):
        _lost_a_scaling = True
    elif type(node := _maker_of(scaled)).__name__ == "MulBackward0":
        _tags[_key_of_product(node)] = serial
        if len(_tags) > _MOST_TAGS:
            del _tags[next(iter(_tags))]


def end_update() -> None:
    global _scaled_in_update
    _scaled_in_update = False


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


@handler("layers' backward hooks", role=_native.ON_ANY_THREAD)
def _backward_hook(args: Args, kwargs: Kwargs) -> Handling:
    """From now on, the script may use a pass without touching any `.grad`."""
    global hook_flag
    hook_flag = _native.OPAQUE
    yield from ()


def may_unpack(node: Any, raw: Any) -> bool:
    """Unpacking a tensor that a checkpoint has saved runs the forward pass again."""
    if _TELLS_OF_HOOKS:
        return raw.unpack_hook is None
    return not _open_hooks and node._sequence_nr() >= _hooks_ended_at


def _saved(node: Any, name: str) -> Any:
    raw_name, saved_name = _GETTERS[name]
    try:
        raw = getattr(node, raw_name, None)
        return getattr(node, saved_name) if raw is not None and may_unpack(node, raw) else None
    except RuntimeError:  # freed, or changed in place: backward is about to say so itself
        return None


def _is_real(value: Any) -> bool:
    return type(value) is torch.Tensor and value.layout == torch.strided and not value.is_complex()


@_tensors.unobserved
def _total_of(tensor: Any) -> Any:
    """As a number that can be probed, without a wait."""
    total = tensor.sum() if tensor.dim() else tensor
    return float(total.tolist()) if total.is_cpu else total if total.is_floating_point() else total.float()


def _factor(node: Any, name: str, inputs: list[Any]) -> Link | None:
    """None unless one side is a single constant."""
    if (inputs[0] is None) == (inputs[1] is None) or (name == "DivBackward0" and inputs[0] is None):
        return None
    value = _saved(node, "other" if inputs[1] is None else "self")
    if value is not None and value.numel() != 1:
        return None
    number = None if not _is_real(value) else value if value.is_floating_point() else _total_of(value)
    return _native.LINK_OVER if name == "DivBackward0" else _native.LINK_TIMES, number, 0, 0


def factor_since(product: Any, sequence_number: int) -> Any:
    """The constant that it is a product with, if that multiplication is new and is no scaler's yet. Else None."""
    node = _maker_of(product)
    if type(node).__name__ != "MulBackward0" or node._sequence_nr() < sequence_number or _serial_of(node):
        return None
    link = _factor(node, "MulBackward0", [source for source, _ in node.next_functions])
    return link and link[1]


def _size_of_mask(node: Any) -> Any:
    """The sum of the constant that a loss was multiplied by, or None."""
    if type(node).__name__ != "MulBackward0":
        return None
    (first, _), (second, _) = node.next_functions
    mask = _saved(node, "other") if second is None else _saved(node, "self") if first is None else None
    return _total_of(mask) if _is_real(mask) else None


def _is_reduced(path: Path) -> bool:
    return any(link[0] in (_native.LINK_MEAN, _native.LINK_SUM) for link in path)


def _reduction(node: Any, name: str, source: Any, path: Path) -> Path:
    sizes: tuple[int, ...] = getattr(node, "_saved_self_sym_sizes", ())
    if _is_reduced(path) or math.prod(sizes) == 1:
        return ()
    if name.startswith("Mean"):
        return (_MEAN,)
    mask = _size_of_mask(source) if any(link[0] == _native.LINK_OVER for link in path) else None
    kind = _native.LINK_STACK if type(source).__name__ == "StackBackward0" else _native.LINK_SUM
    return ((kind, mask, math.prod(sizes), sizes[0]),)


def _links_of(node: Any, inputs: list[Any], path: Path) -> Path | None:
    """What the node adds to the path. None if the term ends here."""
    name = type(node).__name__
    if name == "MulBackward0" and (serial := _serial_of(node)):
        return ((_native.LINK_SCALING, None, serial, 0),)
    if name in ("MulBackward0", "DivBackward0"):
        link = _factor(node, name, inputs)
        return link and (link,)
    if name == "DivBackward1":  # only torch's own losses make the variants that take a plain number
        return (_MEAN,)
    if name.startswith(("MeanBackward", "SumBackward")):
        return _reduction(node, name, inputs[0], path)
    passes = name in _PASSING or name == "MulBackward1" or (name in _BRANCHING and not _is_reduced(path))
    return () if passes else None


def _own_mean(node: Any) -> Path:
    """Of one of torch's losses. That over classes counts only the labels that it does not ignore."""
    if getattr(node, "_saved_reduction", 0) != _MEAN_REDUCTION:
        return ()
    return ((_native.LINK_MEAN, _saved(node, "total_weight"), 0, 0),)


def _is_hinge(node: Any, name: str) -> bool:
    return (type(node.next_functions[0][0]).__name__ if name == "PowBackward0" else name).startswith(_HINGES)


def _terms(root: Any) -> Iterator[tuple[Path, Any]]:
    """Each path from the root to a reduction, or to a node that cannot be seen through, with that node."""
    pending: list[tuple[Path, Any]] = [((), root)]
    for _ in range(_MOST_NODES):
        if not pending:
            return
        path, node = pending.pop()
        inputs = [edge[0] for edge in node.next_functions]
        links = _links_of(node, inputs, path)
        if links is not None:
            pending += [(path + links, source) for source in inputs if source is not None]
        else:
            yield path + _own_mean(node), node
    yield from (((*path, _UNKNOWN_FACTOR), node) for path, node in pending)


def _scaling_below(start: Any) -> int:
    """A scale that was applied further down."""
    pending, seen = [start], {}
    while pending:
        node = pending.pop()
        if serial := _serial_of(node):
            return serial
        if id(node) not in seen:
            seen[id(node)] = node  # it keeps its id only while it is held
            pending += [source for source, _ in node.next_functions if source is not None]
    return 0


def _is_model_output(node: Any) -> bool:
    while type(node).__name__ in _PASSING:
        node = node.next_functions[0][0]
    return node is not None and node._sequence_nr() < _native.sequence_at_exit()


def _target(node: Any) -> Any:
    """The targets or weights; or a model's output less the targets, which can only go bad through them."""
    if type(node).__name__ == "MulBackward0":  # soft labels or weights
        first, second = (source for source, _ in node.next_functions)
        return None if first and second else _saved(node, "other" if first else "self")
    if type(node).__name__ not in ("PowBackward0", "AbsBackward0"):
        return _saved(node, "target")
    difference = node.next_functions[0][0]
    if type(difference).__name__ != "SubBackward0":
        return None
    sources = [source for source, _ in difference.next_functions if source is not None]
    return _saved(node, "self") if len(sources) == 1 and _is_model_output(sources[0]) else None


def examine(root: Any) -> None:
    if claimants:
        claimants[-1](root)
    for path, end in () if root.grad_fn is None else _terms(root.grad_fn):
        is_unscaled = _scaled_in_update and all(link[0] != _native.LINK_SCALING for link in path)
        if is_unscaled and (serial := _scaling_below(end)):
            path = (*path, (_native.LINK_SCALING, None, serial, 0), _UNKNOWN_FACTOR)
        name = type(end).__name__
        is_loss = hasattr(end, "_saved_reduction") or name in _NONLINEAR
        _native.loss_term(path, zlib.crc32(name.encode()) >> 8, is_loss, _is_hinge(end, name), _target(end))
    _native.loss_root(_scaled_in_update, _lost_a_scaling or _native.CALL_SCALE in _compile.compiled_kinds)


def install() -> None:
    for name in ("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"):
        _patch.patch(torch.nn.Module, name, _backward_hook)
    if not _TELLS_OF_HOOKS:
        _patch.patch(torch.autograd.graph.saved_tensors_hooks, "__enter__", _begin_hooks)
        _patch.patch(torch.autograd.graph.saved_tensors_hooks, "__exit__", _end_hooks)
