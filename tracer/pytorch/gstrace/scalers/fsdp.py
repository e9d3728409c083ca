"""FSDP1 has a clip of its own, and shards over a group of ranks that depends on its strategy.

Its scaler is a GradScaler.
"""

import inspect
import sys
import weakref
from typing import Any

import torch.distributed as dist

from gstrace import _distributed, _native, _optimizer, _patch
from gstrace._patch import Args, Handling, Kwargs, handler

_sharding: list["weakref.ref[Any]"] = []  # handles of flat parameters that are split over several ranks


@handler("FSDP's sharding", role=_native.ON_ANY_THREAD)
def _shard(args: Args, kwargs: Kwargs) -> Handling:
    handle = args[0]
    shards = handle.world_size if handle.uses_sharded_strategy else 1
    for parameter in (handle.flat_param, *(handle.flat_param._params or ())):
        _distributed.flat_shares[id(parameter)] = shards / dist.get_world_size()
    if shards > 1:
        if not _sharding:  # most scripts only import FSDP, and their clips need not ask
            _optimizer.clips_see_a_shard.append(_gradients_are_in_shards)
        _sharding.append(weakref.ref(handle))
    yield from ()


def _gradients_are_in_shards() -> bool:
    """They are whole inside summon_full_params."""
    handles = (reference() for reference in _sharding)
    return any(each is not None and each._training_state.name != "SUMMON_FULL_PARAMS" for each in handles)


def install() -> None:
    wrapper = sys.modules["torch.distributed.fsdp.fully_sharded_data_parallel"].FullyShardedDataParallel
    _patch.hook(inspect.unwrap(wrapper.clip_grad_norm_), _patch.native_handler("FSDP's clip"))
    _patch.hook(inspect.unwrap(sys.modules["torch.distributed.fsdp._flat_param"].FlatParamHandle.shard), _shard)
