"""Looks for weights that were put into a model after its optimizer was built, in place of the optimizer's own."""

from collections.abc import Container
from typing import Any

from gstrace import _models, _native, _registry

_outside_models: dict[int, set[int]] = {}  # by slot: the ids of parameters that were never in one, as a loss's own
_inside_models: dict[int, set[int]] = {}  # likewise, of those that were in one at the first step


def _has_lost_a_parameter(own: list[Any], placed: Container[int], slot: int, is_first: bool) -> bool:
    loose = [each for each in own if id(each) not in placed]
    if is_first:
        _outside_models[slot] = {id(each) for each in loose if each.grad is not None}
        _inside_models[slot] = {id(each) for each in own if id(each) in placed}
    inside, outside = _inside_models.get(slot, ()), _outside_models.get(slot, ())
    return any(id(each) in inside or (each.grad is None and id(each) not in outside) for each in loose)


def see_step(optimizer: Any, slot: int, is_first: bool) -> None:
    """Its first, one with fewer gradients than any before, or the first after a clearing that missed some."""
    own = [each for each in _registry.parameters_of(optimizer) if each.is_leaf and each.requires_grad]
    places = _models.live_places()
    if not _has_lost_a_parameter(own, places, slot, is_first):
        return
    held = {id(each) for other, _ in _registry.own_optimizers() for each in _registry.parameters_of(other)}
    for parameter in reversed(_models.parameters_beside([each for each in own if each.grad is not None])):
        if id(parameter) not in held and id(parameter) in places and parameter.is_leaf and parameter.grad is not None:
            _native.record((_native.CALL_STRAY_LAYER, 0, 0, _native.NONE, places[id(parameter)]), slot)
            return
