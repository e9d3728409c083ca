"""Learns how far the training has got, in the numbers that its logs and checkpoints use, and where it is saved."""

import functools
import os
import sys
from typing import Any

import torch

from gstrace import _boot, _native, _patch, _sites
from gstrace._patch import Args, Handling, Kwargs, argument, handler

_MOST_PATHS = 1024  # they share the trace's table of texts with error messages

_paths: set[str] = set()
_state_taken_at = -1  # the count of steps at which an optimizer's state was last asked for
_saved_at = -1


def count_done(updates: Any, source: int = _native.COUNT_OF_TRAINER) -> None:
    if type(updates) is int:
        _native.count_from(updates + 1, source)


def count_from_state(optimizer: Any) -> None:
    """An optimizer's count leaves out the updates that a scaler has skipped."""
    state, groups = vars(optimizer).get("state"), vars(optimizer).get("param_groups")
    first = next(iter(state.values()), None) if isinstance(state, dict) and groups else None
    if isinstance(first, dict) and first and groups:
        count = first.get("step", groups[0].get("step"))
        if type(count) in (int, float) or (type(count) is torch.Tensor and count.dim() == 0 and not count.is_meta):
            count_done(int(count), _native.COUNT_OF_OPTIMIZER)


def count_of_megatron() -> Any:
    """Only its own training loop keeps one."""
    return getattr(
        getattr(sys.modules.get("megatron.training.global_vars"), "_GLOBAL_ARGS", None), "curr_iteration", None
    )


def note_checkpoint(*parts: Any) -> None:
    """The parts of its path. It need not name one."""
    global _saved_at
    _saved_at = _native.steps()
    path = ""
    if all(type(part) is str or type(part).__module__.startswith("pathlib") for part in parts):
        path = _sites.text(os.path.join(*parts))
    if len(_paths) < _MOST_PATHS:
        _paths.add(path)
    name = _native.name_text(path) if path and path in _paths else 0
    _native.record((_native.CALL_CHECKPOINT, 0, 0, _native.NONE, name))


@handler("optimizer.state_dict", role=_native.ON_ANY_THREAD)
def _state_dict(args: Args, kwargs: Kwargs) -> Handling:
    global _state_taken_at
    _state_taken_at = _native.steps()
    yield from ()


@handler("torch.save", role=_native.ON_TRACED_THREAD)
def _save(args: Args, kwargs: Kwargs) -> Handling:
    """The first file after an optimizer's state was taken is a checkpoint."""
    if _state_taken_at == _native.steps() != _saved_at:
        _, error = yield None
        if error is None:
            note_checkpoint(argument(args, kwargs, 1, "f"))


@handler("Trainer's steps", role=_native.ON_TRACED_THREAD)
def _trainer_step(args: Args, kwargs: Kwargs) -> Handling:
    count_done(argument(args, kwargs, 2, "state").global_step)
    yield from ()


@handler("Trainer's checkpoints", role=_native.ON_TRACED_THREAD)
def _trainer_save(args: Args, kwargs: Kwargs) -> Handling:
    settings, state = argument(args, kwargs, 1, "args"), argument(args, kwargs, 2, "state")
    note_checkpoint(settings.output_dir, f"checkpoint-{state.global_step}")
    yield from ()


@handler("Lightning's steps", role=_native.ON_TRACED_THREAD)
def _lightning_batch(args: Args, kwargs: Kwargs) -> Handling:
    count_done(args[0].global_step)
    yield from ()


@handler("Lightning's checkpoints", role=_native.ON_TRACED_THREAD)
def _lightning_save(args: Args, kwargs: Kwargs) -> Handling:
    _, error = yield None
    if error is None:
        note_checkpoint(argument(args, kwargs, 1, "filepath"))


def _hook_trainer() -> None:
    callbacks = sys.modules["transformers.trainer_callback"].CallbackHandler
    _patch.patch(callbacks, "on_step_begin", _trainer_step)
    _patch.patch(callbacks, "on_save", _trainer_save)


def _hook_lightning(name: str) -> None:
    module = sys.modules[name]
    _patch.patch(module._TrainingEpochLoop, "advance", _lightning_batch)
    _patch.patch(module.Trainer, "save_checkpoint", _lightning_save)


def install() -> None:
    _patch.patch(torch.optim.Optimizer, "state_dict", _state_dict)
    _patch.hook(torch.save, _save)
    _boot.when_imported("transformers.trainer_callback", _hook_trainer)
    for package in ("lightning.pytorch", "pytorch_lightning"):
        name = f"{package}.trainer.trainer"
        _boot.when_imported(name, functools.partial(_hook_lightning, name))
