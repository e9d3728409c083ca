"""Handlers for optimizers, zeroing, clipping and learning-rate schedulers."""

import functools
import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import torch
from torch.optim import Optimizer, lr_scheduler

from gstrace import _casts, _managed, _narrow, _native, _patch, _progress, _registry, _replicas, _sites, _strays, _weak
from gstrace._patch import Args, Handling, Kwargs, argument, call, handler
from gstrace._registry import slot_of as slot_of


@dataclass
class Guard:
    """A scaler.step() in progress."""

    scaler: int
    site: int
    slot: int
    stepped: list[int]


@dataclass
class _Step:
    slot: int
    guard: int
    touches: int
    in_closure: bool = False
    done_by_inner: bool = False


guards: list[Guard] = []
_steps: list[_Step] = []
_stood_in: dict[int, int] = {}  # by slot: the library whose stand-in the scaler has just stepped
_schedulers: dict[int, list[tuple["weakref.ref[Any]", int]]] = {}  # by slot, with their names
_has_stepped = _weak.Numbers()
_in_scheduler = _in_clip = False
clips_see_a_shard: list[Callable[[], bool]] = []  # whether torch's own clip would now


def _learning_rate(optimizer: Any) -> Any:
    return optimizer.param_groups[0].get("lr")


def _library_of(optimizer: Any) -> int:
    """The detail of a step that a trainer library's own optimizer makes."""
    package = type(optimizer).__module__.partition(".")[0]
    return _native.name_text(package) if package != "torch" and _sites.is_library_class(type(optimizer)) else 0


def record_unseen_step(optimizer: Any, guard: Guard, found_inf: bool) -> None:
    """The scaler skipped the step, or the optimizer is no torch Optimizer, or is a wrapper that waits."""
    slot = guard.slot
    steps_later = any(resolve(optimizer) is not optimizer for resolve in _registry.stand_ins)
    if steps_later:
        _stood_in[slot] = _library_of(optimizer)
    if found_inf or not (steps_later or isinstance(optimizer, Optimizer)):
        _native.before_step(slot, _native.STEP_SKIPPED if found_inf else _native.STEP_CHECKED, 0)
        flags = _native.IN_SCALER | (_native.SKIPPED if found_inf else 0)
        _native.step(call(_native.CALL_STEP, guard.site, flags, guard.scaler), slot, None, _learning_rate(optimizer))


def _is_torchs_own(optimizer: Any) -> bool:
    """Whether its step is, which a subclass may have left alone."""
    return str(getattr(type(optimizer).step, "__module__", "")).startswith("torch.optim")


def _means_to_unscale(optimizer: Any, args: Args, kwargs: Kwargs) -> tuple[int, Any]:
    """What a step could divide the gradients by: flags, and the number kept as a scale that is furthest from 1."""
    if _is_torchs_own(optimizer):
        return 0, None
    tables = vars(optimizer), optimizer.param_groups[0]
    held = [value for table in tables for name, value in table.items() if "scal" in str(name) and value is not None]
    numbers = [value for value in held if type(value) in (int, float, bool)]
    given = [value for value in (*args[1:], *kwargs.values()) if not callable(value) and value is not None]
    has_more = given or len(held) > len(numbers)
    furthest = max((number for number in numbers if number > 0), key=lambda x: max(x, 1 / x), default=None)
    return _native.OWN_STEP | (_native.GIVEN_MORE if has_more else 0), furthest


@handler("closures", _native.CALL_CLOSURE)
def _closure(args: Args, kwargs: Kwargs) -> Handling:
    if not _steps:
        return
    step = _steps[-1]
    used = call(_native.CALL_CLOSURE, 0)
    if _native.touches() != step.touches:
        _native.record(used, step.slot)
    step.in_closure = True
    _, error = yield _native.BY_HAND
    step.in_closure = False
    if error is None:
        _native.before_step(step.slot, step.guard, 0)
        _native.record(used, step.slot)
    step.touches = -1


def _function_behind(closure: Any) -> Any:
    while type(closure) in (functools.partial, MethodType):
        closure = closure.__func__ if type(closure) is MethodType else closure.func
    return closure if type(closure) is FunctionType else inspect.getattr_static(type(closure), "__call__", None)


def starts_with_closure(optimizer: Any, arguments: Args) -> bool:
    """Of the arguments of its step. A model can be called too, and some optimizers take one there."""
    if not arguments or not callable(arguments[0]):
        return False
    is_function = type(arguments[0]) in (FunctionType, MethodType, functools.partial)
    return is_function or list(inspect.signature(type(optimizer).step).parameters)[1:2] == ["closure"]


