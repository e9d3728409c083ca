"""What Python looks at in a backward pass or a step. It is shown them only after a call of _native.want_errands."""

from typing import Any

from gstrace import _casts, _narrow, _native, _patch, _registry, _replicas, _strays


def before_backward(roots: list[Any]) -> bool:
    """Gives whether it wants to be shown more."""
    _registry.before_backward(roots)
    _casts.examine(roots)
    return _registry.is_linking() or _casts.is_looking() or _replicas.is_counting()


def see_step(optimizer: Any, slot: int, is_first: bool, may_have_lost_some: bool, is_in_autocast_region: bool) -> None:
    """Any of the three also brings a step here."""
    _casts.note_step(slot, is_in_autocast_region)
    if is_first:
        _narrow.see_first_step(optimizer, slot)
        if any(group.get("maximize") is True for group in optimizer.param_groups):
            _native.record(_patch.call(_native.CALL_ASCENT, 0), slot)
    if is_first or may_have_lost_some:
        _strays.see_step(optimizer, slot, is_first)
    _replicas.note_step(slot)
