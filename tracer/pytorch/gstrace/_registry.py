"""Which optimizers exist. A wrapper that shares its parameter groups with another optimizer is that optimizer."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from gstrace import _compile, _distributed, _models, _native, _patch, _progress, _sites

_LINKING_PASSES = 4  # after a new optimizer: by then its model has run

_slots: dict[int, tuple["weakref.ref[Any]", int]] = {}
_unopened: list["weakref.ref[Any]"] = []
_dormant: list["weakref.ref[Any]"] = []
_of_earlier_runs: "weakref.WeakSet[Any]" = weakref.WeakSet()
_claims: list[Callable[[], None]] = []
_linking_left = 0

managers: dict[int, Any] = {}  # a _managed.Manager by its slot
stand_ins: list[Callable[[Any], Any]] = []  # each gives the optimizer that an object stands for, or the object
model_checks: list[Callable[[], None]] = []  # run once a new optimizer's model has


def announce(optimizer: Any) -> None:
    """It has no parameters yet, so it is opened at the next call of the loop."""
    _unopened.append(weakref.ref(optimizer))
    _native.want_errands()


def announce_claim(claim: Callable[[], None]) -> None:
    """It runs once, before any announced optimizer is opened, since a library may have that optimizer."""
    _claims.append(claim)
    _native.want_errands()


def announce_old(optimizer: Any) -> None:
    """It is older than the run. A notebook has many such that it never uses again, so it waits for its model."""
    _dormant.append(weakref.ref(optimizer))
    _native.want_errands()


def _wake_dormant() -> None:
    """Of several for the same weights, one that an earlier run has used may have been replaced since."""
    waiting = [each for reference in _dormant if (each := reference()) is not None and not has_slot(each)]
    _dormant.clear()
    for optimizer in sorted(waiting, key=lambda each: each in _of_earlier_runs):
        own = parameters_of(optimizer) if isinstance(vars(optimizer).get("param_groups"), list) else []
        taken = {id(parameter) for other, _ in alive() for parameter in parameters_of(other)}
        if not taken.isdisjoint(map(id, own)):
            continue
        if _models.has_run(own) or not _native.sees_all_layers() or not _models.members():
            _open(optimizer)
        elif _linking_left:
            announce_old(optimizer)


def forget_run() -> None:
    """A library's optimizer is only learnt of as it is made, so that one is kept."""
    for optimizer, slot in alive():
        if slot not in managers:
            _of_earlier_runs.add(optimizer)
            _native.close_optimizer(slot)
            forget(slot)
    _unopened.clear()
    _dormant.clear()
    _native.set_types_of_weights(0)
    _native.describe_again()


def alive() -> list[tuple[Any, int]]:
    return [(optimizer, slot) for reference, slot in list(_slots.values()) if (optimizer := reference()) is not None]


def parameters_of(optimizer: Any) -> list[Any]:
    parameters: list[Any] = []
    for group in optimizer.param_groups:
        parameters.extend(group["params"])
    return parameters


def _begin_linking() -> None:
    global _linking_left
    _linking_left = _LINKING_PASSES
    _native.set_types_of_weights(0)
    _native.want_errands()


def is_linking() -> bool:
    return bool(_linking_left or _dormant)


def _open(optimizer: Any) -> int:
    groups = getattr(optimizer, "param_groups", None)
    if not isinstance(groups, list) or not groups:
        return _native.NONE
    for key in [key for key, (reference, _) in _slots.items() if reference() is None]:
        del _slots[key]
    reference = weakref.ref(optimizer)
    twins = [slot for other, slot in alive() if next(iter(getattr(other, "param_groups", ())), None) is groups[0]]
    slot = twins[0] if twins else _native.open_optimizer(reference)
    _slots[id(optimizer)] = reference, slot
    _progress.count_from_state(optimizer)
    _begin_linking()
    return slot


def forget(slot: int) -> None:
    managers.pop(slot, None)
    for key in [key for key, entry in _slots.copy().items() if entry[1] == slot]:
        _slots.pop(key, None)


