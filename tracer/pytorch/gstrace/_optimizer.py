"""Hooks optimizers, zeroing, clipping and learning-rate schedulers. native/loop handles the calls of every step."""

import functools
import inspect
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import torch
from torch.optim import Optimizer, lr_scheduler

from gstrace import _managed, _native, _patch, _progress, _registry, _sites
from gstrace._patch import Args, Handling, Kwargs, argument, call, handler, native_handler
from gstrace._registry import slot_of

step_optimizer, zero_grad = native_handler("optimizer.step"), native_handler("zero_grad")
_closure = native_handler("closures")
_schedulers: dict[int, list[tuple["weakref.ref[Any]", int]]] = {}  # by slot, with their names
_in_scheduler = False
clips_see_a_shard: list[Callable[[], bool]] = []  # whether torch's own clip would now


def _library_of(optimizer: Any) -> int:
    """The detail of a step that a trainer library's own optimizer makes."""
    package = type(optimizer).__module__.partition(".")[0]
    return _native.name_text(package) if package != "torch" and _sites.is_library_class(type(optimizer)) else 0


def record_unseen_step(optimizer: Any, slot: int, site: int, scaler: int, found_inf: bool) -> None:
    """The scaler skipped the step, or the optimizer is no torch Optimizer, or is a wrapper that waits."""
    steps_later = any(resolve(optimizer) is not optimizer for resolve in _registry.stand_ins)
    if steps_later:
        _native.stand_in(slot, _library_of(optimizer))
    if found_inf or not (steps_later or isinstance(optimizer, Optimizer)):
        _native.before_step(slot, _native.STEP_SKIPPED if found_inf else _native.STEP_CHECKED)
        flags = _native.IN_SCALER | (_native.SKIPPED if found_inf else 0)
        _native.step(call(_native.CALL_STEP, site, flags, scaler), slot, None, optimizer.param_groups[0].get("lr"))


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


def describe_step(args: Args, kwargs: Kwargs) -> tuple[int, Any, int] | None:
    """Those two and its library. None if there is nothing to say, which then holds for every step of its class."""
    flags, own_scale = _means_to_unscale(args[0], args, kwargs)
    library = _library_of(args[0])
    return (flags, own_scale, library) if flags or library else None


def _function_behind(closure: Any) -> Any:
    while type(closure) in (functools.partial, MethodType):
        closure = closure.__func__ if type(closure) is MethodType else closure.func
    return closure if type(closure) is FunctionType else inspect.getattr_static(type(closure), "__call__", None)


def starts_with_closure(args: Args, kwargs: Kwargs) -> bool:
    """Of what a scaler passes on to the step. A model can be called too, and some optimizers take one there."""
    _, optimizer, first, *_ = args
    if not callable(first):
        return False
    is_function = type(first) in (FunctionType, MethodType, functools.partial)
    return is_function or list(inspect.signature(type(optimizer).step).parameters)[1:2] == ["closure"]


def _with_relayed_closure(args: Args, kwargs: Kwargs, closure: Any) -> tuple[Args, Kwargs]:
    """Only what the optimizer itself calls a closure is ever replaced."""
    if type(getattr(closure, "__func__", None) if type(closure) is MethodType else closure) is not FunctionType:
        return args, kwargs
    if len(args) < 2:
        return args, {**kwargs, "closure": _patch.relay(closure)}
    is_closure = list(inspect.signature(type(args[0]).step).parameters)[1:2] == ["closure"]
    return ((args[0], _patch.relay(closure), *args[2:]) if is_closure else args), kwargs


def follow_closure(args: Args, kwargs: Kwargs) -> Handling:
    """Around a step that is given one."""
    closure = argument(args, kwargs, 1, "closure")
    function = _function_behind(closure)
    if not _native.hook(function, _closure.number):
        return
    try:
        yield (_native.IGNORED, *_with_relayed_closure(args, kwargs, closure)) if _patch.NEEDS_RELAYS else None
    finally:
        _native.unhook(function)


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
    elif error is None and _registry.has_slot(args[0]):
        _native.record(call(_native.CALL_OPTIMIZER_LOAD, _sites.user_site(), _native.EMPTY), slot_of(args[0]))


def as_number(value: Any) -> Any:
    """Converting any other object would run the script's code a second time."""
    return float(value) if type(value).__module__ in ("builtins", "numpy") else value


def is_scheduled_to_zero(optimizer: Any) -> bool:
    """A scheduler keeps each group's own rate as `initial_lr`. A rate in a tensor is not read, which could wait."""
    pairs = [(group.get("lr"), group.get("initial_lr")) for group in optimizer.param_groups]
    rates = [pair for pair in pairs if all(isinstance(each, int | float) for each in pair)]
    return len(rates) == len(pairs) and not any(now for now, _ in rates) and any(own for _, own in rates)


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


def install() -> None:
    _patch.patch(Optimizer, "_patch_step_function", _new_optimizer)
    _patch.patch(Optimizer, "load_state_dict", _load_state_dict)
    _patch.patch(Optimizer, "zero_grad", zero_grad)
    _patch.patch(torch.nn.Module, "zero_grad", zero_grad)
    _patch.hook(inspect.unwrap(torch.nn.utils.clip_grad_norm_), native_handler("clip_grad_norm_"))
    _patch.hook(inspect.unwrap(torch.nn.utils.clip_grad_value_), native_handler("clip_grad_value_"))
    _patch.patch(lr_scheduler.LRScheduler, "__init__", _new_scheduler)
    _patch.patch_family(lr_scheduler.LRScheduler, {"step": _scheduler_step})
