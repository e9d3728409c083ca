"""Traces PyTorch mixed-precision training. `gstrace run` needs no import; this is for scripts that it cannot launch."""

import os

__all__ = ["start"]


def start(path: "str | os.PathLike[str]" = "gstrace.sqlite") -> None:
    """Record this process's training in the trace at `path`, until the process ends.

    Steps count from this call. It does nothing if the process is traced already, and raises RuntimeError
    if the trace cannot be opened.
    """
    from gstrace import _boot

    _boot.start_collector(os.fspath(path))
    _boot.trace_when_torch_loads()
