"""Makes way for torch.compile.

Our code is hidden from the moment that a function is wrapped, and
ops are left alone once one has really been compiled.
"""

import sys

import torch

from gstrace import _boot, _native, _patch
from gstrace._patch import Args, Handling, Kwargs, handler

_NOTE = (
    "torch.compile is in use: a compiled region counts as one layer, and single ops are not watched. "
    "For a full origin, run the same script with `gstrace run --no-compile`."
)

autocast_types: set[torch.dtype] = set()  # under which something was compiled


def hide() -> None:
    _native.use_compile(torch._C._dynamo.eval_frame.set_eval_frame)


def give_way() -> None:
    hide()
    _native.begin_compiling()
    _native.note(_NOTE)


@handler("torch.compile", role=_native.ON_ANY_THREAD)
def _first_use(args: Args, kwargs: Kwargs) -> Handling:
    hide()
    yield from ()


@handler("the start of compiling", role=_native.ON_ANY_THREAD)
def _compile_frame(args: Args, kwargs: Kwargs) -> Handling:
    give_way()
    autocast_types.update(torch.get_autocast_dtype(each) for each in ("cuda", "cpu") if torch.is_autocast_enabled(each))
    yield from ()


@handler("the calls that torch.compile takes in", role=_native.ON_TRACED_THREAD)
def _translate(args: Args, kwargs: Kwargs) -> Handling:
    """A function that dynamo takes into its caller's graph is not called from then on."""
    kind = _patch.kinds_by_code.get(kwargs.get("f_code"))  # type: ignore[arg-type]
    if kind is not None and "Inlining" in type(args[0]).__name__:
        if kind == _native.CALL_SCALE:
            _native.lose_a_scaling()
        _native.go_blind(kind)
    yield from ()


def _hook_contexts() -> None:
    eval_frame = sys.modules["torch._dynamo.eval_frame"]
    _patch.hook(eval_frame.OptimizeContext.__init__, _first_use)
    if _patch.NEEDS_RELAYS:  # dynamo may trace through one, but must not compile it as a frame of its own
        eval_frame.skip_code(_patch.RELAY_CODE)


def _hook_translator() -> None:
    convert = sys.modules["torch._dynamo.symbolic_convert"]
    _patch.patch(convert.InstructionTranslatorBase, "__init__", _translate)
    _patch.patch(convert.InstructionTranslator, "__init__", _compile_frame)


def install() -> None:
    _boot.when_imported("torch._dynamo.eval_frame", _hook_contexts)
    _boot.when_imported("torch._dynamo.symbolic_convert", _hook_translator)
