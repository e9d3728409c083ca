"""After a backward overflow: finds the node whose inf or NaN reaches a parameter, and whether any scale cures it."""

import functools
import re
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from gstrace import _loss, _native, _sites, _tensors

_CASTS_AND_VIEWS = 4  # at most, between a weight's gradient and the weight
_MOST_WAITING = 1 << 16  # nodes; those of a graph that no backward pass uses would pile up
_TORCH_OWN_NODE = re.compile(r"\w+Backward\d")
# For each op, the arguments at which its derivative is not finite.
_SINGULAR_AT: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: x <= 0,
    "rsqrt": lambda x: x <= 0,
    "pow": lambda x, power: x <= 0 if isinstance(power, float) and 0 < power < 1 else None,
    "acos": lambda x: x.abs() >= 1,
    "asin": lambda x: x.abs() >= 1,
    "acosh": lambda x: x <= 1,
    "log": lambda x: x == 0,
    "div": lambda x, divisor, *_: divisor == 0 if isinstance(divisor, torch.Tensor) else None,
}


class _Birth(NamedTuple):
    module: int
    op: str
    site: int
    cure: int


_made: dict[int, tuple[int, str, int]] = {}  # by a node's sequence number: module, op and site
_carried: dict[int, _Birth] = {}  # likewise: the birth of the bad gradient that is on its way there
_singular: dict[int, Any] = {}  # likewise: a tensor that says whether the op was at such an argument
_arrived: list[_Birth] = []
_oldest_watched: list[int] = []  # in this backward pass, and in each that is nested in it
_last_number = -1


def _newest_node() -> int:
    return int(torch._C._autograd._get_sequence_nr()) - 1


@_tensors.unobserved
def _note_singular(number: int, op: str, args: tuple[Any, ...]) -> None:
    """A node inside a checkpoint cannot be called a second time, so its argument is judged in the forward pass."""
    tensors = [value for value in args if isinstance(value, torch.Tensor)]
    is_plain = all(type(x) is torch.Tensor and x.layout == torch.strided and not x.is_nested for x in tensors)
    is_float = is_plain and isinstance(args[0], torch.Tensor) and args[0].is_floating_point()
    if is_float and (where := _SINGULAR_AT[op](*args)) is not None:
        _singular[number] = where.any()


def note_op(module: int, op: str, args: tuple[Any, ...]) -> None:
    """Autograd makes an op's node just before the op runs."""
    global _last_number
    number = _newest_node()
    if number != _last_number:
        _made[number] = module, op, _sites.user_site()
        _last_number = number
        if op in _SINGULAR_AT:
            _note_singular(number, op, args)


def _cure(node: Any, gradients: tuple[Any, ...], bad: list[int]) -> int:
    """Backward is linear in the gradient that it is given, so what is not finite for zeros is so at any scale."""
    saved = [getattr(node, name) for name in dir(node) if name.startswith("_raw_saved_")]
    saved = [raw for each in saved for raw in (each if isinstance(each, tuple) else [each])]
    if not _TORCH_OWN_NODE.fullmatch(type(node).__name__) or not all(_loss.may_unpack(node, raw) for raw in saved):
        return _native.INCURABLE if _singular.get(node._sequence_nr()) else _native.CURE_UNTESTED
    results = node(*(None if gradient is None else torch.zeros_like(gradient) for gradient in gradients))
    results = results if isinstance(results, tuple) else (results,)
    cured = all(results[index] is None or _tensors.is_finite(results[index]) for index in bad)
    return _native.CURABLE if cured else _native.INCURABLE


def _leads_to_parameter(node: Any) -> bool:
    for _ in range(_CASTS_AND_VIEWS):
        if node is None or hasattr(node, "variable"):
            return node is not None
        if node._sequence_nr() in _made or len(node.next_functions) != 1:
            return False
        node = node.next_functions[0][0]
    return False


@_tensors.unobserved
def _follow(node: Any, results: tuple[Any, ...], gradients: tuple[Any, ...]) -> None:
    bad = [index for index, result in enumerate(results) if result is not None and not _tensors.is_finite(result)]
    if not bad:
        return
    number = node._sequence_nr()
    if all(gradient is None or _tensors.is_finite(gradient) for gradient in gradients):
        birth = _Birth(*_made[number], _cure(node, gradients, bad))
        if isinstance(node, torch.autograd.function.BackwardCFunction):  # not the op that its forward began with
            birth = birth._replace(op=_sites.text(type(node).__name__))
    elif number in _carried:
        birth = _carried[number]
    else:
        return
    for index in bad:
        target = node.next_functions[index][0]
        if _leads_to_parameter(target):
            _arrived.append(birth)
        # Where two meet, a mask further on may stop just one of them; the milder one gets the blame.
        elif target is not None and (birth.cure != _native.INCURABLE or target._sequence_nr() not in _carried):
            _carried[target._sequence_nr()] = birth


def _after_node(node: Any, results: tuple[Any, ...], gradients: tuple[Any, ...]) -> None:
    try:
        _follow(node, results, gradients)
    except Exception as error:
        if not _sites.note_failure("The search for a backward origin", error):
            raise


def _nodes_to_watch(roots: list[Any]) -> list[Any]:
    oldest, found = min(_made), {}
    pending = [root.grad_fn for root in roots]
    while pending:
        node = pending.pop()
        if node is not None and (number := node._sequence_nr()) >= oldest and number not in found:
            found[number] = node
            pending += [source for source, _ in node.next_functions]
    seen = found.keys() & _made.keys()
    if not seen:
        return []
    oldest, newest = min(seen), max(seen)
    _oldest_watched.append(oldest)
    found = {number: node for number, node in found.items() if oldest <= number <= newest}
    # A node that no op was seen to make, such as a view's after a change in place, goes with the op before it.
    maker = _made[oldest]
    for number in sorted(found):
        maker = _made.setdefault(number, maker)
    return list(found.values())


@contextmanager
def watching(roots: list[Any]) -> Generator[None]:
    nodes = _nodes_to_watch(roots) if _made and _native.watching_backward() else []
    handles = [node.register_hook(functools.partial(_after_node, node)) for node in nodes]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


def _forget_used_nodes() -> None:
    """Older ones wait for a later backward pass, as a generator's do while its discriminator is trained."""
    if len(_made) > _MOST_WAITING or not _native.watching_backward():
        _made.clear()
        _singular.clear()
    elif _oldest_watched:
        oldest = min(_oldest_watched)
        for number in [number for number in _made if number >= oldest]:
            del _made[number]
            _singular.pop(number, None)
    _oldest_watched.clear()


def report() -> None:
    if _arrived:
        _native.backward_birth(*max(_arrived, key=lambda birth: birth.cure))
    if _made:
        _forget_used_nodes()
    _carried.clear()
    _arrived.clear()
