"""What native/precision needs to know of 16-bit state: whose it is, and whether plain Adam updates it."""

from collections.abc import Iterable
from typing import Any

import torch

from gstrace import _models, _native, _registry, _sites

_ADAMS = "torch.optim.adam", "torch.optim.adamw"
_NARROW = torch.float16, torch.bfloat16


def see_first_step(optimizer: Any, slot: int) -> None:
    """A schedule keeps its peak in the group, and a script that sets the rate by hand mostly gives it at the start."""
    for group in optimizer.param_groups if type(optimizer).step.__module__ in _ADAMS else ():
        if weights := [each for each in group["params"] if each.dtype in _NARROW and each.grad is not None]:
            planned = [group[key] for key in ("initial_lr", "max_lr") if key in group] or [optimizer.defaults["lr"]]
            rate = max(map(float, (group["lr"], *planned)))
            beta2, is_fused = float(group["betas"][1]), bool(group.get("fused"))
            _native.see_narrow_adam(slot, _sites.user_site(), weights, rate, beta2, is_fused)


def _holds(tensor: Any, address: int) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided or tensor.is_nested:
        return False
    return bool(tensor.dtype in _NARROW and 0 <= address - tensor.data_ptr() < tensor.nbytes)


def _find(rows: Iterable[_models.StateRow], address: int) -> tuple[int, str, bool] | None:
    found = (row for row in rows if _holds(row[3], address))
    return next(((module, name, role == _native.ROLE_OPTIMIZER) for module, name, role, _ in found), None)


def owner_of_memory(address: int) -> tuple[int, str, bool] | None:
    """A moving average's model may never have run, and so may have no names yet."""
    if not (owner := _find(_registry.list_state(), address)):
        _models.register_holder(lambda parameter: _holds(parameter, address))
    return owner or _find(_models.list_state(), address)
