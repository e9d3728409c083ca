"""PyTorch's GradScaler and its subclasses."""

from typing import Any

import torch

from gstrace import _added_terms, _managed, _native, _optimizer, _patch, _sites
from gstrace._patch import Args, Handling, Kwargs, argument, handler
from gstrace.scalers.adapter import Family, Policy

_open: set[str] = set()  # an override and the super() call in it are one call


def _is_traced(scaler: Any, method: str) -> bool:
    return method not in _open and not _managed.is_busy() and bool(getattr(scaler, "_enabled", False))


def _flag_for(error: BaseException | None) -> int:
    """A refusal comes from a `raise` or an `assert` in the scaler's own code. Ctrl-C often lands there too."""
    if error is None or error.__traceback__ is None:
        return 0
    raiser = _sites.raiser_of(error)
    return 0 if raiser and "grad_scaler" in raiser.f_code.co_filename else _native.CUT_SHORT


def scale_of(scaler: Any) -> Any:
    return scaler._init_scale if scaler._scale is None else scaler._scale


def _policy_of(scaler: Any) -> Policy:
    return Policy(scale_of(scaler), scaler._growth_factor, scaler._backoff_factor, scaler._growth_interval)


family = Family("torch", _policy_of)


@handler("the making of scalers", role=_native.BESIDE_THE_LOOP)
def _init(args: Args, kwargs: Kwargs) -> Handling:
    _patch.find_new_subclasses()
    _, error = yield None
    _native.expect_training()
    if error is None and args[0]._enabled:
        family.made(args[0])
        _added_terms.note_scaler(args[0])
    elif error is None:
        family.made_disabled(was_asked_for=(args[6] if len(args) > 6 else kwargs.get("enabled", True)) is True)


@handler("scaler.load_state_dict", _native.CALL_SCALER_LOAD, _native.BESIDE_THE_LOOP)
def _load_state_dict(args: Args, kwargs: Kwargs) -> Handling:
    _, error = yield None
    if error is None and args[0]._enabled:
        family.loaded(args[0])


@handler("scaler.get_scale", _native.CALL_GET_SCALE, _native.ON_TRACED_THREAD)
def _get_scale(args: Args, kwargs: Kwargs) -> Handling:
    if args[0]._enabled and not _managed.is_busy() and _patch.called_directly():
        family.scale_was_read(args[0])
    yield from ()


@handler("scaler.scale", _native.CALL_SCALE, _native.BESIDE_THE_LOOP)
def _scale(args: Args, kwargs: Kwargs) -> Handling:
    scaler, given = args[0], argument(args, kwargs, 1, "outputs")
    if not _is_traced(scaler, "scale"):
        return
    _open.add("scale")
    try:
        result, error = yield None
    finally:
        _open.discard("scale")
    if error is not None:
        return
    flags = _native.DIRECT if _patch.called_directly() else 0
    pairs = zip(given, result, strict=False) if isinstance(result, (list, tuple)) else [(given, result)]
    for loss, scaled in pairs:
        family.scaled(scaler, scaler._scale, loss, scaled, flags)


@handler("scaler.unscale_", _native.CALL_UNSCALE)
def _unscale(args: Args, kwargs: Kwargs) -> Handling:
    scaler = args[0]
    if not _is_traced(scaler, "unscale_"):
        return
    optimizer = argument(args, kwargs, 1, "optimizer")
    _optimizer.slot_of(optimizer)  # so that its gradients are known when the call fetches them
    _open.add("unscale_")
    try:
        _, error = yield _native.CHANGING
    finally:
        _open.discard("unscale_")
    flags = _flag_for(error) | (_native.IN_SCALER if "step" in _open else 0)
    family.unscaled(scaler, scale_of(scaler), optimizer, flags, error)


@handler("the scaler's check for inf", role=_native.ON_TRACED_THREAD)
def _check_inf(args: Args, kwargs: Kwargs) -> Handling:
    yield _native.IGNORED


def _found_inf(scaler: Any, optimizer: Any) -> bool:
    state = scaler._per_optimizer_states.get(id(optimizer), {})
    return any(found.tolist() not in (0, [0]) for found in state.get("found_inf_per_device", {}).values())


@handler("scaler.step", _native.CALL_SCALER_STEP)
def _step(args: Args, kwargs: Kwargs) -> Handling:
    scaler, optimizer = args[0], argument(args, kwargs, 1, "optimizer")
    if not _is_traced(scaler, "step"):
        return
    closure = "closure" in kwargs or _optimizer.starts_with_closure(optimizer, args[2:])
    flags = _native.WITH_CLOSURE if closure else 0
    _optimizer.guards.append(guard := family.guard(scaler, optimizer, flags))
    _open.add("step")
    try:
        _, error = yield None
    finally:
        _open.discard("step")
        _optimizer.guards.pop()
    if error is not None:
        family.refused(guard, flags | _flag_for(error), error)
    elif guard.slot not in (*guard.stepped, _native.NONE):
        # The scaler has just waited for the device, so reading its flag costs no further wait.
        _optimizer.record_unseen_step(optimizer, guard, _found_inf(scaler, optimizer))


@handler("scaler.update", _native.CALL_UPDATE)
def _update(args: Args, kwargs: Kwargs) -> Handling:
    scaler = args[0]
    if not _is_traced(scaler, "update"):
        return
    family.before_update(scaler, scale_of(scaler))
    _open.add("update")
    try:
        _, error = yield None
    finally:
        _open.discard("update")
    flags = _flag_for(error) | (0 if argument(args, kwargs, 1, "new_scale") is None else _native.SET)
    family.updated(scaler, scale_of(scaler), flags, error)


def install() -> None:
    scaler = torch.amp.GradScaler
    _patch.patch(scaler, "__init__", _init)
    _patch.patch(scaler, "load_state_dict", _load_state_dict)
    _patch.patch(scaler, "get_scale", _get_scale)
    _patch.patch(scaler, "_check_inf_per_device", _check_inf)
    _patch.patch_family(scaler, {"scale": _scale, "unscale_": _unscale, "step": _step, "update": _update})
