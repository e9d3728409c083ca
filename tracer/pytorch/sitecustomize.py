"""Run by every Python that `gstrace run` starts: arranges for torch to be traced, then runs the user's own hook."""

import os
import sys


def _arrange_tracing() -> None:
    folder = os.path.dirname(os.environ.get("GSTRACE_SOCKET", ""))
    if not folder:
        return
    try:
        if sys.version_info < (3, 10):  # noqa: UP036 - the command may start any Python
            raise RuntimeError("Python 3.10 or later is needed")
        from gstrace import _boot

        _boot.trace_when_torch_loads()
    except Exception as error:
        try:
            with open(os.path.join(folder, "failure"), "w") as sign:
                sign.write(str(error))
        except OSError:
            pass


def _run_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    here = os.path.dirname(os.path.realpath(__file__))
    others = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = PathFinder.find_spec("sitecustomize", others)
    # Another copy of this file, as under a nested `gstrace run`, would call this one back.
    if spec and spec.loader and not getattr(sys.modules[__name__], "_is_chained", False):
        from importlib.util import module_from_spec

        module = sys.modules[__name__] = module_from_spec(spec)
        module._is_chained = True  # type: ignore[attr-defined]
        spec.loader.exec_module(module)


_arrange_tracing()
_run_hidden_sitecustomize()
