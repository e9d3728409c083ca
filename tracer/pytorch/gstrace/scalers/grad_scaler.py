"""PyTorch's GradScaler and its subclasses. native/loop/scaler.c handles the methods that every step calls."""

from typing import Any

import torch

from gstrace import _added_terms, _managed, _native, _optimizer, _patch, _sites
from gstrace._patch import Args, Handling, Kwargs, handler
from gstrace.scalers.adapter import Family, Policy


def is_refusal(error: BaseException) -> bool:
    """That comes from a `raise` or an `assert` in the scaler's own code. Ctrl-C often lands there too."""
    if error.__traceback__ is None:
        return True
    raiser = _sites.raiser_of(error)
    return raiser is not None and "grad_scaler" in raiser.f_code.co_filename


def has_torchs_step(args: Args, kwargs: Kwargs) -> bool:
    """A subclass's own step may unscale inside a closure, as Composer's does."""
    return str(getattr(type(args[0]).step, "__module__", "")).startswith("torch.")


def pair_up(losses: Any, scaled: Any) -> list[tuple[Any, Any]]:
    return list(zip(losses, scaled, strict=False))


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
    if args[0]._enabled and not _managed.is_busy() and _native.called_directly():
        family.scale_was_read(args[0])
    yield from ()


@handler("the scaler's check for inf", role=_native.ON_TRACED_THREAD)
def _check_inf(args: Args, kwargs: Kwargs) -> Handling:
    yield _native.IGNORED


def _flags_of_inf(scaler: Any, optimizer: Any) -> list[Any]:
    return list(scaler._per_optimizer_states.get(id(optimizer), {}).get("found_inf_per_device", {}).values())


def flag_of_inf(scaler: Any, optimizer: Any) -> Any:
    return next(iter(_flags_of_inf(scaler, optimizer)), None)


def record_unseen_step(scaler: Any, optimizer: Any, slot: int, site: int, number: int) -> None:
    """The scaler has just waited for the device, so reading its flag costs no further wait."""
    found_inf = any(found.tolist() not in (0, [0]) for found in _flags_of_inf(scaler, optimizer))
    _optimizer.record_unseen_step(optimizer, slot, site, number, found_inf)


def install() -> None:
    scaler = torch.amp.GradScaler
    _patch.patch(scaler, "__init__", _init)
    _patch.patch(scaler, "load_state_dict", _load_state_dict)
    _patch.patch(scaler, "get_scale", _get_scale)
    _patch.patch(scaler, "_check_inf_per_device", _check_inf)
    methods = "scale", "unscale_", "step", "update"
    _patch.patch_family(scaler, {name: _patch.native_handler(f"scaler.{name}") for name in methods})
