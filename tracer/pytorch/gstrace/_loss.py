"""Reads the top of a loss's graph, before backward: which scales it carries, its weight, reduction and targets."""

import math
import zlib
from dataclasses import dataclass, replace
from typing import Any

import torch

from gstrace import _native, _patch

_MOST_NODES = 64
_MOST_TAGS = 64
_MEAN_REDUCTION = 1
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
_BRANCHING = frozenset(["AddBackward0", "AddBackward1", "SubBackward0", "RsubBackward1", "StackBackward0"])

_tags: dict[int, int] = {}  # a scaling node's sequence number: the runtime's serial number
_scaled_in_update = False
_lost_a_scaling = False
_hooks_ended_at = 0
_hook_flag = 0


@dataclass(slots=True)
class Term:
    """A path from the root to a reduction, or to a node that cannot be seen through."""

    scalings: tuple[int, ...] = ()
    weight: float = 1.0
    multiplier: float = 1.0
    divisor: float = 1.0  # the innermost, which may turn a sum into a mean
    reduction: str = ""
    end: Any = None


@dataclass(slots=True)
class Loss:
    scalings: tuple[int, ...] | None = None  # None if unknown
    weight: float = math.nan
    multiplier: float = 1.0
    flags: int = 0
    signature: int = 0
    target: Any = None


def tag(scaled: Any, serial: int) -> None:
    global _scaled_in_update, _lost_a_scaling
    _scaled_in_update = True
    if not isinstance(scaled, torch.Tensor):
        _lost_a_scaling = True
    elif (node := scaled.grad_fn) is not None:
        _tags[node._sequence_nr()] = serial
        if len(_tags) > _MOST_TAGS:
            del _tags[next(iter(_tags))]


def end_update() -> None:
    global _scaled_in_update
    _scaled_in_update = False


@_patch.handler("saved-tensor hooks", _native.NONE, of_the_loop=False)
def _end_of_hooks(args: _patch.Args, kwargs: _patch.Kwargs) -> _patch.Handling:
    global _hooks_ended_at
    _hooks_ended_at = torch._C._autograd._get_sequence_nr()
    yield from ()


@_patch.handler("layers' backward hooks", _native.NONE, of_the_loop=False)
def _backward_hook(args: _patch.Args, kwargs: _patch.Kwargs) -> _patch.Handling:
    """From now on, the script may use a pass without touching any `.grad`."""
    global _hook_flag
    _hook_flag = _native.OPAQUE
    yield from ()


def may_unpack(node: Any, raw: Any) -> bool:
    """Unpacking a tensor that a checkpoint has saved runs the forward pass again."""
    if hasattr(raw, "unpack_hook"):
        return raw.unpack_hook is None
    return bool(node._sequence_nr() >= _hooks_ended_at)


def _saved(node: Any, name: str) -> Any:
    try:
        raw = getattr(node, f"_raw_saved_{name}", None)
        return getattr(node, f"_saved_{name}") if raw is not None and may_unpack(node, raw) else None
    except RuntimeError:  # freed, or changed in place: backward is about to say so itself
        return None


def _constant(node: Any, name: str) -> float | None:
    """NaN for a number that cannot be had without a wait, None for a tensor of several."""
    value = _saved(node, name)
    if value is not None and value.numel() != 1:
        return None
    if type(value) is not torch.Tensor or not value.is_cpu or value.is_complex():
        return math.nan
    number = value.tolist()
    while isinstance(number, list):
        number = number[0]
    return float(number)


def _apply_factor(term: Term, node: Any, name: str, inputs: list[Any]) -> bool:
    if (inputs[0] is None) == (inputs[1] is None) or (name == "DivBackward0" and inputs[0] is None):
        return False
    number = _constant(node, "other" if inputs[1] is None else "self")
    if number is None:
        return False
    number = abs(number)
    if name == "DivBackward0":
        term.weight = term.weight / number if number else math.nan
        term.divisor = number
    else:
        term.weight *= number
        if not term.reduction and (term.multiplier == 1 or number > term.multiplier):
            term.multiplier = number
    return True


def _size_of_mask(node: Any) -> float:
    """The sum of the constant that a loss was multiplied by; NaN if there is none, or reading it would be a wait."""
    mask: Any = None
    if type(node).__name__ == "MulBackward0":
        (first, _), (second, _) = node.next_functions
        mask = _saved(node, "other") if second is None else _saved(node, "self") if first is None else None
    is_readable = type(mask) is torch.Tensor and mask.is_cpu and not mask.is_complex()
    return float(mask.sum().tolist()) if is_readable else math.nan


