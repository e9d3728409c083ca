"""Says which optimizers DDP is to keep alike across ranks, and whether the script exchanges as much by itself."""

import zlib
from typing import Any

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from gstrace import _distributed, _models, _native, _patch, _registry

_sizes: dict[int, int] = {}  # by slot: the elements of its weights
_exchanged_at: dict[int, int] = {}  # by slot, at its last step


def _identity(wrapper: Any, parameters: list[Any]) -> int:
    """Equal on the ranks whose gradients are averaged together. 0 unless DDP averages all of them in its own way."""
    positions = {id(parameter): index for index, parameter in enumerate(wrapper._module_parameters)}
    own = [positions.get(id(parameter)) for parameter in parameters if parameter.requires_grad]
    if not own or None in own or wrapper._comm_hooks:
        return 0
    return zlib.crc32(repr((dist.get_process_group_ranks(wrapper.process_group), own)).encode()) >> 1


def _announce() -> None:
    if not (dist.is_available() and dist.is_initialized()):
        return
    wrappers = [each for each in _models.wrappers() if isinstance(each, DistributedDataParallel)]
    for optimizer, slot in _registry.own_optimizers():
        parameters = _registry.parameters_of(optimizer)
        if identity := next(filter(None, (_identity(each, parameters) for each in wrappers)), 0):
            _sizes[slot] = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
            _native.record((_native.CALL_REPLICAS, 0, 0, _native.NONE, identity), slot)


def is_counting() -> bool:
    return bool(_sizes)


def note_step(slot: int) -> None:
    if slot in _sizes:
        if 2 * (_distributed.exchanged - _exchanged_at.get(slot, _distributed.exchanged)) >= _sizes[slot]:
            _native.record(_patch.call(_native.CALL_REPLICAS, 0, _native.EXCHANGED), slot)
        _exchanged_at[slot] = _distributed.exchanged


def forget_run() -> None:
    _sizes.clear()
    _exchanged_at.clear()


def install() -> None:
    _registry.model_checks.append(_announce)
