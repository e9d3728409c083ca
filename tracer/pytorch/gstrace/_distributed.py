"""Follows torch.distributed. No process group is ever kept, so that destroy_process_group() really frees it."""

import contextlib
import inspect
import weakref
from typing import Any

import torch
import torch.distributed as dist

from gstrace import _native, _patch
from gstrace._patch import Args, Handling, Kwargs, handler

_REDUCTIONS = "all_reduce", "all_reduce_coalesced", "reduce", "reduce_scatter", "reduce_scatter_tensor"

_open_reductions: list["weakref.ref[Any]"] = []  # one that the script has let go, it has waited for or never will
exchanged = 0  # elements that the script has reduced or broadcast outside backward passes
flat_shares: dict[int, float] = {}  # by the id of a parameter that FSDP1 has flattened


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
        is_flat = getattr(parameter, "_fsdp_flattened", False) or hasattr(parameter, "_is_flat_param")
        return flat_shares.get(id(parameter), 1.0) if is_flat else None
    mesh = parameter.device_mesh
    shards = 1
    for dimension, placement in enumerate(placements):
        shards *= 1 if placement.is_replicate() else mesh.size(dimension)
    return shards / dist.get_world_size()


def local_part(tensor: Any) -> Any:
    """ZeRO-3 leaves a parameter empty, and keeps this rank's part beside it."""
    part = getattr(tensor, "__dict__", {}).get("ds_tensor")
    return tensor if part is None else part


def share_of_replica() -> float:
    return 1 / dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1.0


def _exchange(args: Args, kwargs: Kwargs) -> Handling:
    global exchanged
    given = _patch.argument(args, kwargs, 0, "tensor")
    with torch._C.DisableTorchFunction():
        exchanged += sum(t.numel() for t in (given if type(given) is list else [given]) if isinstance(t, torch.Tensor))
    yield from ()


@handler("reductions", role=_native.ON_ANY_THREAD)
def _reduction(args: Args, kwargs: Kwargs) -> Handling:
    """A hook may start one in the backward pass that is still writing a gradient when the pass ends."""
    if not _native.in_backward():
        yield from _exchange(args, kwargs)
        return
    work, _ = yield None
    if isinstance(work, dist.Work):
        _open_reductions.append(weakref.ref(work))
        _native.expect_reductions()


def await_reductions() -> None:
    """On a device this only orders the current stream behind them."""
    while _open_reductions:
        if (work := _open_reductions.pop()()) is not None:
            with contextlib.suppress(RuntimeError):  # the script's own wait raises it again
                work.wait()


def install() -> None:
    for name in _REDUCTIONS if dist.is_available() else ():
        _patch.hook(inspect.unwrap(getattr(dist, name)), _reduction)
    if dist.is_available():
        _patch.hook(inspect.unwrap(dist.broadcast), handler("broadcasts", role=_native.ON_ANY_THREAD)(_exchange))
