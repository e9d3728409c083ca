"""After a backward overflow: notes where autograd's nodes are made, and hooks them for runtime/backward_search.h.

A node is known by its sequence number, which each thread counts for itself. On a device, backward runs on a thread of
its own, and so do the recomputation of a checkpoint and the building of a gradient's graph.
"""

import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch

from gstrace import _cure, _native, _patch, _sites, _tensors
from gstrace._patch import Args, Handling, Kwargs, argument, handler

_CASTS_AND_VIEWS = 4  # at most, between a weight's gradient and the weight
_MOST_WAITING = 1 << 16  # nodes; those of a graph that no backward pass uses would pile up
_RESULT = -1
# For each op, the operand that shows whether it ran at a point where its derivative is not finite.
_SINGULARITIES = {
    **dict.fromkeys(("sqrt", "pow", "acosh"), (_RESULT, _native.SINGULAR_AT_ZERO)),
    **dict.fromkeys(("rsqrt", "log"), (0, _native.SINGULAR_AT_ZERO)),
    **dict.fromkeys(("acos", "asin"), (0, _native.SINGULAR_AT_ONE)),
    "div": (1, _native.SINGULAR_AT_ZERO),
}


class _Place(NamedTuple):
    module: int
    site: int
    op: str = ""
    argument: int = 0  # for the node of that op


noted: dict[int, dict[int, _Place]] = {}  # by thread and sequence number
_derived: dict[tuple[int, type], _Place] = {}  # made by autograd.grad, on whichever thread; by number and type
_oldest_used: dict[int, int] = {}  # by thread, in this backward pass and those nested in it
_watched = 0  # nodes, likewise


def _probe_singularity(op: str, args: tuple[Any, ...], result: Any) -> int:
    """A node inside a checkpoint cannot be tested when it runs, so its argument is judged in the forward pass."""
    position, singularity = _SINGULARITIES[op]
    operand = result if position == _RESULT else args[position] if position < len(args) else None
    is_root = op != "pow" or (len(args) > 1 and type(args[1]) is float and 0 < args[1] < 1)
    is_real = isinstance(operand, torch.Tensor) and not operand.is_complex()
    return _native.probe_argument(singularity, operand) if is_root and is_real else 0


def note_nodes(first: int, end: int, module: int, site: int, op: str, args: tuple[Any, ...], result: Any) -> None:
    made = noted.setdefault(threading.get_ident(), {})
    if len(made) > _MOST_WAITING:
        made.clear()
    probed = _probe_singularity(op, args, result) if op in _SINGULARITIES else 0
    made.update(dict.fromkeys(range(max(first, end - _MOST_WAITING), end), _Place(module, site, op, probed)))


def _key(node: Any) -> tuple[int, type]:
    return node._sequence_nr(), type(node)


def _graph_of(tensors: Iterable[Any], oldest: int = 0) -> dict[int, Any]:
    """The nodes by id, down to the oldest sequence number. A node keeps its id only while it is held."""
    found: dict[int, Any] = {}
    pending: list[Any] = [tensor.grad_fn for tensor in tensors if isinstance(tensor, torch.Tensor)]
    while pending:
        node = pending.pop()
        is_new = node is not None and id(node) not in found and not _is_parameter(node)
        if is_new and (node._sequence_nr() >= oldest or _key(node) in _derived):
            found[id(node)] = node
            pending += [source for source, _ in node.next_functions]
    return found


def _as_list(value: Any) -> list[Any]:
    return list(value) if type(value) in (list, tuple) else [value]


def _builds_a_plain_graph(args: Args, kwargs: Kwargs) -> bool:
    if argument(args, kwargs, 4, "create_graph") is not True or argument(args, kwargs, 7, "is_grads_batched"):
        return False
    return not (_native.in_backward() or torch._C._are_functorch_transforms_active() or _tensors.must_not_probe())


