"""Looks for a layer that was put into a model after its optimizer was built, in place of one that the optimizer has."""

from typing import Any

from gstrace import _models, _native, _registry


def see_first_step(optimizer: Any, slot: int) -> None:
    own = [each for each in _registry.parameters_of(optimizer) if each.is_leaf and each.requires_grad]
    idle = [each for each in own if each.grad is None]
    places = _models.places() if idle else {}
    if all(id(each) in places for each in idle):
        return
    held = {id(each) for other, _ in _registry.own_optimizers() for each in _registry.parameters_of(other)}
    for parameter in reversed(_models.parameters_beside([each for each in own if each.grad is not None])):
        if id(parameter) not in held and id(parameter) in places and parameter.is_leaf and parameter.grad is not None:
            _native.record((_native.CALL_STRAY_LAYER, 0, 0, _native.NONE, places[id(parameter)][0]), slot)
            return