def _apply_reduction(term: Term, node: Any, name: str, source: Any) -> None:
    sizes: tuple[int, ...] = getattr(node, "_saved_self_sym_sizes", ())
    if term.reduction or math.prod(sizes) == 1:
        return
    if name.startswith("Mean"):
        term.reduction = "mean"
    elif term.divisor > 1 and (term.divisor in (sizes[0], math.prod(sizes)) or term.divisor == _size_of_mask(source)):
        term.reduction = "mean"
        term.weight *= term.divisor
    elif type(source).__name__ != "StackBackward0":
        term.reduction = "sum"


def _follow(node: Any, term: Term, pending: list[tuple[Any, Term]]) -> bool:
    """Take one node into the term. False if the term ends here."""
    name = type(node).__name__
    inputs = [edge[0] for edge in node.next_functions]
    if name == "MulBackward0" and (serial := _tags.get(node._sequence_nr())):
        term.scalings = (serial, *term.scalings)
    elif name in ("MulBackward0", "DivBackward0"):
        if not _apply_factor(term, node, name, inputs):
            return False
    elif name == "DivBackward1":  # only torch's own losses make the variants that take a plain number
        term.reduction = term.reduction or "mean"
    elif name.startswith(("MeanBackward", "SumBackward")):
        _apply_reduction(term, node, name, inputs[0])
    elif name not in _PASSING and name != "MulBackward1" and (name not in _BRANCHING or term.reduction):
        return False
    sources = [source for source in inputs if source is not None]
    pending += [(source, term if len(sources) == 1 else replace(term)) for source in sources]
    return True


def _terms(root: Any) -> list[Term]:
    pending, terms = [(root, Term())], []
    for _ in range(_MOST_NODES):
        if not pending:
            break
        node, term = pending.pop()
        if not _follow(node, term, pending):
            reduction = getattr(node, "_saved_reduction", 0)
            term.reduction = term.reduction or ("mean" if reduction == _MEAN_REDUCTION else "sum" if reduction else "")
            term.end = node
            terms.append(term)
    return terms + [replace(term, weight=math.nan, end=node) for node, term in pending]


def _scaling_below(start: Any) -> int:
    """A scale that was applied further down. No node is older than what it feeds on, which bounds the search."""
    oldest, pending, seen = min(_tags), [start], set()
    while pending:
        node = pending.pop()
        number = node._sequence_nr()
        if number in _tags and type(node).__name__ == "MulBackward0":
            return _tags[number]
        if number >= oldest and number not in seen:
            seen.add(number)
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


def _may_hide_a_scale(term: Term) -> bool:
    """Cached gradients carry the scale into a surrogate loss as a constant, and a compiled region swallows it."""
    is_loss = term.reduction == "mean" or hasattr(term.end, "_saved_reduction") or type(term.end).__name__ in _NONLINEAR
    unseen = _lost_a_scaling or _native.CALL_SCALE in _patch.compiled_kinds
    return unseen or (_scaled_in_update and (not is_loss or math.isnan(term.weight)))


def _rank(term: Term) -> tuple[int, bool, float]:
    """A mean that has no multiplier of its own shows best what the whole loss was divided by."""
    return len(term.scalings), term.multiplier == 1 and term.reduction == "mean", term.weight


def _is_blend(terms: list[Term]) -> bool:
    """Unequal shares of one mean, as in mixup. Equal ones may be each term's own division by the microbatch count."""
    shares = [term.weight for term in terms if term.reduction == "mean" and term.weight == term.multiplier]
    return len(shares) == len(terms) and math.isclose(sum(shares), 1, rel_tol=1e-6) and min(shares) < max(shares)


def examine(root: Any) -> Loss:
    if root.grad_fn is None:
        return Loss()
    terms = _terms(root.grad_fn)
    for term in terms:
        if not term.scalings and _tags and _scaled_in_update and (serial := _scaling_below(term.end)):
            term.scalings, term.weight = (serial,), math.nan
    main = max(terms, key=_rank) if len(terms) > 1 else terms[0]
    if not main.scalings and _may_hide_a_scale(main):
        return Loss()
    mixed = main.scalings and any(not term.scalings and term.multiplier <= 1 for term in terms)
    weight = 1.0 if len(terms) > 1 and main.weight == main.multiplier < 1 and _is_blend(terms) else main.weight
    # A term's weight may happen to cancel the division by the microbatch count.
    is_mean = main.reduction == "mean" and not (main.multiplier > 1 and math.isclose(weight, 1, rel_tol=1e-3))
    return Loss(
        main.scalings,
        weight,
        main.multiplier,
        (_native.MEAN if is_mean else 0) | (_native.MIXED if mixed else 0) | _hook_flag,
        zlib.crc32(type(main.end).__name__.encode()) >> 8,
        _target(main.end),
    )


def install() -> None:
    for name in ("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"):
        _patch.patch(torch.nn.Module, name, _backward_hook)
    if not hasattr(torch._C._autograd.SavedTensor, "unpack_hook"):
        _patch.patch(torch.autograd.graph.saved_tensors_hooks, "__exit__", _end_of_hooks)
