"""Puts handlers around Python functions, which stay the very objects that they were; see native/interpose.h.

A handler is a generator that takes a call's (args, kwargs). It yields once, which makes the call, and gets back
(result, exception). What it yields says how touches of `.grad` count meanwhile: one of _native's BY_HAND, IGNORED,
CHANGING and ZEROING, or None for no change; or a tuple of that and other (args, kwargs). A handler that returns
without yielding leaves the call alone. A handler that raises is turned off.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Generator
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from gstrace import _native, _sites

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Call = tuple[int, int, int, int, int]
Outcome = tuple[Any, BaseException | None]
Handling = Generator[Any, Outcome, None]

# Python 3.11 passes a hook over when Python code makes the call, unless it unpacks its arguments as a relay does.
NEEDS_RELAYS = sys.version_info[:2] == (3, 11)
# The warnings module passes over frames of the import machinery, which it knows by these two words. So a warning
# that torch aims at its caller still names the user's line.
_RELAY_FILE = "<gstrace, passed over like importlib._bootstrap>"


class Handler(NamedTuple):
    number: int
    kind: int


kinds_by_code: dict[CodeType, int] = {}  # of the hooked functions that are calls of the loop
_families: list[tuple[type, dict[str, Handler]]] = []


def handler(
    what: str, kind: int = _native.NONE, role: int = _native.OF_THE_LOOP
) -> Callable[[Callable[[Args, Kwargs], Handling]], Handler]:
    return lambda function: Handler(_native.add_handler(function, f"Tracing {what}", kind, role), kind)


def native_handler(what: str) -> Handler:
    """One of those in native/loop."""
    return Handler(*_native.find_handler(f"Tracing {what}"))


def call(kind: int, site: int, flags: int = 0, scaler: int = _native.NONE, error: BaseException | None = None) -> Call:
    if error is None:
        return kind, site, flags, scaler, 0
    return kind, site, flags | _native.FAILED, scaler, _sites.name_error(error)


def argument(args: Args, kwargs: Kwargs, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _relay_code(original: Any) -> CodeType:
    def relay(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except BaseException as error:  # leaves this frame out of the traceback
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise

    return relay.__code__.replace(co_filename=_RELAY_FILE)


RELAY_CODE = _relay_code(None)


def relay(original: Any) -> Callable[..., Any]:
    """It refers to nothing of ours, so a copy that is pickled by value loads without gstrace."""
    function = functools.update_wrapper(
        FunctionType(RELAY_CODE, original.__globals__, closure=(CellType(original),)), original
    )
    with contextlib.suppress(TypeError, ValueError):
        vars(function)["__signature__"] = inspect.signature(original)
    return function


def hook(function: Any, around: Handler) -> bool:
    """For a function that is only called with `*args`, or from C. False if it is none, or is hooked already."""
    if type(function) is not FunctionType or function.__code__ is RELAY_CODE:
        return False
    if around.kind != _native.NONE and (code := getattr(inspect.unwrap(function), "__code__", None)):
        kinds_by_code[code] = around.kind
    return _native.hook(function, around.number)


def patch(owner: Any, name: str, around: Handler) -> None:
    """Hooks a class's method or a module's function."""
    function = vars(owner).get(name)
    if hook(function, around) and NEEDS_RELAYS:
        setattr(owner, name, relay(function))


def _patch_class(cls: type, methods: dict[str, Handler]) -> None:
    for name, around in methods.items():
        patch(cls, name, around)
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        _patch_class(subclass, methods)


def patch_family(base: type, methods: dict[str, Handler]) -> None:
    """Hooks the methods in `base`, and wherever a subclass overrides them."""
    _families.append((base, methods))
    _patch_class(base, methods)


def find_new_subclasses() -> None:
    for base, methods in _families:
        _patch_class(base, methods)
