"""Finds what the script adds to gradients without having computed it from them or from the scale, such as noise."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from gstrace import _native, _ops, _sites
from gstrace._tensors import storage_of

_ADDING = frozenset(["add", "sub", "foreach_add", "foreach_sub"])


@dataclass
class _Edit:
    """What has been heard since the script fetched a gradient."""

    derived: set[int] = field(default_factory=set)  # storages
    sums: set[int] = field(default_factory=set)
    has_numbers: bool = False  # that were read from gradients or the scale, and that any later term may depend on
    site: int = 0


_edit = _Edit()
_scalers: list["weakref.ref[Any]"] = []


def note_scaler(scaler: Any) -> None:
    _scalers[:] = [*(each for each in _scalers if each() is not None), weakref.ref(scaler)]


def _flat(values: Any) -> list[Any]:
    return [item for value in values for item in (value if type(value) in (list, tuple) else [value])]


def hear(op: str, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any, is_gradient: Callable[..., bool]) -> bool:
    """Gives whether the op has added such a term."""
    sources = _edit.derived | {storage_of(getattr(each(), "_scale", None)) for each in _scalers} - {0}
    others = [value for value in _flat(args) if not is_gradient(value)]
    takes_gradient = is_gradient(args) and not (op.endswith("_like") or op.startswith("new_"))
    takes_derived = any(storage_of(value) in sources for value in others)
    outputs = {storage_of(value) for value in _flat([output])} - {0}
    if takes_gradient or takes_derived:
        _edit.derived |= outputs
        _edit.has_numbers |= op in _ops.READING
    else:
        _edit.derived -= outputs
    terms = [value for value in others if isinstance(value, torch.Tensor)]
    if op not in _ADDING or not (takes_gradient and terms) or takes_derived or _edit.has_numbers:
        return False
    numbers: list[Any] = [value for value in (*others, kwargs.get("alpha")) if type(value) in (int, float)]
    for term in terms:
        _native.add_term(term, abs(math.prod(numbers)))
    _edit.sums |= outputs
    _edit.site = _sites.user_site()
    return True


def finish(storages_of_gradients: Callable[[], set[int]]) -> None:
    """A sum counts only if it is a gradient now."""
    global _edit
    if _edit.sums:
        _native.end_terms(_sites.with_block(_edit.site, 0) if _edit.sums <= storages_of_gradients() else 0)
    _edit = _Edit()
