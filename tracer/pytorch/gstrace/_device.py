"""The torch backend: statistics from batched torch ops on any device, with one asynchronous copy per batch.

Tensors are copied into the rows of a staging buffer, which a dozen ops reduce whenever it is full. The columns of a
result row are those of `row` in native/torch_backend.c, which joins the rows of each tensor.
"""

import contextlib
import ctypes
import math
from collections import deque
from typing import Any

import torch

from gstrace import _native, _tensors

_WIDTH = 512
_ROWS = 8192  # 16 MB of fp32 at most, and twice that while it is reduced
_FIRST_ROWS = 64
_LARGE = 1 << 18  # elements, from which an activation gets only its extremes taken: one read and no copy

Probe = tuple[int, int, int]  # ticket, rows, elements
Parcel = tuple[torch.Tensor, list[Probe], Any]


def _reduce(values: torch.Tensor) -> torch.Tensor:
    counts = [mask.sum(1) for mask in (values.isinf(), values.isneginf(), values.isnan(), values != 0)]
    finite = values.abs().nan_to_num_(0, 0, 0)
    peak = finite.amax(1, keepdim=True)
    squares = finite.div_(peak.masked_fill(peak == 0, 1)).square_().sum(1)
    return torch.stack([*(count.to(values.dtype) for count in counts), peak[:, 0], squares, values[:, 0]], 1)


def _rows_of_extremes(extremes: torch.Tensor) -> torch.Tensor:
    """Counts are negative, which stands for "some"."""
    low, high = extremes.unbind(1)
    below, above, nan = (-mask.to(extremes.dtype) for mask in (low.isneginf(), high.isposinf(), high.isnan()))
    peak, nothing = extremes.abs().nan_to_num_(0, 0, 0).amax(1), torch.zeros_like(low)
    return torch.stack([below + above, below, nan, nothing, peak, nothing, nothing], 1)


