"""What a library's file says of its scaler, in terms that are the same for all. A scale is a number or a tensor."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from gstrace import _loss, _native, _sites, _weak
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
    """The scalers of one library."""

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

    @contextlib.contextmanager
    def scaling_within(self, scaler: Any, loss: Any) -> Iterator[Callable[[Any], None]]:
        """Around a call that may multiply the loss and run backward on it. The scale is read from the graph.

        Gives a function for a product that the call returns instead.
        """
        since = torch._C._autograd._get_sequence_nr()

        def claim(product: Any) -> None:
            if (scale := _native.factor_since(product, since)) is not None:
                scaling = call(_native.CALL_SCALE, _sites.user_site(), scaler=self.id_of(scaler))
                _native.scale(scaling, scale, loss, product)

        _loss.claimants.append(claim)
        try:
            yield claim
        finally:
            _loss.claimants.pop()

    def updated(self, scaler: Any, before: Any, after: Any) -> None:
        updating = call(_native.CALL_UPDATE, _sites.user_site(), scaler=self.id_of(scaler))
        _native.update(updating, before, after)