def open_managed(manager: Any, holders: Iterable[Any], ignores_grad: bool) -> int:
    """The manager takes the place of the optimizers that its library has made or was given, and of any that lies
    idle over the same parameters."""
    own = set(map(id, parameters_of(manager)))
    others = (*(each() for each in _unopened), *(each for each, slot in alive() if slot not in managers))
    listed = (each for each in others if getattr(each, "param_groups", None))
    holders = [*holders, *(each for each in listed if not own.isdisjoint(map(id, parameters_of(each))))]
    for slot in {_slots[id(each)][1] for each in holders if has_slot(each)}:
        _native.close_optimizer(slot)
        forget(slot)
    slot = _native.open_optimizer(weakref.ref(manager), True, ignores_grad)
    _slots.update({id(each): (weakref.ref(each), slot) for each in (*holders, manager)})
    if slot != _native.NONE:
        managers[slot] = manager
    _begin_linking()
    return slot


def open_announced() -> None:
    while _claims:
        _claims.pop(0)()
    while _unopened:
        if (optimizer := _unopened.pop(0)()) is not None and not has_slot(optimizer):
            _open(optimizer)


def has_slot(optimizer: Any) -> bool:
    entry = _slots.get(id(optimizer))
    return entry is not None and entry[0]() is optimizer


def slot_of(optimizer: Any) -> int:
    if _unopened or _claims:
        open_announced()
    for resolve in stand_ins:
        optimizer = resolve(optimizer)
    return _slots[id(optimizer)][1] if has_slot(optimizer) else _open(optimizer)


def own_optimizers() -> list[tuple[Any, int]]:
    """One for each slot."""
    return [(managers.get(slot, each), slot) for slot, each in {slot: each for each, slot in alive()}.items()]


def describe_parameters(parameters: list[Any], slot: int) -> _models.Description:
    shares = managers[slot].shares() if slot in managers else [_distributed.share_of(each) for each in parameters]
    return _models.describe_parameters(parameters, shares)


def kept_gradients(slot: int) -> list[Any] | None:
    kept = managers[slot].gradients()
    return None if kept is None else list(map(kept.get, map(id, parameters_of(managers[slot]))))


def _hook_site(parameters: list[Any]) -> int:
    tables = (table for p in parameters for table in (p._backward_hooks, p._post_accumulate_grad_hooks) if table)
    return next(filter(None, (_sites.site_of_function(hook) for table in tables for hook in table.values())), 0)


def _flags_of(dtypes: set[torch.dtype]) -> int:
    return (_native.IN_FP16 if torch.float16 in dtypes else 0) | (_native.IN_BF16 if torch.bfloat16 in dtypes else 0)


def _note_precision(roots: list[Any]) -> None:
    """The layers' outputs may not show it: they go unseen, or an fp32 bias follows each product."""
    of_values, of_weights = _models.note_fp16_uses(roots)
    _native.set_types_of_weights(_flags_of(of_weights))
    if not _native.sees_all_layers() and (flags := _flags_of(of_values | _compile.autocast_types)):
        _native.record(_patch.call(_native.CALL_FORWARD, 0, flags | _native.SAME_BATCH))


def before_backward(roots: list[Any]) -> None:
    global _linking_left
    open_announced()
    if _dormant:
        _wake_dormant()
    if _linking_left:
        _linking_left -= 1
        _note_precision(roots)
        _patch.find_new_subclasses()  # of schedulers that do not call torch's __init__
        for optimizer, slot in own_optimizers():
            _native.set_hook_site(slot, _hook_site(parameters_of(optimizer)))
            if slot not in (*managers, _native.NONE) and (copies := _models.working_copies(parameters_of(optimizer))):
                _native.set_working_copies(slot, copies)
        for check in model_checks:
            check()


def list_state() -> list[_models.StateRow]:
    rows = _models.list_state()
    for optimizer, _ in own_optimizers():
        rows += _models.list_optimizer_state(parameters_of(optimizer), getattr(optimizer, "state", {}))
    return rows
