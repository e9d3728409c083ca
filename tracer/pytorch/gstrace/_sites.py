"""Tells the user's own code from libraries, and names its lines."""

import contextlib
import dis
import functools
import glob
import linecache
import os
import re
import signal
import sys
import traceback
from types import FrameType, FunctionType

from gstrace import _native
from gstrace._native import user_site as user_site

_FRAMEWORKS = frozenset(
    """gstrace torch transformers accelerate lightning pytorch_lightning lightning_fabric peft trl deepspeed
    megatron.core fastai fastcore""".split()  # noqa: SIM905
)
_RANKS = {"gstrace": _native.LIBRARY, "torch": _native.LIBRARY, "fastcore": _native.LIBRARY}
_RANKS |= {"accelerate": _native.LAUNCHER, "lightning_fabric": _native.LAUNCHER}
_GENERATED = ("<frozen", "<eval_with_key", "<gstrace")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LONGEST_SOURCE = 400
_MOST_DECORATOR_LINES = 32

_ids: dict[tuple[str, int, int, str | None, int], int] = {}
_places: dict[int, tuple[str, int, int]] = {}  # by id: the file, the line and the library's site


def text(value: object) -> str:
    """Text that C can take, whatever it holds."""
    return str(value).replace("\0", " ").encode(errors="replace").decode()


def _is_framework(module: object) -> bool:
    parts = str(module).split(".", 2)
    return parts[0] in _FRAMEWORKS or ".".join(parts[:2]) in _FRAMEWORKS


def _is_installed_elsewhere(file: str, module: object) -> bool:
    """As by `pip install --target`, which leaves its record beside the package."""
    package = str(module).partition(".")[0]
    root, found, _ = file.rpartition(os.sep + package + os.sep)
    for record in glob.glob(os.path.join(glob.escape(root), "*.dist-info", "RECORD")) if found else ():
        if package in _packages_in(record):
            return True
    return False


@functools.cache
def _packages_in(record: str) -> frozenset[str]:
    with contextlib.suppress(OSError), open(record, errors="replace") as lines:
        return frozenset(line.partition("/")[0] for line in lines)
    return frozenset()


def _owner_of(file: str, module: object) -> int:
    if file.startswith(_GENERATED) or "torchinductor" in file:
        return _native.LIBRARY
    if _is_framework(module):
        return _RANKS.get(str(module).partition(".")[0], _native.FRAMEWORK)
    if "site-packages" in file or "dist-packages" in file or _is_installed_elsewhere(file, module):
        return _native.INSTALLED
    is_entry_point = os.path.dirname(file) == os.path.dirname(sys.executable)
    return _native.LIBRARY if file.startswith(_STANDARD_LIBRARY) or is_entry_point else _native.USER


def owner_of_frame(frame: FrameType) -> int:
    return _owner_of(frame.f_code.co_filename, frame.f_globals.get("__name__"))


def _cell_of(file: str) -> str | None:
    """As IPython's tracebacks name it. Its file is called after a hash of its code."""
    shell = sys.modules["IPython"].get_ipython() if hasattr(sys.modules.get("IPython"), "get_ipython") else None
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(file)
    return None if number is None else f"Cell In[{number}]"


def forget_run() -> None:
    _ids.clear()
    with_block.cache_clear()


def _name(file: str, line: int, within: int = 0, package: str | None = None, block_line: int = 0) -> int:
    key = file, line, within, package, block_line
    if key not in _ids:
        source = text(linecache.getline(file, line).strip()[:_LONGEST_SOURCE])
        path = _cell_of(file) or (file if file.startswith("<") else os.path.abspath(file))
        _ids[key] = _native.name_site(os.fsencode(path), line, source or None, within, package, block_line)
        _places[_ids[key]] = file, line, within
    return _ids[key]


def name_frame(frame: FrameType, within: FrameType | None = None) -> int:
    inner = 0
    if within:
        package = text(within.f_globals.get("__name__")).partition(".")[0]
        inner = _name(within.f_code.co_filename, within.f_lineno or 0, package=package)
    return _name(frame.f_code.co_filename, frame.f_lineno or 0, inner)


