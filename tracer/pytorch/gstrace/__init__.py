"""Traces PyTorch mixed-precision training. `gstrace run` needs no import; this is for notebooks and their like."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from gstrace._runs import Run

__all__ = ["start", "stop", "trace"]


def trace(path: str | os.PathLike[str] = "gstrace.sqlite", **options: object) -> AbstractContextManager[Run]:
    """Record the training inside a `with` block as one run of the trace at `path`.

    The options are those of `gstrace run`, with underscores: `watch_steps="20:25"`, `precision=True`.
    The run has `report()`, and shows as its dashboard in a notebook.
    """
    from gstrace import _runs

    return _runs.trace(os.fspath(path), options)


def start(path: str | os.PathLike[str] = "gstrace.sqlite", **options: object) -> None:
    """Record this process's training in the trace at `path`, until `stop()` or the end of the process.

    It does nothing if the process is traced already, and raises RuntimeError if the trace cannot be opened.
    """
    from gstrace import _runs

    _runs.start(os.fspath(path), options)


def stop() -> Run | None:
    """End what `start()` began, and give that run. Without one it does nothing."""
    from gstrace import _runs

    return _runs.stop()