def _with_relayed_closure(args: Args, kwargs: Kwargs, closure: Any) -> tuple[Args, Kwargs]:
    """Only what the optimizer itself calls a closure is ever replaced."""
    if type(getattr(closure, "__func__", None) if type(closure) is MethodType else closure) is not FunctionType:
        return args, kwargs
    if len(args) < 2:
        return args, {**kwargs, "closure": _patch.relay(closure)}
    is_closure = list(inspect.signature(type(args[0]).step).parameters)[1:2] == ["closure"]
    return ((args[0], _patch.relay(closure), *args[2:]) if is_closure else args), kwargs


def _record_step(optimizer: Any, slot: int, flags: int, own_scale: Any, error: BaseException | None) -> None:
    guard = guards[-1] if guards else None
    site, scaler = (guard.site, guard.scaler) if guard else (_sites.user_site(), _native.NONE)
    if guard:
        flags |= _native.IN_SCALER
        guard.stepped.append(slot)
    own = vars(optimizer)
    if own.get("grad_scale") is not None and error is None:
        _native.unscale(call(_native.CALL_UNSCALE, site, _native.IN_SCALER, scaler), slot, own["grad_scale"])
    stepping = call(_native.CALL_STEP, site, flags, scaler, error)
    stepping = (*stepping[:4], stepping[4] or _stood_in.pop(slot, 0) or _library_of(optimizer))
    _casts.note_step(slot)
    if not _has_stepped.get(optimizer):
        _has_stepped.set(optimizer, 1)
        _narrow.see_first_step(optimizer, slot)
        _strays.see_first_step(optimizer, slot)
    _replicas.note_step(slot)
    _native.step(stepping, slot, own.get("found_inf"), _learning_rate(optimizer), own_scale)


@handler("optimizer.step", _native.CALL_STEP)
def step_optimizer(args: Args, kwargs: Kwargs) -> Handling:
    optimizer = args[0]
    if _managed.is_busy():
        yield from _managed.inner_step(optimizer, kwargs)
        return
    slot = slot_of(optimizer)
    if _managed.is_stray_step(slot):
        return
    if _native.in_backward():
        _native.note("An optimizer steps inside the backward pass, which cannot be traced.")
        _native.go_blind(_native.CALL_BLIND)
    if slot == _native.NONE or _native.in_backward():
        return
    outer = next((step for step in reversed(_steps) if step.slot == slot), None) if _steps else None
    guard = _native.STEP_FUSED if "found_inf" in vars(optimizer) else _native.STEP_CHECKED
    guard = guard if guards and "grad_scaler" not in kwargs else _native.STEP_UNGUARDED
    edited_by_outer = outer is not None and outer.touches != _native.touches()
    _native.before_step(slot, guard, _sites.user_site() if edited_by_outer else 0)

    step = _Step(slot, guard, _native.touches())
    closure = argument(args, kwargs, 1, "closure")
    function = _function_behind(closure) if callable(closure) else None
    is_hooked = function is not None and _native.hook(function, _closure.number)
    _steps.append(step)
    try:
        needs_relay = is_hooked and _patch.NEEDS_RELAYS
        _, error = (
            yield (_native.IGNORED, *_with_relayed_closure(args, kwargs, closure)) if needs_relay else _native.IGNORED
        )
    finally:
        _steps.pop()
        if is_hooked:
            _native.unhook(function)
    if outer:
        outer.done_by_inner = True
    # A wrapper that has only counted a microbatch has looked at no gradient.
    waited = step.touches == _native.touches() and not _is_torchs_own(optimizer)
    if not step.done_by_inner and not waited:
        _record_step(optimizer, slot, *_means_to_unscale(optimizer, args, kwargs), error)


def adopt(optimizer: Optimizer, is_old: bool = False) -> None:
    _native.expect_training()
    (_registry.announce_old if is_old else _registry.announce)(optimizer)
    # Inside torch's own wrapper, so that the user's step hooks run before the gradients are read.
    step = type(optimizer).step
    inner = getattr(step, "__wrapped__", None)
    _patch.hook(inner if type(inner) is FunctionType else step, step_optimizer)


@handler("the making of optimizers", role=_native.ON_ANY_THREAD)
def _new_optimizer(args: Args, kwargs: Kwargs) -> Handling:
    yield None
    adopt(args[0])


@handler("the making of schedulers", role=_native.ON_ANY_THREAD)
def _new_scheduler(args: Args, kwargs: Kwargs) -> Handling:
    _patch.find_new_subclasses()
    yield from ()