def _head_of_loops(file: str, line: int) -> int:
    """The first line of the loops over parameters that this line is in."""
    source = linecache.getline(file, line)
    names, depth = set(re.findall(r"(\w+)[\w.\[\]]*\.grad\b", source)), len(source) - len(source.lstrip())
    for number in range(line - 1, 0, -1):
        source = linecache.getline(file, number)
        code = source.lstrip()
        if code and not code.startswith("#") and len(source) - len(code) < depth:
            depth, loop = len(source) - len(code), re.match(r"for (.+?) in (.+)", code)
            if code.startswith(("def ", "while ")) or (loop and names.isdisjoint(re.findall(r"\w+", loop[1]))):
                break
            if loop:
                line, names = number, set(re.findall(r"\w+", loop[2]))
    return line


@functools.cache
def with_block(site: int, first: int) -> int:
    """The site of an edit, with the line at which its work begins. `first` is where it first fetches a gradient."""
    if not site:
        return 0
    file, line, within = _places[site]
    start = _places[first][1] if first and _places[first][0] == file and _places[first][1] <= line else line
    return _name(file, line, within, block_line=_head_of_loops(file, start))


def is_library_class(cls: type) -> bool:
    return _is_framework(cls.__module__)


def definition_of(module_class: type) -> int:
    """The line on which its forward begins; 0 for torch's own layers."""
    forward = next((vars(cls)["forward"] for cls in module_class.__mro__ if "forward" in vars(cls)), None)
    while type(forward) is FunctionType and type(vars(forward).get("__wrapped__")) is FunctionType:
        forward = vars(forward)["__wrapped__"]
    if type(forward) is not FunctionType:
        return 0
    file, line = forward.__code__.co_filename, forward.__code__.co_firstlineno
    if (owner := _owner_of(file, forward.__module__)) == _native.LIBRARY:
        return 0
    line = next((n for n in range(line, line + _MOST_DECORATOR_LINES) if "def " in linecache.getline(file, n)), line)
    return _name(file, line, package=None if owner == _native.USER else text(forward.__module__).partition(".")[0])


def site_of_error(error: BaseException) -> int:
    own = [
        (frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if owner_of_frame(frame) == _native.USER
    ]
    return _name(own[-1][0].f_code.co_filename, own[-1][1]) if own else 0


def raiser_of(error: BaseException) -> FrameType | None:
    """The frame whose `raise` or `assert` made the exception, if that is how it came about."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
        return last.tb_frame
    return None


def site_of_function(function: object) -> int:
    """Its last line, where a hook gives its result; 0 if it is not the user's."""
    code = getattr(function, "__code__", None)
    if code is None or _owner_of(code.co_filename, getattr(function, "__module__", "")) != _native.USER:
        return 0
    return _name(code.co_filename, max(line or 0 for _, _, line in code.co_lines()))


def message_of(error: BaseException | None) -> str:
    """Without running any code of the script's."""
    if error is None or not all(type(part) in (str, int, float) for part in error.args):
        return ""
    return BaseException.__str__(error) if type(type(error).__str__) is FunctionType else str(error)


def error_says(error: BaseException, words: str) -> bool:
    return words in message_of(error).lower()


def may_come_of_values(error: BaseException) -> bool:
    """An interrupt or a lack of memory has nothing to do with what the tensors hold."""
    is_of_memory = "memory" in (type(error).__name__ + message_of(error)).lower()
    return issubclass(type(error), Exception) and not is_of_memory


def name_error(error: BaseException) -> int:
    first_line = message_of(error).strip().partition("\n")[0]
    return _native.name_text(text(f"{type(error).__name__}: {first_line}".removesuffix(": ")))


def note_failure(what: str, error: BaseException) -> bool:
    """Leave a coverage note, unless the exception is an interrupt or came from a signal handler of the script's."""
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    if not isinstance(error, Exception) or any(
        frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__)
    ):
        return False
    message = str(error).partition("\n")[0]
    is_the_devices = message.startswith("CUDA error: ")  # which reaches whoever makes the next call
    cause = message if is_the_devices else f"an error in the tracer ({type(error).__name__}: {message})"
    _native.note(text(f"{what} stopped after {cause}."))
    return True
