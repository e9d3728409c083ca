"""Looks for weights that were put into a model after its optimizer was built, in place of the optimizer's own."""

from typing import Any

from gstrace import _models, _native, _registry

_outside_models: dict[int, set[int]] = {}  # by slot: the ids of parameters that were never in one, as a loss's own


def _has_lost_a_parameter(loose: list[Any], slot: int, is_first: bool) -> bool:
    if is_first:
        _outside_models[slot] = {id(each) for each in loose if each.grad is not None}
    return any(each.grad is None and id(each) not in _outside_models.get(slot, ()) for each in loose)


def see_step(optimizer: Any, slot: int, is_first: bool) -> None:
    """Its first, or one with fewer gradients than any before."""
    own = [each for each in _registry.parameters_of(optimizer) if each.is_leaf and each.requires_grad]
    places = _models.live_places()
    if not _has_lost_a_parameter([each for each in own if id(each) not in places], slot, is_first):
        return
    held = {id(each) for other, _ in _registry.own_optimizers() for each in _registry.parameters_of(other)}
    for parameter in reversed(_models.parameters_beside([each for each in own if each.grad is not None])):
        if id(parameter) not in held and id(parameter) in places and parameter.is_leaf and parameter.grad is not None:
            _native.record((_native.CALL_STRAY_LAYER, 0, 0, _native.NONE, places[id(parameter)]), slot)
            return
