"""Handlers for optimizers, zeroing, clipping and learning-rate schedulers."""

import sys
from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch
from torch.optim import Optimizer, lr_scheduler

from gstrace import _native, _patch, _registry, _sites
from gstrace._patch import Args, Handling, Kwargs, argument, call, handler
from gstrace._registry import slot_of as slot_of


@dataclass
class Guard:
    """A scaler.step() in progress."""

    scaler: int
    site: int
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
_in_scheduler = False


def _learning_rate(optimizer: Any) -> Any:
    return optimizer.param_groups[0].get("lr")


def record_unseen_step(optimizer: Any, slot: int, guard: Guard, found_inf: bool) -> None:
    """The scaler skipped the step, or the optimizer is no torch Optimizer, or is a wrapper that waits."""
    if found_inf or not isinstance(optimizer, Optimizer):
        _native.before_step(slot, _native.STEP_SKIPPED if found_inf else _native.STEP_CHECKED, 0)
        flags = _native.IN_SCALER | (_native.SKIPPED if found_inf else 0)
        _native.step(call(_native.CALL_STEP, guard.site, flags, guard.scaler), slot, None, _learning_rate(optimizer))


def _may_unscale_unseen(optimizer: Any, args: Args, kwargs: Kwargs) -> bool:
    if type(optimizer).__module__.startswith("torch.optim"):
        return False
    has_extras = any(not callable(value) and value is not None for value in (*args[1:], *kwargs.values()))
    return has_extras or "grad_scaler" in kwargs or any("scale" in str(name) for name in vars(optimizer))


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
    if not error:
        _native.before_step(step.slot, step.guard, 0)
        _native.record(used, step.slot)
    step.touches = -1


