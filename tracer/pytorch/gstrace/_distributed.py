"""Reads the default process group. It is never kept, so that destroy_process_group() really frees it."""

from typing import Any

import torch.distributed as dist

from gstrace import _native


def collectives() -> int:
    """How many this rank has started, or -1. Also tells the runtime the rank."""
    group: Any = dist.GroupMember.WORLD if dist.is_available() else None
    if group is None:
        return -1
    _native.set_rank(group.rank(), group.size())
    try:
        return int(group._get_sequence_number_for_group())
    except RuntimeError:  # a backend that keeps no count, such as MPI
        return 0


def share_of(parameter: Any) -> float | None:
    """For a parameter that is split over ranks: one over the number of ranks that hold the same values."""
    placements = getattr(parameter, "placements", None) if type(parameter).__name__ == "DTensor" else None
    if placements is None:
        return 1.0 if getattr(parameter, "_fsdp_flattened", False) or hasattr(parameter, "_is_flat_param") else None
    mesh = parameter.device_mesh
    shards = 1
    for dimension, placement in enumerate(placements):
        shards *= 1 if placement.is_replicate() else mesh.size(dimension)
    return shards / dist.get_world_size()


def share_of_replica() -> float:
    return 1 / dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1.0
