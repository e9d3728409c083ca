"""The torch backend: statistics from torch ops on any device, which reach the host by asynchronous copies.

A small tensor is copied whole, and the host's kernel reads it. A larger one is reduced where it is, by two reads and
with no copy, to a summary from which native/torch_backend.c makes what statistics it can.
"""

import ctypes
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from gstrace import _native, _tensors

# A tensor that is copied whole gets exact counts of inf and NaN. For an activation only its size may decide that,
# because a bad value that a model hands to its own next step is recognised by those counts.
_SMALL_ACTIVATION = 4096  # elements
_SMALL_GRADIENT = 1024  # elements; most biases
_SPARE_BYTES = 1 << 16  # of a launch's larger gradients, from the loss backwards: all those of a toy model

# Temporaries may take this share of the bytes that a launch reads. Gradients are at most half of a job's memory.
_SCRATCH_SHARE = 1 / 64
_LEAST_SCRATCH_BYTES = 4096
_MOST_SCRATCH_BYTES = 1 << 20
_SMALLEST_BLOCK_BYTES = 512  # what torch's allocator takes for one number
_FOREACH_TENSORS = 110  # as many as one foreach kernel takes

_ROW = 1024  # elements whose squares fp32 adds up to within 1e-6
_FP32_PEAKS = 1e-12, 1e13  # between these, the squares that matter neither vanish nor overflow in fp32
_DTYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64  # in the order of gs_dtype


class _Probe(NamedTuple):
    tensor: torch.Tensor
    ticket: int
    full: bool


class _Summary(NamedTuple):
    """What native/torch_backend.c takes for a tensor that was not copied."""

    ticket: int
    high: float
    low: float = 0
    norm: float = 0
    sum_without_nan: float = math.inf  # shows an inf that a NaN hides from the extremes; unless taken, there may be one
    least_magnitude: float = -1  # unless taken


class _Copies(NamedTuple):
    """Tensors, one after the other."""

    values: torch.Tensor
    tickets: list[int]
    counts: list[int]

    def unpack(self) -> list[tuple[Any, ...]]:
        values = self.values.cpu()
        data, dtype = ctypes.string_at(torch._C.TensorBase.data_ptr(values), values.nbytes), _DTYPES.index(values.dtype)
        return [(data, dtype, list(zip(self.tickets, self.counts, strict=True)))]


class _Summaries(NamedTuple):
    """Each field for all of the tensors, and then the next field."""

    values: torch.Tensor
    tickets: list[int]
    fields: tuple[str, ...]

    def unpack(self) -> list[tuple[Any, ...]]:
        rows = zip(self.tickets, *self.values.cpu().view(len(self.fields), -1).tolist(), strict=True)
        return [_Summary(ticket, **dict(zip(self.fields, row, strict=True))) for ticket, *row in rows]


_Parcel = _Copies | _Summaries


def _in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    """Contiguous if it is dense, as a transposed or channels_last tensor is."""
    return tensor if tensor.is_contiguous() else tensor.permute(sorted(range(tensor.dim()), key=tensor.stride)[::-1])


def _pieces(tensor: torch.Tensor, most: int) -> list[torch.Tensor]:
    """Views of at most so many elements. Flattening a tensor with gaps would copy all of it."""
    if tensor.numel() <= most:
        return [tensor]
    if tensor.is_contiguous():
        return list(tensor.view(-1).split(most))
    rows = most // tensor[0].numel()
    return list(tensor.split(rows)) if rows else [piece for row in tensor.unbind() for piece in _pieces(row, most)]


