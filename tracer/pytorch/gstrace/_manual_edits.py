"""Finds the line on which the script edits gradients, and whether it computes anything from them.

The first few times that a line fetches `.grad`, ops are watched until the loop's next call. What they show is
remembered for that line.
"""

from dataclasses import dataclass
from typing import Any

import torch

from gstrace import _added_terms, _distributed, _native, _ops, _registry, _sites, _tensors

_WATCHES = 2  # for a new line, and again after an edit whose line was missed
_MOST_REWATCHES = 32
_GRAD = vars(torch._C.TensorBase)["grad"]  # a subclass may have a property of its own


@dataclass(eq=False)
class _Line:
    site: int
    watches: int = _WATCHES
    edit_site: int = 0
    clears: bool = False
    adds: bool = False
    reads: bool | None = None
    runs: int = 0


_lines: dict[int, _Line] = {}
_window: list[_Line] = []
_last_window: list[_Line] = []
_storages: set[int] = set()  # of the gradients, while listening
_collectives = -1
_edits_without_line = 0


def _is_gradient(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_is_gradient, value))
    return _tensors.storage_of(value) in _storages


def hear(op: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None, written: Any, result: Any) -> None:
    if not _window:
        return
    first = result[0] if type(result) in (list, tuple) and result else result
    _window[-1].adds |= _added_terms.hear(op, args, kwargs or {}, result if written is None else written, _is_gradient)
    if _is_gradient(written):
        _window[-1].edit_site = _sites.user_site()
    elif _is_gradient(args):
        computed = isinstance(first, torch.Tensor) and not _is_gradient(first)
        _window[-1].reads = _window[-1].reads or computed or written is not None or op in _ops.READING


def _storages_of_gradients() -> set[int]:
    optimizers = _registry.own_optimizers()
    gradients = [_GRAD.__get__(p) for optimizer, _ in optimizers for p in _registry.parameters_of(optimizer)]
    return set(filter(None, map(_tensors.storage_of, gradients)))


def _find_storages() -> bool:
    if not _storages:
        _storages.update(_storages_of_gradients())
    return bool(_storages)


def touched(assigning: int, clearing: int, may_watch: int, auditing: int, edits_without_line: int) -> bool:
    """Gives whether ops are to be heard from here on."""
    global _collectives, _edits_without_line
    if _edits_without_line != min(edits_without_line, _MOST_REWATCHES):
        _edits_without_line = min(edits_without_line, _MOST_REWATCHES)
        for line in _last_window:
            line.watches = _WATCHES
    if not _window:
        _collectives = _distributed.collectives()
    site = _sites.user_site()
    line = _lines.setdefault(site, _Line(site))
    if assigning:
        line.edit_site, line.clears = (line.edit_site, True) if clearing else (site, False)
        line.reads = None if line.reads is None and line in _window else bool(line.reads)
    elif (line.watches > 0 or (line.adds and auditing)) and may_watch and _find_storages():
        line.watches -= line.watches > 0 and line not in _window
        line.reads = bool(line.reads)
    line.runs += line not in _window
    _window.append(line)
    return bool(_storages)


def window_closed() -> tuple[int, int, int, bool]:
    """Gives the sites of any edit and any clearing, the edit's flags, and whether gradients may have been read."""
    if _storages:
        _added_terms.finish(_storages_of_gradients)
    _storages.clear()
    _last_window[:] = _window
    _window.clear()
    if not _last_window:
        return 0, 0, _native.APPROXIMATE_LINE, True
    edit = next((line for line in reversed(_last_window) if line.edit_site), None)
    clearing = next((line.site for line in reversed(_last_window) if line.clears), 0)
    flags = (0 if edit or clearing else _native.APPROXIMATE_LINE) | (
        _native.SYNCED if _collectives != _distributed.collectives() else 0
    )
    site = clearing or _last_window[-1].site
    if edit:  # a line that runs as often as the edit may be computing its norm
        site = _sites.with_block(edit.edit_site, next(line.site for line in _last_window if line.runs == edit.runs))
    # Gradients that are fetched and not changed are being kept, or read by code that is not watched.
    read = not (edit or clearing) or any(line.reads is not False for line in _last_window)
    return site, clearing or site, flags, read
