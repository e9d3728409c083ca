"""The handler for backward passes."""

from typing import Any

import torch

from gstrace import _backward_watch, _distributed, _loss, _native, _patch, _registry, _sites
from gstrace._patch import Args, Handling, Kwargs, argument, call, handler

_retained = False


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _examine(roots: list[Any], given_gradients: Any) -> _loss.Loss:
    if not roots or any(gradient is not None for gradient in _as_list(given_gradients)):
        return _loss.Loss()
    losses = [_loss.examine(root) for root in roots]
    counts = {loss.scalings and len(loss.scalings) for loss in losses}
    return losses[0] if len(counts) == 1 else _loss.Loss()


def _sum_of(roots: list[Any]) -> Any:
    if len(roots) == 1:
        return roots[0] if roots[0].numel() == 1 else None
    if roots and all(root.dim() == 0 and root.device == roots[0].device for root in roots):
        return sum(root.detach() for root in roots)
    return None


@handler("backward passes", _native.CALL_BACKWARD)
def _backward(args: Args, kwargs: Kwargs) -> Handling:
    global _retained
    roots = [root for root in _as_list(argument(args, kwargs, 0, "tensors")) if isinstance(root, torch.Tensor)]
    if _native.in_backward():  # a reentrant checkpoint
        with _backward_watch.watching(roots):
            yield _native.IGNORED
        return

    _registry.before_backward()
    _native.before_backward()
    given_gradients = argument(args, kwargs, 1, "grad_tensors")
    loss = _examine(roots, given_gradients)
    collectives = _distributed.collectives()
    with _backward_watch.watching(roots):
        _, error = yield _native.IGNORED
    _backward_watch.report()

    flags = loss.flags | (_native.SAME_BATCH if _retained else 0)
    if collectives != _distributed.collectives():
        flags |= _native.SYNCED
    if error and "returned nan values" in str(error):
        flags |= _native.ON_NONFINITE
    _retained = bool(argument(args, kwargs, 2, "retain_graph"))
    kind, site, flags, scaler, message = call(_native.CALL_BACKWARD, _sites.user_site(), flags, error=error)
    inner, outer, *_ = (*(loss.scalings or ()), 0, 0)
    _native.backward(
        (kind, site, flags, scaler, message or loss.signature ^ _native.stack_hash()),
        -1 if loss.scalings is None else len(loss.scalings),
        inner,
        outer,
        loss.weight,
        loss.multiplier,
        _sum_of(roots),
        loss.target,
    )


def install() -> None:
    _patch.patch(torch.autograd, "backward", _backward)