def _with_traced_closure(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    closure = argument(args, kwargs, 1, "closure")
    if not callable(closure) or _patch.is_wrapped(closure):
        return args, kwargs
    traced = _patch.wrap(closure, _closure)
    return ((args[0], traced, *args[2:]), kwargs) if len(args) > 1 else (args, {**kwargs, "closure": traced})


def _record_step(optimizer: Any, slot: int, flags: int, error: BaseException | None) -> None:
    guard = guards[-1] if guards else None
    site, scaler = (guard.site, guard.scaler) if guard else (_sites.user_site(), _native.NONE)
    if guard:
        flags |= _native.IN_SCALER
        guard.stepped.append(slot)
    own = vars(optimizer)
    if own.get("grad_scale") is not None and not error:
        _native.unscale(call(_native.CALL_UNSCALE, site, _native.IN_SCALER, scaler), slot, own["grad_scale"])
    _native.step(
        call(_native.CALL_STEP, site, flags, scaler, error), slot, own.get("found_inf"), _learning_rate(optimizer)
    )


@handler("optimizer.step", _native.CALL_STEP)
def _step(args: Args, kwargs: Kwargs) -> Handling:
    optimizer = args[0]
    slot = slot_of(optimizer)
    if _native.in_backward():
        _native.note("An optimizer steps inside the backward pass, which cannot be traced.")
        _native.go_blind(_native.CALL_BLIND)
    if slot == _native.NONE or _native.in_backward():
        return
    outer = next((step for step in reversed(_steps) if step.slot == slot), None)
    checked = bool(guards) and "found_inf" not in vars(optimizer) and "grad_scaler" not in kwargs
    guard = _native.STEP_CHECKED if checked else _native.STEP_UNGUARDED
    edited_by_outer = outer is not None and outer.touches != _native.touches()
    _native.before_step(slot, guard, _sites.user_site() if edited_by_outer else 0)

    step = _Step(slot, guard, _native.touches())
    _steps.append(step)
    try:
        _, error = yield (_native.IGNORED, *_with_traced_closure(args, kwargs))
    finally:
        _steps.pop()
    if outer:
        outer.done_by_inner = True
    # A wrapper that has only counted a microbatch has looked at no gradient.
    waited = step.touches == _native.touches() and not type(optimizer).__module__.startswith("torch.optim")
    if not step.done_by_inner and not waited:
        _record_step(optimizer, slot, _native.OPAQUE if _may_unscale_unseen(optimizer, args, kwargs) else 0, error)


@handler("the making of optimizers", _native.NONE, of_the_loop=False)
def _new_optimizer(args: Args, kwargs: Kwargs) -> Handling:
    _native.expect_training()
    _registry.announce(args[0])
    cls = type(args[0])
    # Torch is about to wrap ours in turn, so the user's step hooks run before the gradients are read.
    if not getattr(cls.step, "hooked", False):
        cls.step = _patch.wrap(cls.step, _step)
    yield from ()


@handler("optimizer.load_state_dict", _native.CALL_OPTIMIZER_LOAD, of_the_loop=False)
def _load_state_dict(args: Args, kwargs: Kwargs) -> Handling:
    _, error = yield None
    first = next(iter(args[0].state.values()), None)
    # Adagrad has a state from the start, which Accelerate saves and loads to move it to the device.
    if not error and isinstance(first, dict) and first and float(first.get("step", 1)) > 0:
        _native.record(call(_native.CALL_OPTIMIZER_LOAD, _sites.user_site()), slot_of(args[0]))


def _is_optimizers_own_doing() -> bool:
    return bool(_steps and not _steps[-1].in_closure) or _native.in_backward()


@handler("zero_grad", _native.CALL_ZERO)
def _zero_grad(args: Args, kwargs: Kwargs) -> Handling:
    if _is_optimizers_own_doing():
        return
    _registry.open_announced()
    slot = slot_of(args[0]) if isinstance(args[0], Optimizer) else _native.NONE
    _, error = yield _native.ZEROING
    if not error:
        _native.zero(call(_native.CALL_ZERO, _sites.user_site()), slot)


def _clip(args: Args, kwargs: Kwargs, threshold_name: str, flags: int) -> Handling:
    _registry.open_announced()
    total, error = yield _native.CHANGING
    if error and "non-finite" in str(error):
        flags |= _native.ON_NONFINITE
    threshold = argument(args, kwargs, 1, threshold_name)
    threshold = threshold if isinstance(threshold, torch.Tensor) or error else float(threshold)
    _native.clip(call(_native.CALL_CLIP, _sites.user_site(), flags, error=error), threshold, total)


@handler("clip_grad_norm_", _native.CALL_CLIP)
def _clip_norm(args: Args, kwargs: Kwargs) -> Handling:
    return _clip(args, kwargs, "max_norm", 0)


@handler("clip_grad_value_", _native.CALL_CLIP)
def _clip_value(args: Args, kwargs: Kwargs) -> Handling:
    return _clip(args, kwargs, "clip_value", _native.BY_VALUE)


@handler("scheduler.step", _native.CALL_SCHEDULER, of_the_loop=False)
def _scheduler_step(args: Args, kwargs: Kwargs) -> Handling:
    global _in_scheduler
    scheduler = args[0]
    from_constructor = getattr(scheduler, "_step_count", 1) == 0
    if _in_scheduler or from_constructor or isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        return
    _in_scheduler = True
    try:
        _, error = yield None
    finally:
        _in_scheduler = False
    if not error:
        slot = slot_of(getattr(scheduler, "optimizer", None))
        _native.record(call(_native.CALL_SCHEDULER, _sites.user_site()), slot)


def _patch_function_everywhere(name: str, around: _patch.Handler, late: bool) -> None:
    original = getattr(torch.nn.utils, name)
    traced = _patch.wrap(original, around)
    modules = list(sys.modules.values()) if late else [torch.nn.utils, torch.nn.utils.clip_grad]
    for module in modules:
        if type(module) is type(sys) and vars(module).get(name) is original:
            setattr(module, name, traced)


def adopt(optimizer: Optimizer) -> None:
    """For one that was built before tracing began."""
    _native.expect_training()
    _registry.announce(optimizer)
    step = vars(optimizer).get("step")
    if step:  # a scheduler's wrapper, which holds the method as it was
        traced = _patch.wrap(lambda _, *args, **kwargs: step(*args, **kwargs), _step)
        vars(traced).update(getattr(step, "__dict__", {}))
        vars(optimizer)["step"] = MethodType(traced, optimizer)


def _adopt_classes(cls: type[Any]) -> None:
    for subclass in cls.__subclasses__():
        if getattr(vars(subclass).get("step"), "hooked", False):
            _patch.patch(subclass, "step", _step)
        _adopt_classes(subclass)


def install(late: bool) -> None:
    _adopt_classes(Optimizer)
    _patch.patch(Optimizer, "_patch_step_function", _new_optimizer)
    _patch.patch(Optimizer, "load_state_dict", _load_state_dict)
    _patch.patch(Optimizer, "zero_grad", _zero_grad)
    _patch.patch(torch.nn.Module, "zero_grad", _zero_grad)
    _patch_function_everywhere("clip_grad_norm_", _clip_norm, late)
    _patch_function_everywhere("clip_grad_value_", _clip_value, late)
    _patch.patch_family(lr_scheduler.LRScheduler, {"step": _scheduler_step})