def _norm_by_pieces(tensor: torch.Tensor, scratch: int) -> torch.Tensor:
    """torch copies what it widens, so that is done a piece at a time. MPS has no fp64."""
    wide = torch.float32 if tensor.is_mps else torch.float64
    norm = tensor.new_zeros((), dtype=wide)
    for piece in _pieces(tensor, scratch // wide.itemsize):
        norm.hypot_(torch.linalg.vector_norm(piece, dtype=wide))
    return norm


def _needs_more_than_fp32(low: torch.Tensor, high: torch.Tensor) -> bool:
    """Only on the host can a result be looked at without waiting."""
    peak = max(map(abs, torch.stack([low, high]).tolist())) if high.is_cpu else 0
    return 0 < peak < _FP32_PEAKS[0] or _FP32_PEAKS[1] < peak < math.inf


def _norm(tensor: torch.Tensor, low: torch.Tensor, high: torch.Tensor, scratch: int) -> torch.Tensor:
    if tensor.is_cuda and tensor.is_contiguous():
        return torch._foreach_norm([tensor], 2, dtype=torch.float64)[0]
    if not tensor.is_contiguous() or tensor.itemsize < torch.float32.itemsize or _needs_more_than_fp32(low, high):
        return _norm_by_pieces(tensor, scratch)
    rows, rest = tensor.view(-1).tensor_split([tensor.numel() // _ROW * _ROW])
    squares: torch.Tensor = torch.linalg.vector_norm(rows.view(-1, _ROW), dim=1).square_()
    return squares.sum().sqrt_().hypot_(torch.linalg.vector_norm(rest))


def _summarise_one(probe: _Probe, scratch: int, alone: bool) -> _Summaries:
    """A zero is looked for only in a tensor that is launched alone: gradients come in numbers, and nobody asks them."""
    tensor = probe.tensor
    low, high = torch.aminmax(tensor) if tensor.is_contiguous() else (tensor.amin(), tensor.amax())  # aminmax copies
    found = {"low": low, "high": high}
    if math.isnan(high.view(1).tolist()[0]) if tensor.is_cpu else not probe.full:
        found["sum_without_nan"] = tensor.nansum(dtype=torch.float32 if tensor.dtype == torch.float16 else None)
    if probe.full:
        found["norm"] = _norm(tensor, low, high, scratch)
    if probe.full and alone:
        found["least_magnitude"] = torch.linalg.vector_norm(tensor, -math.inf)
    return _Summaries(torch.stack(list(found.values())), [probe.ticket], tuple(found))


def _summarise_many(probes: list[_Probe]) -> _Summaries:
    """On CUDA and ROCm, a foreach kernel widens each element as it reads it."""
    tensors = [probe.tensor for probe in probes]
    found = [norm for order in (math.inf, 2) for norm in torch._foreach_norm(tensors, order, dtype=torch.float64)]
    return _Summaries(torch.stack(found), [probe.ticket for probe in probes], ("high", "norm"))


def _copy(probes: list[_Probe]) -> _Copies:
    flat = [probe.tensor.reshape(-1) for probe in probes]
    values = torch.cat(flat) if len(flat) > 1 else flat[0]
    return _Copies(values, [probe.ticket for probe in probes], [len(each) for each in flat])


def _runs(probes: list[_Probe], most_bytes: int) -> Iterator[list[_Probe]]:
    start = size = 0
    for end, probe in enumerate(probes):
        if size and size + probe.tensor.nbytes > most_bytes:
            yield probes[start:end]
            start, size = end, 0
        size += probe.tensor.nbytes
    if probes:
        yield probes[start:]


def _read(probes: list[_Probe], alone: bool) -> Iterator[_Parcel]:
    """For tensors of one device and type. A parcel's memory is free again before the next parcel is made."""
    share = int(_SCRATCH_SHARE * sum(probe.tensor.nbytes for probe in probes))
    scratch, spare = min(max(share, _LEAST_SCRATCH_BYTES), _MOST_SCRATCH_BYTES), _SPARE_BYTES
    small, dense = [], []
    for probe in reversed(probes):
        tensor = probe.tensor
        if tensor.numel() <= (_SMALL_GRADIENT if probe.full else _SMALL_ACTIVATION):
            small.append(probe)
        elif probe.full and tensor.nbytes <= spare:
            small.append(probe)
            spare -= tensor.nbytes
        elif probe.full and not alone and tensor.is_cuda and tensor.is_contiguous():
            dense.append(probe)
        else:
            yield _summarise_one(probe, scratch, alone)
    yield from map(_copy, _runs(small, scratch))
    most = min(scratch // (2 * _SMALLEST_BLOCK_BYTES), _FOREACH_TENSORS)
    for start in range(0, len(dense), most):
        yield _summarise_many(dense[start : start + most])


def _current_stream(device: torch.device) -> Any:
    """None on the CPU and on MPS."""
    current = None if device.type == "cpu" else getattr(torch.get_device_module(device), "current_stream", None)
    return current(device) if current else None


def to_pinned_memory(values: torch.Tensor) -> torch.Tensor:
    return torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=True).copy_(values, non_blocking=True)


def _wait_for(event: Any) -> bool:
    """Polls, so that the wait can be given up while a stream hangs."""
    if event is None or event.query():
        return True
    while not event.query():
        if not _native.pause():
            return False
    event.synchronize()  # returns at once, and shows a profiler that there was a wait
    return True


class Device:
    """The four calls of a backend; see tracer/runtime/backend.h.

    It never makes a stream current, since putting the old one back would set the device, and so make a context there.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._queue: list[_Probe] = []
        self._parcels: list[_Parcel] = []
        self._streams: set[Any] = set()
        self._sealed: deque[tuple[list[_Parcel], list[Any]]] = deque()

    def submit(self, tensor: torch.Tensor, ticket: int, full: bool) -> bool:
        if tensor.is_meta or _tensors.is_transformed(tensor):
            return False
        if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
            _native.note("Work that was captured in a CUDA graph could not be probed.")
            return False
        self._queue.append(_Probe(tensor, ticket, full))
        return True

    @_tensors.unobserved
    def launch(self) -> None:
        queue, self._queue = self._queue, []
        groups = defaultdict(list)
        for tensor, ticket, full in queue:
            groups[tensor.device, tensor.dtype].append(_Probe(_in_memory_order(tensor), ticket, full))
        for (device, _), probes in groups.items():
            stream = _current_stream(device)
            self._streams.add(stream)
            send = torch.clone if stream is None else to_pinned_memory
            for parcel in _read(probes, alone=len(queue) == 1):
                self._parcels.append(parcel._replace(values=send(parcel.values)))
                del parcel

    def seal(self) -> None:
        events = [None if stream is None else stream.record_event() for stream in self._streams]
        self._sealed.append((self._parcels, events))
        self._parcels, self._streams = [], set()

    @_tensors.unobserved
    def collect(self, wait: bool) -> list[tuple[Any, ...]] | None:
        """Without events to ask, as on the CPU, a batch counts as there once the next one has been sealed."""
        parcels, events = self._sealed[0]
        if not wait and not all(len(self._sealed) > 1 if event is None else event.query() for event in events):
            return None
        has_arrived = all(map(_wait_for, events))
        self._sealed.popleft()
        return [result for parcel in parcels for result in parcel.unpack()] if has_arrived else []
