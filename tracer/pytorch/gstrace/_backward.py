"""The handler for backward passes."""

from typing import Any

import torch

from gstrace import _backward_origin, _casts, _distributed, _loss, _native, _patch, _registry, _sites, _tensors
from gstrace._backward_origin import as_list
from gstrace._patch import Args, Handling, Kwargs, argument, call, handler

_retained = False


@_tensors.unobserved
def _sum_of(roots: list[Any]) -> Any:
    alike = all(type(root) is torch.Tensor and root.dim() == 0 and root.device == roots[0].device for root in roots)
    return sum(roots) if roots and alike else None


def backward(args: Args, kwargs: Kwargs, has_value: bool = True) -> Handling:
    """The arguments begin as those of autograd.backward. Without `has_value`, the roots' memory has been freed."""
    global _retained
    roots = [root for root in as_list(argument(args, kwargs, 0, "tensors")) if isinstance(root, torch.Tensor)]
    if _native.in_backward():  # a reentrant checkpoint; or the same call again, passed on by a __torch_function__
        yield from _backward_origin.watch(roots if torch._C._current_graph_task_id() != -1 else [])
        return

    _registry.before_backward(roots)
    _casts.examine(roots)
    _native.before_backward()
    given = argument(args, kwargs, 1, "grad_tensors")
    is_loss = given is None or all(gradient is None for gradient in as_list(given))
    for root in roots if is_loss else ():
        _loss.examine(root)
    collectives = _distributed.collectives()
    _, error = yield from _backward_origin.watch(roots)
    _backward_origin.end_pass()

    flags = _loss.hook_flag | (_native.SAME_BATCH if _retained else 0)
    if collectives != _distributed.collectives():
        flags |= _native.SYNCED
    if error is not None and "returned nan values" in _sites.message_of(error):
        flags |= _native.ON_NONFINITE
    _retained = bool(argument(args, kwargs, 2, "retain_graph"))
    kind, site, flags, scaler, message = call(_native.CALL_BACKWARD, _sites.user_site(), flags, error=error)
    loss = _sum_of(roots) if len(roots) != 1 else roots[0] if roots[0].numel() == 1 else None
    if not has_value or (_registry.managers and not is_loss):  # the latter is the output of a pipeline's stage
        loss = None
    _native.backward((kind, site, flags, scaler, message or _native.stack_hash()), loss)


def install() -> None:
    _patch.patch(torch.autograd, "backward", handler("backward passes", _native.CALL_BACKWARD)(backward))
    _backward_origin.install()
    if _patch.NEEDS_RELAYS:  # TorchScript knows these two by their addresses
        for name in ("backward", "grad"):
            torch.jit._builtins._register_builtin(getattr(torch.autograd, name), f"aten::{name}")
