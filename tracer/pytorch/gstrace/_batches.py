"""For --capture: keeps copies of the latest batches on the host, and saves one when the runtime asks."""

import collections
import os
import random
import sys
import tempfile
from typing import Any, NamedTuple

import torch

from gstrace import _device, _native, _sites, _tensors

_MOST_BYTES = 256 << 20  # of all that is kept, and so of a file
_MOST_CALLS = 256
_MOST_FILES = 16
_MOST_ITEMS, _DEEPEST = 1 << 16, 8  # of containers
_STEPS_OF_LAG = 18  # the runtime waits for a device that is further behind


class _Call(NamedTuple):
    after: int  # the newest probe before it
    step: int
    size: int
    content: dict[str, Any]


_calls: collections.deque[_Call] = collections.deque()
_files = 0


class _Copier:
    """Gives only what `torch.load(weights_only=True)` takes. Anything else becomes its type's name."""

    def __init__(self) -> None:
        self.size = self.items = 0

    def tensor(self, tensor: Any) -> Any:
        is_own_type = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        if not is_own_type or tensor.is_meta or tensor.is_nested or tensor.layout != torch.strided:
            return f"<{type(tensor).__name__}>"
        if _tensors.is_transformed(tensor) or torch.nn.parameter.is_lazy(tensor):
            return f"<{type(tensor).__name__}>"
        if self.size + tensor.nbytes > _MOST_BYTES:
            _native.note(f"A batch was over the {_MOST_BYTES >> 20} MiB that --capture keeps, so a part was left out.")
            return f"<a tensor of shape {tuple(tensor.shape)}, too large to keep>"
        self.size += tensor.nbytes
        plain = torch.Tensor.as_subclass(torch.Tensor.detach(tensor), torch.Tensor)
        return _device.to_pinned_memory(plain) if plain.is_cuda else plain.to("cpu", copy=True)

    def any(self, value: Any, depth: int = 0) -> Any:
        self.items += 1
        if value is None or type(value) in (bool, int, float, str, torch.dtype):
            return value
        if isinstance(value, torch.Tensor):
            return self.tensor(value)
        parts = _parts_of(value)
        if parts is None or depth > _DEEPEST or self.items + len(parts) > _MOST_ITEMS:
            return f"<{type(value).__name__}>"
        if isinstance(parts, dict):
            return {key: self.any(item, depth + 1) for key, item in parts.items() if type(key) in (str, int)}
        copies = [self.any(item, depth + 1) for item in parts]
        return tuple(copies) if issubclass(type(value), tuple) else copies


def _parts_of(value: Any) -> dict[Any, Any] | list[Any] | None:
    """Without running any code of the value's."""
    cls = type(value)
    for sequence in (tuple, list):
        if issubclass(cls, sequence):
            return list(sequence.__iter__(value))
    if issubclass(cls, dict):
        return dict(dict.items(value))
    if issubclass(cls, collections.UserDict):
        return _parts_of(vars(value).get("data"))
    is_container = hasattr(cls, "__getitem__") and cls.__dictoffset__ and not issubclass(cls, torch.nn.Module | type)
    if is_container or hasattr(cls, "__dataclass_fields__"):
        return _parts_of(getattr(value, "__dict__", None) or _tensors.slots_of(value))
    return None


def _random_state() -> dict[str, Any]:
    state: dict[str, Any] = {"cpu": torch.get_rng_state(), "python": random.getstate()}
    if torch.cuda.is_initialized():
        state["cuda"] = torch.cuda.get_rng_state(torch.cuda.current_device())
    if numpy_random := sys.modules.get("numpy.random"):
        legacy = numpy_random.get_state(legacy=False)
        if legacy["bit_generator"] == "MT19937":
            state["numpy"] = "MT19937", legacy["state"]["key"].tolist(), int(legacy["state"]["pos"])
    return state


@_tensors.unobserved
def keep(args: tuple[Any, ...], kwargs: dict[str, Any], after: int) -> None:
    """`args` begins with the module."""
    copier, step = _Copier(), _native.steps()
    autocast = (torch.get_autocast_dtype(each) for each in ("cuda", "cpu") if torch.is_autocast_enabled(each))
    content = {"model": _sites.text(type(args[0]).__name__), "args": copier.any(args[1:]), "kwargs": copier.any(kwargs)}
    content |= {"rng": _random_state(), "autocast": next(autocast, None)}
    _calls.append(_Call(after, step, copier.size, content))
    while (
        len(_calls) > _MOST_CALLS
        or _calls[0].step < step - _STEPS_OF_LAG
        or sum(call.size for call in _calls) > _MOST_BYTES
    ):
        _calls.popleft()


@_tensors.unobserved
def save(folder: bytes, seen_at: int, trainer_step: int) -> bytes | None:
    global _files
    before = [call for call in _calls if call.after < seen_at]
    if not before or _files == _MOST_FILES:
        _native.note(f"A batch was not saved: --capture keeps {_MOST_BYTES >> 20} MiB, and writes {_MOST_FILES} files.")
        return None
    *earlier, guilty = (call.content for call in before if call.step == before[-1].step)
    path = None
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor, path = tempfile.mkstemp(b".pt", b"step-%d-" % trainer_step, folder)
        with open(descriptor, "wb") as file:
            torch.save({**guilty, "earlier": earlier}, file)
    except (OSError, RuntimeError) as error:
        _native.note(_sites.text(f"A batch could not be saved for --capture ({error})."))
        if path:
            os.unlink(path)
        return None
    _files += 1
    return path


def forget_run() -> None:
    global _files
    _calls.clear()
    _files = 0
