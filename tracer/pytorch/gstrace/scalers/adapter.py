"""What a library's file says of its scaler, in terms that are the same for all. A scale is a number or a tensor."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from gstrace import _loss, _native, _optimizer, _sites, _weak
from gstrace._patch import call


class Policy(NamedTuple):
    scale: Any
    growth: float
    backoff: float
    interval: float
    floor: float = math.nan
    hysteresis: float = 1
    flags: int = 0


def fixed(scale: Any) -> Policy:
    return Policy(scale, growth=1, backoff=1, interval=math.nan)


_families: list["Family"] = []


def forget_run() -> None:
    for family in _families:
        family._ids = _weak.Numbers()


class Family:
    """The scalers of one library. `flags` and `error` are those of the library's call, which has just ended."""

    def __init__(self, name: str, policy_of: Callable[[Any], Policy]) -> None:
        self._name, self._policy_of, self._ids = name, policy_of, _weak.Numbers()
        _families.append(self)

    def _record_policy(self, kind: int, scaler: Any, number: int) -> None:
        *numbers, flags = self._policy_of(scaler)
        _native.record((kind, _sites.user_site(), flags, number, _native.name_text(self._name)), _native.NONE, *numbers)

    def made(self, scaler: Any) -> None:
        self._ids.set(scaler, number := _native.new_scaler())
        self._record_policy(_native.CALL_SCALER_NEW, scaler, number)

    def made_disabled(self, was_asked_for: bool) -> None:
        flags = _native.DISABLED | (_native.TURNED_OFF if was_asked_for else 0)
        made = _native.CALL_SCALER_NEW, _sites.user_site(), flags, _native.NONE
        _native.record((*made, _native.name_text(self._name)))

    def loaded(self, scaler: Any) -> None:
        self._record_policy(_native.CALL_SCALER_LOAD, scaler, self.id_of(scaler))

    def id_of(self, scaler: Any) -> int:
        number = self._ids.get(scaler)
        if number is None:  # unpickled or copied, so it came with a state
            self._ids.set(scaler, number := _native.new_scaler())
            self.loaded(scaler)
        return number

    def scale_was_read(self, scaler: Any) -> None:
        _native.record(call(_native.CALL_GET_SCALE, 0, scaler=self.id_of(scaler)))

    def scaled(self, scaler: Any, scale: Any, loss: Any, scaled_loss: Any, flags: int = 0) -> None:
        """A backward pass carries the scale only if its graph turns out to hold `scaled_loss`."""
        scaling = call(_native.CALL_SCALE, _sites.user_site(), flags, self.id_of(scaler))
        _loss.tag(scaled_loss, _native.scale(scaling, scale, loss))

    @contextlib.contextmanager
    def scaling_within(self, scaler: Any, loss: Any) -> Iterator[Callable[[Any], None]]:
        """Around a call that may multiply the loss and run backward on it. The scale is read from the graph.

        Gives a function for a product that the call returns instead.
        """
        since = torch._C._autograd._get_sequence_nr()

        def claim(product: Any) -> None:
            if (scale := _loss.factor_since(product, since)) is not None:
                self.scaled(scaler, scale, loss, product)

        _loss.claimants.append(claim)
        try:
            yield claim
        finally:
            _loss.claimants.pop()

    def unscaled(self, scaler: Any, scale: Any, optimizer: Any, flags: int, error: BaseException | None) -> None:
        unscaling = call(_native.CALL_UNSCALE, _sites.user_site(), flags, self.id_of(scaler), error)
        _native.unscale(unscaling, _optimizer.slot_of(optimizer), scale)

    def guard(self, scaler: Any, optimizer: Any, flags: int) -> _optimizer.Guard:
        """Before the call in which the scaler decides whether the optimizer steps."""
        guard = _optimizer.Guard(self.id_of(scaler), _sites.user_site(), _optimizer.slot_of(optimizer), [])
        _native.record(call(_native.CALL_SCALER_STEP, guard.site, flags, guard.scaler), guard.slot)
        return guard

    def refused(self, guard: _optimizer.Guard, flags: int, error: BaseException) -> None:
        _native.record(call(_native.CALL_SCALER_STEP, guard.site, flags, guard.scaler, error), guard.slot)

    def before_update(self, scaler: Any, scale: Any) -> None:
        self.id_of(scaler)
        _native.before_update(scale)

    def updated(self, scaler: Any, scale: Any, flags: int, error: BaseException | None) -> None:
        _native.update(call(_native.CALL_UPDATE, _sites.user_site(), flags, self.id_of(scaler), error), scale)
        _loss.end_update()