@handler("optimizer.load_state_dict", _native.CALL_OPTIMIZER_LOAD, _native.BESIDE_THE_LOOP)
def _load_state_dict(args: Args, kwargs: Kwargs) -> Handling:
    if _managed.is_busy():
        return
    _, error = yield None
    first = next(iter(args[0].state.values()), None)
    # Adagrad has a state from the start, which Accelerate saves and loads to move it to the device.
    if error is None and isinstance(first, dict) and first and float(first.get("step", 1)) > 0:
        slot = slot_of(args[0])
        _progress.count_from_state(args[0])
        if slot not in _registry.managers:  # a library restores its scaler with it
            _native.record(call(_native.CALL_OPTIMIZER_LOAD, _sites.user_site()), slot)


def _is_optimizers_own_doing() -> bool:
    return bool(_steps and not _steps[-1].in_closure) or _native.in_backward() or _managed.is_busy()


@handler("zero_grad", _native.CALL_ZERO)
def zero_grad(args: Args, kwargs: Kwargs) -> Handling:
    if _is_optimizers_own_doing():
        return
    _registry.open_announced()
    slot = slot_of(args[0]) if isinstance(args[0], Optimizer) else _native.NONE
    slot = _native.NONE if slot in _registry.managers else slot  # it holds master weights, not the model's
    _, error = yield _native.ZEROING
    if error is None:
        _native.zero(call(_native.CALL_ZERO, _sites.user_site()), slot)


def _number(value: Any) -> Any:
    """Converting any other object would run the script's code a second time."""
    return float(value) if type(value).__module__ in ("builtins", "numpy") else value


def clip(args: Args, kwargs: Kwargs, threshold_name: str, flags: int) -> Handling:
    global _in_clip
    if _in_clip or _managed.is_busy():  # FSDP hands a model that is not sharded to torch's own clip
        return
    _registry.open_announced()
    _in_clip = True
    try:
        total, error = yield _native.CHANGING
    finally:
        _in_clip = False
    if error is not None and "non-finite" in _sites.message_of(error):
        flags |= _native.ON_NONFINITE
    threshold = argument(args, kwargs, 1, threshold_name)
    threshold = _number(threshold) if error is None else threshold
    _native.clip(call(_native.CALL_CLIP, _sites.user_site(), flags, error=error), threshold, total)


@handler("clip_grad_norm_", _native.CALL_CLIP)
def _clip_norm(args: Args, kwargs: Kwargs) -> Handling:
    sees_a_shard = clips_see_a_shard and any(sees() for sees in clips_see_a_shard)
    return clip(args, kwargs, "max_norm", _native.OF_A_SHARD if sees_a_shard else 0)


@handler("clip_grad_value_", _native.CALL_CLIP)
def _clip_value(args: Args, kwargs: Kwargs) -> Handling:
    return clip(args, kwargs, "clip_value", _native.BY_VALUE)


def _name_of_scheduler(scheduler: Any, slot: int) -> int:
    known = _schedulers.setdefault(slot, [])
    for reference, name in known:
        if reference() is scheduler:
            return name
    known[:] = [entry for entry in known if entry[0]() is not None]
    name = _native.name_text(_sites.text(type(scheduler).__name__) + (f"#{len(known) + 1}" if known else ""))
    known.append((weakref.ref(scheduler), name))
    return name


@handler("scheduler.step", _native.CALL_SCHEDULER, _native.BESIDE_THE_LOOP)
def _scheduler_step(args: Args, kwargs: Kwargs) -> Handling:
    global _in_scheduler
    scheduler = args[0]
    from_constructor = getattr(scheduler, "_step_count", 1) == 0
    if _in_scheduler or from_constructor or _managed.is_busy() or isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        return
    _in_scheduler = True
    try:
        _, error = yield None
    finally:
        _in_scheduler = False
    slot = slot_of(getattr(scheduler, "optimizer", None))
    tick = call(_native.CALL_SCHEDULER, _sites.user_site(), error=error)
    _native.record((*tick[:4], tick[4] or _name_of_scheduler(scheduler, slot)), slot)


def forget_run() -> None:
    global _has_stepped
    _has_stepped = _weak.Numbers()


def install() -> None:
    _patch.patch(Optimizer, "_patch_step_function", _new_optimizer)
    _patch.patch(Optimizer, "load_state_dict", _load_state_dict)
    _patch.patch(Optimizer, "zero_grad", zero_grad)
    _patch.patch(torch.nn.Module, "zero_grad", zero_grad)
    _patch.hook(inspect.unwrap(torch.nn.utils.clip_grad_norm_), _clip_norm)
    _patch.hook(inspect.unwrap(torch.nn.utils.clip_grad_value_), _clip_value)
    _patch.patch(lr_scheduler.LRScheduler, "__init__", _new_scheduler)
    _patch.patch_family(lr_scheduler.LRScheduler, {"step": _scheduler_step})
