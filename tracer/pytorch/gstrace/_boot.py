"""Gets the adapter in as torch is imported. Every Python of a job loads this, so it imports next to nothing."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

SOCKET = "GSTRACE_SOCKET"
_TRAINERS = "transformers.trainer_callback", "lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"
_waiting: dict[str, Callable[[], None]] = {}
_expected: set[str] = set()  # they import torch, so they may be half loaded by the time that they are waited for
_loading: set[str] = set()
_arranged = False


class _Finder:
    """Lets the other finders find a module that is waited for, and adds a step to its loading."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting and name not in _expected:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader and hasattr(spec.loader, "__dict__") and not isinstance(spec.loader, type):
            _add_step(spec, name)
        return spec


def _add_step(spec: ModuleSpec, name: str) -> None:
    loader = spec.loader
    assert loader
    load = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        vars(loader).pop("exec_module", None)
        _loading.add(name)
        try:
            load(module)
        finally:
            _loading.discard(name)
        if name in _waiting and module.__name__ == name:
            _attempt(_waiting.pop(name))

    vars(loader)["exec_module"] = exec_module


_finder = _Finder()


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Run `action` right after the module has executed, or now if it has."""
    if name in sys.modules and name not in _loading:
        _attempt(action)
        return
    _waiting[name] = action
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _leave_sign(name: str, text: str = "") -> None:
    """The collector explains a run without training from these files."""
    try:
        with open(os.path.join(os.path.dirname(os.environ[SOCKET]), name), "w", errors="replace") as sign:
            sign.write(text)
    except (KeyError, OSError):
        pass


def _attempt(action: Callable[[], None]) -> None:
    """It runs inside the script's import, which must not fail for us."""
    try:
        action()
    except Exception as error:
        _leave_sign("failure", f"{type(error).__name__}: {error}")


def _install(late: bool) -> None:
    _leave_sign("torch")
    from gstrace import _install

    _install.begin(late)


def trace_when_torch_loads() -> None:
    global _arranged
    if not _arranged:
        from gstrace.scalers import LIBRARIES

        _arranged = True
        _expected.update(LIBRARIES.values(), _TRAINERS)
        late = "torch" in sys.modules
        _leave_sign("python")
        when_imported("torch", lambda: _install(late))
        for framework in ("jax", "tensorflow"):
            when_imported(framework, lambda: _leave_sign("untraced"))
    elif "torch" in sys.modules:  # a further run
        _leave_sign("python")
        _attempt(lambda: _install(late=True))