def _note_derived(roots: list[Any], results: Any) -> None:
    older = _graph_of(roots)
    place = _Place(_native.running_module(), _sites.user_site())
    if len(_derived) > _MOST_WAITING:
        _derived.clear()
    _derived.update((_key(node), place) for key, node in _graph_of(_as_list(results)).items() if key not in older)


@handler("autograd.grad", role=_native.ON_TRACED_THREAD)
def _grad(args: Args, kwargs: Kwargs) -> Handling:
    _native.see_own_gradients()
    if not _builds_a_plain_graph(args, kwargs):
        yield None  # stays open, so that the device's thread counts as the traced one
        return
    roots = _as_list(argument(args, kwargs, 0, "outputs"))
    with _hooks_on(roots, in_derivative=True):
        results, _ = yield None
    if roots and type(results) is tuple:
        _native.see_derivative(roots[0], results, _sites.user_site())
    if _native.watching_backward():
        _note_derived(roots, results)


def _is_parameter(node: Any) -> bool:
    return type(node).__name__ == "AccumulateGrad"


def _target_of(node: Any, numbers: dict[int, int]) -> int:
    if id(node) in numbers:
        return numbers[id(node)]
    for _ in range(_CASTS_AND_VIEWS):
        if node is None or _is_parameter(node) or len(node.next_functions) != 1 or id(node) in numbers:
            break
        node = node.next_functions[0][0]
    return _native.SEARCH_PARAMETER if _is_parameter(node) else _native.NONE


def _nodes_to_watch(roots: list[Any], made: dict[int, _Place]) -> list[tuple[Any, _Place]]:
    graph = _graph_of(roots, min(made)).values()
    found = [(node, _derived[_key(node)]) for node in graph if _key(node) in _derived]
    own = {node._sequence_nr(): node for node in graph if _key(node) not in _derived}
    if not (seen := own.keys() & made.keys()):
        return found
    oldest, newest, thread = min(seen), max(seen), threading.get_ident()
    _oldest_used[thread] = min(oldest, _oldest_used.get(thread, oldest))
    place = made[oldest]
    # What was made between two watched stretches is watched too, so that a bad gradient can be followed through it.
    for number in sorted(number for number in own if oldest <= number <= newest):
        found.append((own[number], place := made.get(number, place)))
    return found


def _hook_nodes(nodes: list[tuple[Any, _Place]], in_derivative: bool) -> list[Any]:
    global _watched
    numbers = {id(node): number for number, (node, _) in enumerate(nodes, _watched)}
    _watched += len(nodes)
    handles = []
    for node, place in nodes:
        number, op = numbers[id(node)], _cure.op_of(node)
        targets = tuple(_target_of(source, numbers) for source, _ in node.next_functions)
        has_pole = op in _cure.WITH_A_POLE
        probed = place.argument if op == place.op else 0
        _native.add_node(number, place.module, op, place.site, probed, has_pole, in_derivative)
        handles.append(node.register_prehook(functools.partial(_native.before_node, number, has_pole)))
        handles.append(node.register_hook(functools.partial(_native.after_node, number, targets)))
    return handles


@contextlib.contextmanager
def _hooks_on(roots: list[Any], in_derivative: bool) -> Iterator[None]:
    made = noted.get(threading.get_ident())
    handles = _hook_nodes(_nodes_to_watch(roots, made), in_derivative) if made and _native.watching_backward() else ()
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


def watch(roots: list[Any]) -> Handling:
    """Around a backward pass."""
    with _hooks_on(roots, in_derivative=False):
        yield None


def end_pass() -> None:
    """Older nodes wait for a later backward pass, as a generator's do while its discriminator is trained."""
    global _watched
    _watched = 0
    if not _native.watching_backward():
        noted.clear()
        _derived.clear()
    for thread, oldest in _oldest_used.items():
        if thread in noted:
            noted[thread] = {number: place for number, place in noted[thread].items() if number < oldest}
    _oldest_used.clear()


def install() -> None:
    _patch.patch(torch.autograd, "grad", _grad)
