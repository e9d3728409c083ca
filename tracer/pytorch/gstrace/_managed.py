"""Updates that a library makes in one call: it unscales, clips and steps the real optimizer on copies of its own.

The gradients are probed as the library finds them, and again as the real optimizer gets them. An update was skipped if
that optimizer never ran. The calls in between are the library's own business.
"""

import abc
import contextlib
import sys
import traceback
import weakref
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gstrace import _native, _registry, _sites
from gstrace._patch import Args, Handling, Kwargs, Outcome, call, handler

TITLES = {"deepspeed": "DeepSpeed", "megatron": "Megatron"}


class Scaling(NamedTuple):
    family: Any  # of scalers/adapter.py
    scaler: Any
    scale: Any  # a number, or a tensor that the library will not change in place


class Manager(abc.ABC):
    """Stands for a library's optimizer, and lives as long as its owner.

    It must hold no parameter, since their hooks refer to the owner.
    """

    library: str  # its package, by which the analyzer knows it too

    def __init__(self, owner: Any, optimizers: Iterable[Any], ignores_grad: bool) -> None:
        self.owner = weakref.ref(owner, self._forget)
        self.step_flags = 0
        _native.expect_training()
        self.slot = _registry.open_managed(self, optimizers, ignores_grad)

    def _forget(self, _: object) -> None:
        if _registry.managers.get(self.slot) is self:
            _registry.forget(self.slot)
        self.owner = weakref.ref(set())  # the callback held this object

    @property
    @abc.abstractmethod
    def param_groups(self) -> list[dict[str, Any]]:
        """With the model's own parameters."""

    @abc.abstractmethod
    def shares(self) -> list[float | None]:
        """For each parameter, as _distributed.share_of gives it; 0 if another rank counts it."""

    @abc.abstractmethod
    def gradients(self) -> dict[int, Any] | None:
        """This rank's part of each parameter's gradient, by the parameter's id. None if they are in `.grad`."""

    @abc.abstractmethod
    def scaling(self) -> Scaling | None: ...

    @abc.abstractmethod
    def clip_threshold(self) -> float:
        """0 for none."""

    @abc.abstractmethod
    def learning_rate(self) -> Any: ...

    def stepped_unseen(self, result: Any) -> bool:
        """The library's word that an update was applied, though the real optimizer's `step` was not called."""
        return False

    def is_a_skip(self, error: BaseException) -> bool:
        return False

    def cleared(self) -> None:
        _native.zero(call(_native.CALL_ZERO, _sites.user_site()), self.slot)


@dataclass
class _Update:
    manager: Manager
    is_scaled: bool
    steps: int = 0
    in_step: bool = False
    found_inf: list[Any] = field(default_factory=list)  # of a fused optimizer, which skips by itself


business: list[_Update | None] = []  # None for other business of a library's


def is_busy() -> bool:
    return bool(business)


@contextlib.contextmanager
def busy(update: _Update | None = None) -> Iterator[None]:
    business.append(update)
    try:
        yield
    finally:
        business.pop()


def manager_of(owner: Any) -> Any:
    _registry.open_announced()
    return next((each for each in _registry.managers.values() if each.owner() is owner), None)


def report_untraced(what: str, flags: int = 0) -> None:
    _native.record((_native.CALL_UNTRACED, _sites.user_site(), flags, _native.NONE, _native.name_text(what)))


def _calling_packages() -> Iterator[str]:
    """From the innermost call outwards."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if (package := str(frame.f_globals.get("__name__")).partition(".")[0]) not in ("gstrace", "torch"):
            yield package


def is_stray_step(slot: int) -> bool:
    """Whether a library's real optimizer steps outside any update that is known here, as in a version that has moved.

    Its gradients are not the model's, so no row is made of it.
    """
    if slot in _registry.managers:
        package = _registry.managers[slot].library
    elif (package := next(_calling_packages(), "")) not in TITLES:
        return False
    if package in _calling_packages():
        report_untraced(f"a step of {TITLES[package]}'s optimizer from an unknown place")
    else:
        report_untraced(f"the script's step of the optimizer inside {TITLES[package]}'s", _native.DIRECT)
    _native.go_blind(_native.CALL_BLIND)
    return True


@handler("a library's handling of gradients", role=_native.ON_TRACED_THREAD)
def own_business(args: Args, kwargs: Kwargs) -> Handling:
    yield _native.IGNORED


@handler("a library's backward passes")
def around_backward(args: Args, kwargs: Kwargs) -> Handling:
    yield _native.IGNORED


def given(gradients: list[Any], factor: float = 1) -> Handling:
    """Around a step of the real optimizer, which will multiply these by `factor`."""
    update = business[-1] if business else None
    if update is None or update.in_step:
        return
    if update.steps == 0:
        _native.before_step(update.manager.slot, _native.STEP_CHECKED if update.is_scaled else _native.STEP_UNGUARDED)
    _native.given_gradients(update.manager.slot, gradients, factor)
    update.steps += 1
    update.in_step = True
    try:
        yield _native.IGNORED
    finally:
        update.in_step = False


def inner_step(args: Args, kwargs: Kwargs) -> Handling:
    optimizer = args[0]
    own = vars(optimizer)
    gradients = [getattr(each, "decoupled_grad", each.grad) for each in _registry.parameters_of(optimizer)]
    factor = kwargs.get("grad_scale", 1)  # of DeepSpeed's CPU Adam
    if own.get("grad_scale") is not None:  # a fused optimizer of torch's, under a GradScaler
        factor = 1 / own["grad_scale"].item()
    if own.get("found_inf") is not None and (update := business[-1]):
        update.found_inf.append(own["found_inf"])
    yield from given([each for each in gradients if each is not None], factor)


def update(manager: Manager) -> Generator[Any, Outcome, bool]:
    """Around the call that makes the update. Gives whether the call returned."""
    scaling, site, slot = manager.scaling(), _sites.user_site(), manager.slot
    scaler = scaling.family.id_of(scaling.scaler) if scaling else _native.NONE
    rate, progress = manager.learning_rate(), _Update(manager, scaling is not None)
    _native.begin_managed(slot)
    with busy(progress):
        result, error = yield _native.IGNORED
    flags = manager.step_flags | (_native.IN_SCALER if scaling else 0)
    manager.step_flags = 0
    if error is not None and not manager.is_a_skip(error):
        _native.step(call(_native.CALL_STEP, site, flags | _native.CUT_SHORT, scaler, error), slot, None, rate)
        return False

    skipped = progress.steps == 0 and (error is not None or not manager.stepped_unseen(result))
    if progress.steps == 0:
        _native.before_step(slot, _native.STEP_SKIPPED if skipped else _native.STEP_CHECKED)
    step = _native.CALL_STEP, site, flags | (_native.SKIPPED if skipped else 0), scaler
    stepping = *step, _native.name_text(manager.library)
    _native.end_managed(stepping, slot, scaling and scaling.scale, manager.clip_threshold())
    _native.step(stepping, slot, next(iter(progress.found_inf), None), rate)
    if scaling and (after := manager.scaling()):
        scaling.family.updated(after.scaler, scaling.scale, after.scale)
    return error is None
