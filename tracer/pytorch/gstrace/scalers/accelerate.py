"""Under DeepSpeed, Accelerate's clip does nothing: the engine clips as its own config says."""

import sys

from gstrace import _native, _patch, _sites
from gstrace._patch import Args, Handling, Kwargs, argument, call, handler


@handler("accelerator.clip_grad_norm_", role=_native.ON_TRACED_THREAD)
def _clip(args: Args, kwargs: Kwargs) -> Handling:
    if args[0].distributed_type == "DEEPSPEED":
        flags = _native.LEFT_TO_LIBRARY | (_native.DIRECT if _native.called_directly() else 0)
        threshold = argument(args, kwargs, 2, "max_norm")
        _native.record(call(_native.CALL_CLIP, _sites.user_site(), flags), _native.NONE, threshold)
    yield from ()


def install() -> None:
    _patch.patch(sys.modules["accelerate"].Accelerator, "clip_grad_norm_", _clip)
