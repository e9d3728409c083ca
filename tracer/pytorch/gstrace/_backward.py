"""Hooks backward passes, whose handler is native/loop/backward.c."""

from typing import Any

import torch

from gstrace import _backward_origin, _native, _patch, _tensors
from gstrace._patch import Args, Handling, Kwargs, handler


@_tensors.unobserved
def sum_of_losses(roots: list[Any]) -> Any:
    alike = all(type(root) is torch.Tensor and root.dim() == 0 and root.device == roots[0].device for root in roots)
    return sum(roots) if roots and alike else None


@handler("layers' backward hooks", role=_native.ON_ANY_THREAD)
def _backward_hook(args: Args, kwargs: Kwargs) -> Handling:
    _native.expect_backward_hooks()
    yield from ()


def install() -> None:
    _patch.patch(torch.autograd, "backward", _patch.native_handler("backward passes"))
    for name in ("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"):
        _patch.patch(torch.nn.Module, name, _backward_hook)
    _backward_origin.install()
    if _patch.NEEDS_RELAYS:  # TorchScript knows these two by their addresses
        for name in ("backward", "grad"):
            torch.jit._builtins._register_builtin(getattr(torch.autograd, name), f"aten::{name}")