def _pieces(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Views that each fit the buffer. Flattening a tensor with gaps would copy all of it."""
    if tensor.numel() <= _ROWS * _WIDTH:
        return [tensor]
    if tensor.is_contiguous():
        return list(tensor.view(-1).split(_ROWS * _WIDTH))
    rows = _ROWS * _WIDTH // tensor[0].numel()
    return list(tensor.split(rows)) if rows else [piece for row in tensor.unbind() for piece in _pieces(row)]


def _in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    """Contiguous if it is dense, as a transposed or channels_last tensor is."""
    return tensor if tensor.is_contiguous() else tensor.permute(sorted(range(tensor.dim()), key=tensor.stride)[::-1])


class _Stage:
    """The work on one stream of one device, in one precision."""

    def __init__(self, device: torch.device, dtype: torch.dtype, stream: Any) -> None:
        self.stream = stream
        self.buffer = torch.zeros(_FIRST_ROWS * _WIDTH, device=device, dtype=dtype)
        self.used = 0
        self.copies: tuple[list[torch.Tensor], list[torch.Tensor]] = [], []
        self.results: list[torch.Tensor] = []
        self.probes: list[Probe] = []
        self.extremes: list[torch.Tensor] = []
        self.extreme_probes: list[Probe] = []

    def copy_in(self) -> None:
        for dtype in {source.dtype for source in self.copies[1]}:
            pairs = [pair for pair in zip(*self.copies, strict=True) if pair[1].dtype == dtype]
            torch._foreach_copy_([target for target, _ in pairs], [source for _, source in pairs])
        self.copies = [], []

    def _empty_buffer(self) -> None:
        self.copy_in()
        if self.used:
            filled = self.buffer[: self.used * _WIDTH]
            self.results.append(_reduce(filled.view(-1, _WIDTH)))
            filled.zero_()
            self.used = 0

    def _place(self, piece: torch.Tensor) -> int:
        rows = math.ceil(piece.numel() / _WIDTH)
        if (self.used + rows) * _WIDTH > len(self.buffer):
            wanted = min(_ROWS, 2 * (self.used + rows)) * _WIDTH
            self._empty_buffer()
            if wanted > len(self.buffer):
                self.buffer = self.buffer.new_zeros(wanted)
        start = self.used * _WIDTH
        self.copies[0].append(self.buffer[start : start + piece.numel()].view(piece.shape))
        self.copies[1].append(piece)
        self.used += rows
        return rows

    def add(self, tensor: torch.Tensor, ticket: int, full: bool) -> None:
        tensor, count = _in_memory_order(tensor), tensor.numel()
        if count >= _LARGE and not full:
            pieces = [tensor] if tensor.is_contiguous() else _pieces(tensor)  # aminmax copies what has gaps
            self.extremes += [extreme for piece in pieces for extreme in torch.aminmax(piece)]
            self.extreme_probes.append((ticket, len(pieces), count))
        else:
            self.probes.append((ticket, sum(map(self._place, _pieces(tensor))), count))

    def _send(self) -> Parcel:
        self._empty_buffer()
        if self.extremes:
            self.results.append(_rows_of_extremes(torch.stack(self.extremes).to(self.buffer.dtype).view(-1, 2)))
        rows, arrived = torch.cat(self.results), None
        if self.stream is not None:
            rows = torch.empty_like(rows, device="cpu", pin_memory=True).copy_(rows, non_blocking=True)
            arrived = self.stream.record_event()
        parcel = rows, self.probes + self.extreme_probes, arrived
        self.results, self.probes, self.extremes, self.extreme_probes = [], [], [], []
        return parcel

    def send(self) -> Parcel:
        module = torch.get_device_module(self.buffer.device)
        with contextlib.nullcontext() if self.stream is None else module.stream(self.stream):
            return self._send()


class Device:
    """The four calls of a backend; see tracer/runtime/backend.h."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._stages: dict[tuple[torch.device, bool, Any], _Stage] = {}
        self._queue: list[tuple[torch.Tensor, int, bool]] = []
        self._sealed: deque[list[Parcel]] = deque()

    def submit(self, tensor: torch.Tensor, ticket: int, full: bool) -> bool:
        if tensor.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return False
        if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
            _native.note("Work that was captured in a CUDA graph could not be probed.")
            return False
        self._queue.append((tensor, ticket, full))
        return True

    def _stage_for(self, device: torch.device, wide: bool) -> _Stage:
        current_stream = (
            None if device.type == "cpu" else getattr(torch.get_device_module(device), "current_stream", None)
        )
        stream = current_stream(device) if current_stream else None
        if (device, wide, stream) not in self._stages:
            self._stages[device, wide, stream] = _Stage(device, torch.float64 if wide else torch.float32, stream)
        return self._stages[device, wide, stream]

    @_tensors.unobserved
    def launch(self) -> None:
        queue, self._queue = self._queue, []
        stages: dict[tuple[torch.device, bool], _Stage] = {}
        for tensor, ticket, full in queue:
            key = tensor.device, tensor.dtype == torch.float64
            if key not in stages:
                stages[key] = self._stage_for(*key)
            stages[key].add(tensor, ticket, full)
        for stage in stages.values():
            stage.copy_in()

    @_tensors.unobserved
    def seal(self) -> None:
        self._sealed.append([stage.send() for stage in self._stages.values() if stage.probes or stage.extreme_probes])

    def collect(self, wait: bool) -> list[tuple[bytes, list[Probe]]] | None:
        """Without events to ask, as on the CPU, a batch counts as there once the next one has been sealed."""
        events = [arrived for _, _, arrived in self._sealed[0]]
        if not wait and not all(len(self._sealed) > 1 if event is None else event.query() for event in events):
            return None
        for event in events:
            if event is not None and not event.query():
                event.synchronize()
        return [(_bytes_of(rows), probes) for rows, probes, _ in self._sealed.popleft()]


@_tensors.unobserved
def _bytes_of(rows: torch.Tensor) -> bytes:
    wide = rows.cpu().double().contiguous()
    return ctypes.string_at(wide.data_ptr(), wide.nbytes)
