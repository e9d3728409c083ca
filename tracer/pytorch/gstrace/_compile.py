"""Makes way for torch.compile, from the moment that it is first used."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from gstrace import _boot, _native, _patch, _watcher

_NOTE = (
    "torch.compile is in use: a compiled region counts as one layer, and single ops are not watched. "
    "For a full origin, run the same script with `gstrace run --no-compile`."
)


def _give_way(original_call: Callable[..., Any]) -> None:
    eval_frame = sys.modules["torch._dynamo.eval_frame"]
    native_call = vars(torch.nn.Module)["__call__"]
    traced_call = _patch.wrap_for_compile(original_call, native_call)
    # Dynamo may trace through our wrappers, but must not compile one as a frame of its own.
    for wrapper in (traced_call, vars(torch.nn.Module)["zero_grad"]):
        eval_frame.skip_code(wrapper.__code__)
    torch.nn.Module.__call__ = traced_call  # type: ignore[method-assign]
    # It goes straight to forward() only for the __call__ that it saw when it was imported.
    for name, module in list(sys.modules.items()):
        if name.startswith("torch._dynamo") and vars(module).get("unpatched_nn_module_call") is native_call:
            vars(module)["unpatched_nn_module_call"] = traced_call
    _watcher.turn_off()
    _native.use_compile(torch._C._dynamo.eval_frame.set_eval_frame)
    _native.note(_NOTE)


def install(original_call: Callable[..., Any], in_use_already: bool) -> None:
    waiting = [original_call]

    @_patch.handler("torch.compile", _native.NONE, of_the_loop=False)
    def first_use(args: _patch.Args, kwargs: _patch.Kwargs) -> _patch.Handling:
        if waiting:
            _give_way(waiting.pop())
        yield from ()

    def patch_dynamo() -> None:
        _patch.patch(sys.modules["torch._dynamo.eval_frame"].OptimizeContext, "__init__", first_use)

    _boot.when_imported("torch._dynamo.eval_frame", patch_dynamo)
    if in_use_already:
        _give_way(waiting.pop())
