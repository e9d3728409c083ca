"""Puts handlers around torch's functions.

A handler is a generator that takes a call's (args, kwargs). It yields once, which makes the call, and gets back
(result, exception). What it yields says how touches of `.grad` count meanwhile: one of _native's BY_HAND, IGNORED,
CHANGING and ZEROING, or None for no change; or a tuple of that and other (args, kwargs). A handler that returns
without yielding leaves the call alone. A handler that raises is turned off.
"""

import functools
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from torch._guards import _TLS as compiler_state
from torch.compiler import is_dynamo_compiling

from gstrace import _native, _sites

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Call = tuple[int, int, int, int, int]
Handling = Generator[Any, tuple[Any, BaseException | None], None]

# The warnings module passes over frames of the import machinery, which it knows by these two words. So a warning
# that torch aims at its caller still names the user's line.
_UNSEEN_FILE = "<gstrace, passed over like importlib._bootstrap>"

compiled_kinds: set[int] = set()


class Handler(NamedTuple):
    number: int
    kind: int


def handler(what: str, kind: int, of_the_loop: bool = True) -> Callable[[Callable[[Args, Kwargs], Handling]], Handler]:
    return lambda function: Handler(_native.add_handler(function, f"Tracing {what}", kind, of_the_loop), kind)


def call(kind: int, site: int, flags: int = 0, scaler: int = _native.NONE, error: BaseException | None = None) -> Call:
    if error is None:
        return kind, site, flags, scaler, 0
    return kind, site, flags | _native.FAILED, scaler, _sites.name_error(error)


def argument(args: Args, kwargs: Kwargs, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _note_compiled(kind: int) -> bool:
    if kind != _native.NONE:
        compiled_kinds.add(kind)
        _native.go_blind(kind)
    return True


# Dynamo runs such a function while it traces, and leaves it out of the graph.
_note_compiled._dynamo_marked_constant = True  # type: ignore[attr-defined]


def wrap(original: Callable[..., Any], around: Handler) -> Callable[..., Any]:
    number, kind = around

    def traced(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            _note_compiled(kind)
            return original(*args, **kwargs)
        try:
            return _native.intercept(number, original, args, kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    traced.__code__ = _unseen(traced.__code__)
    return functools.update_wrapper(traced, original)


def inside_compiler() -> bool:
    return getattr(compiler_state, "compile_context", None) is not None


def wrap_for_compile(original: Callable[..., Any], native: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo cannot trace into C, so it is given the original. So is a compiler that runs a module on fake tensors."""

    def traced(*args: Any, **kwargs: Any) -> Any:
        # Not inside_compiler(): Dynamo would be offered that call as a frame to compile.
        if is_dynamo_compiling() or getattr(compiler_state, "compile_context", None):
            return original(*args, **kwargs)
        return native(*args, **kwargs)

    traced.__code__ = _unseen(traced.__code__)
    return functools.update_wrapper(traced, original)


@functools.cache
def _unseen(code: Any) -> Any:
    return code.replace(co_filename=_UNSEEN_FILE)


def is_wrapped(function: object) -> bool:
    return getattr(getattr(function, "__code__", None), "co_filename", None) == _UNSEEN_FILE


def patch(owner: Any, name: str, around: Handler) -> None:
    original = vars(owner).get(name)
    if callable(original) and not is_wrapped(original):
        setattr(owner, name, wrap(original, around))


def patch_family(base: type, methods: dict[str, Handler]) -> None:
    """Patch the methods in `base`, and wherever a subclass overrides them, now or later."""

    def patch_class(cls: type[Any]) -> None:
        for name, around in methods.items():
            patch(cls, name, around)
        for subclass in cls.__subclasses__():
            patch_class(subclass)

    def init_subclass(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)  # type: ignore[arg-type]
        patch_class(cls)

    patch_class(base)
    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment, method-assign]
