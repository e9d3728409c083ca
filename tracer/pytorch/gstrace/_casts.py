"""Looks for casts of weights that autocast has kept from before the optimizer's last step."""

import collections
import threading
from typing import Any

import torch

from gstrace import _native, _patch, _registry

_MOST_NODES = 512  # the last layer's cast lies a few nodes below the loss
_FRESH_PASSES, _INTERVAL = 8, 64  # after so many passes with new casts, only one pass in so many is looked at

_steps: dict[int, tuple[int, int]] = {}  # by slot, of a last step inside a region: its thread and sequence number
_fresh_passes = 0


def is_looking() -> bool:
    return bool(_steps)


def note_step(slot: int, is_in_region: bool) -> None:
    """Autocast empties its cache when the outermost region ends."""
    if is_in_region:
        _steps[slot] = threading.get_ident(), torch._C._autograd._get_sequence_nr()
        _native.want_errands()
    elif _steps:
        _steps.pop(slot, None)


def _first_cast(roots: list[Any], weights: set[int]) -> Any:
    pending = collections.deque(root.grad_fn for root in roots if root.grad_fn is not None)
    seen: set[Any] = set()
    while pending and len(seen) < _MOST_NODES:
        if (node := pending.popleft()) not in seen:
            seen.add(node)
            sources = [source for source, _ in node.next_functions if source is not None]
            if type(node).__name__ == "ToCopyBackward0" and id(getattr(sources[0], "variable", None)) in weights:
                return node
            pending += sources
    return None


def examine(roots: list[Any]) -> None:
    global _fresh_passes
    if not _steps:
        return
    _fresh_passes += 1
    if _fresh_passes > _FRESH_PASSES and _fresh_passes % _INTERVAL:
        return
    for optimizer, slot in _registry.own_optimizers():
        thread, stepped_at = _steps.get(slot, (None, 0))
        if thread != threading.get_ident():
            continue
        cast = _first_cast(roots, set(map(id, _registry.parameters_of(optimizer))))
        if cast is not None and cast._sequence_nr() < stepped_at:
            _fresh_passes = 0
            _native.record(_patch.call(_native.CALL_OLD_CAST, 0), slot)
