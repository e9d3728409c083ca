"""The one dispatch mode through which single ops are seen. It is on only while something has armed it."""

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gstrace import _backward_watch, _native, _sites

_UNINITIALISED = ("empty", "new_empty", "resize_")
# The kernels of torch's that need `_suspended_keys`, from running its OpInfo samples with and without a mode.
_CALLING_OTHERS = frozenset(
    f"aten::{name}"
    for name in (
        "_native_multi_head_attention",
        "_transformer_encoder_layer_fwd",
        "_trilinear",
        "affine_grid_generator",
        "linalg_lstsq",
        "linalg_matrix_sqrth",
        "linalg_pinv",
        "linalg_polar",
    )
)
_AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA", "xpu": "AutocastXPU"}

Listener = Callable[[Any, tuple[Any, ...], dict[str, Any]], None]


def _op_name(op: Any) -> str:
    return str(op.__name__).partition(".")[0].strip("_")


def _has_nonfinite_number(args: tuple[Any, ...]) -> bool:
    return any(type(value) is float and not math.isfinite(value) for value in args)


def _suspended_keys(op: Any) -> list[str]:
    """A mode runs its op without autocast and lazy conjugation, which changes the ops that its kernel calls in turn.
    Gives the dispatch keys to put back. An op with an autocast rule of its own runs without autocast anyway."""
    name = op._schema.name
    if op.namespace == "aten" and name not in _CALLING_OTHERS:
        return []
    with torch._C._RestorePythonTLSSnapshot():  # type: ignore[attr-defined]
        enabled = [key for device, key in _AUTOCAST_KEYS.items() if torch.is_autocast_enabled(device)]
    called = "aten::bilinear" if name == "aten::_trilinear" else op.name()
    has_rule = torch._C._dispatch_has_kernel_for_dispatch_key
    return ["Conjugate", "Negative", *(key for key in enabled if not has_rule(called, key))]


def _exclude(keys: list[str], excluded: bool) -> None:
    for key in keys:
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, excluded)


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.for_layers = False
        self.listener: Listener | None = None
        self.thread: int | None = None  # on whose stack it is
        self.off = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # it is never on once torch.compile is in use

    def _before(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
        if self.listener:
            self.listener(op, args, kwargs)
        module, probing, wants_lines = _native.watched_place() if self.for_layers else (0, False, False)
        if wants_lines:
            _backward_watch.note_op(module, _op_name(op), args)
        if not probing or op.is_view or op.__name__.startswith(_UNINITIALISED):
            return None
        inputs = args, [value for name, value in kwargs.items() if name != "out"]
        return _native.enter_op(_op_name(op), _sites.user_site(), _has_nonfinite_number(args), inputs)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, entered, result = kwargs or {}, None, None
        suspended: list[str] = []
        if isinstance(op, torch._ops.OpOverload):
            try:
                suspended = _suspended_keys(op)
                if not self.off and self.thread == threading.get_ident():
                    entered = self._before(op, args, kwargs)
            except Exception as error:
                if not _sites.note_failure("Watching single ops", error):
                    raise
                self.off = True
        try:
            _exclude(suspended, False)
            result = op(*args, **kwargs)
            return result
        finally:
            _exclude(suspended, True)
            if entered is not None:
                _native.leave_op(entered, result)


_mode = _Mode()


def _leave_stack() -> None:
    """The script may have entered modes of its own above ours."""
    stack = [torch._C._get_dispatch_stack_at(index) for index in range(torch._C._len_torch_dispatch_stack())]
    if _mode in stack:
        lifted = [torch._C._pop_torch_dispatch_stack(None) for _ in stack[stack.index(_mode) :]]
        for mode in reversed(lifted[:-1]):
            torch._C._push_on_torch_dispatch_stack(mode)
    _mode.thread = None


def _update() -> bool:
    wanted = (_mode.for_layers or _mode.listener is not None) and not _mode.off
    if _mode.thread is not None and not wanted:
        _leave_stack()
    # Never inside a mode of the script's, whose exit would take ours off in its place.
    elif _mode.thread is None and wanted and torch._C._len_torch_dispatch_stack() == 0:
        torch._C._push_on_torch_dispatch_stack(_mode)
        _mode.thread = threading.get_ident()
    return _mode.thread is not None


def watch_ops(on: bool) -> None:
    _mode.for_layers = on
    _update()


def listen(listener: Listener | None) -> bool:
    """Whether it will hear anything."""
    _mode.listener = listener
    return _update()


def turn_off() -> None:
    _mode.off = True
    _update()


os.register_at_fork(after_in_child=_leave_stack)
