"""Megatron-Core's optimizers, alone or chained, and its schedules."""

import functools
import importlib
import sys
import weakref
from typing import Any

import torch
import torch.distributed as dist

from gstrace import _boot, _managed, _native, _patch, _progress, _registry, _tensors
from gstrace._managed import Scaling
from gstrace._patch import Args, Handling, Kwargs, argument, handler
from gstrace.scalers.adapter import Family, Policy, fixed

_unclaimed: list["weakref.ref[Any]"] = []


@_tensors.unobserved
def _policy_of(scaler: Any) -> Policy:
    if not hasattr(scaler, "growth_interval"):
        return fixed(scaler.scale)
    growth, backoff, floor = map(float, (scaler.growth_factor, scaler.backoff_factor, scaler.min_scale))
    return Policy(scaler.scale, growth, backoff, scaler.growth_interval, floor, scaler.hysteresis)


_family = Family("megatron", _policy_of)


def _tree_of(optimizer: Any) -> list[Any]:
    return [optimizer, *(each for link in vars(optimizer).get("chained_optimizers", ()) for each in _tree_of(link))]


def _members_of(optimizer: Any) -> list[Any]:
    """Those that hold a real optimizer."""
    return [each for each in _tree_of(optimizer) if vars(each).get("optimizer") is not None]


def _scaler_of(optimizer: Any) -> Any:
    """A chain scales the loss as its first link does."""
    return next((vars(each)["grad_scaler"] for each in _tree_of(optimizer) if "grad_scaler" in vars(each)), None)


def _parameters_of(member: Any) -> list[Any]:
    own = vars(member)
    names = "model_float16_groups", "model_fp32_groups", "float16_groups", "fp32_from_fp32_groups"
    if not any(name in own for name in names):
        return _registry.parameters_of(member.optimizer)
    return [parameter for name in names for group in own.get(name, ()) for parameter in group]


def _is_counted_elsewhere(member: Any, parameter: Any) -> bool:
    """A tied embedding on a later stage, or a weight that every tensor-parallel rank holds whole."""
    is_expert = not getattr(parameter, "allreduce", True)
    group = vars(member).get("expert_tp_group" if is_expert else "tp_group")
    state = sys.modules["megatron.core.parallel_state"]
    rank = state.get_tensor_model_parallel_rank() if group is None else group.rank()
    return getattr(parameter, "shared", False) or (rank > 0 and not getattr(parameter, "tensor_model_parallel", False))


def _gradient_of(member: Any, parameter: Any) -> Any:
    whole = getattr(parameter, "main_grad", None)
    if whole is None or "model_float16_groups" not in vars(member):
        return parameter.grad if whole is None else whole
    own = member._get_model_param_range_map(parameter)["param"]
    return whole.view(-1)[own.start : own.end]


class _Optimizer(_managed.Manager):
    library = "megatron"

    def __init__(self, outermost: Any) -> None:
        members = _members_of(outermost)
        self._has_buffers = any(hasattr(each, "main_grad") for member in members for each in _parameters_of(member))
        super().__init__(outermost, (*_tree_of(outermost), *(each.optimizer for each in members)), self._has_buffers)

    def _pairs(self) -> list[tuple[Any, Any]]:
        return [(member, parameter) for member in _members_of(self.owner()) for parameter in _parameters_of(member)]

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [{"params": _parameters_of(member)} for member in _members_of(self.owner())]

    def shares(self) -> list[float | None]:
        """Megatron sums a norm over a group of ranks that together hold each gradient once."""
        groups = {id(each): each.get_grad_stats_parallel_group() for each in _members_of(self.owner())}
        sizes = {key: dist.get_world_size(group) for key, group in groups.items()}
        if all(size == 1 for size in sizes.values()):
            return [None] * len(self._pairs())
        world = dist.get_world_size()
        return [0 if _is_counted_elsewhere(*pair) else sizes[id(pair[0])] / world for pair in self._pairs()]

    @_tensors.unobserved
    def gradients(self) -> dict[int, Any] | None:
        return {id(pair[1]): _gradient_of(*pair) for pair in self._pairs()} if self._has_buffers else None

    def scaling(self) -> Scaling | None:
        scaler = _scaler_of(self.owner())
        return None if scaler is None else Scaling(_family, scaler, scaler.scale)

    def clip_threshold(self) -> float:
        return max((float(each.config.clip_grad) for each in _members_of(self.owner())), default=0)

    def learning_rate(self) -> Any:
        groups = (group for each in _members_of(self.owner()) for group in each.optimizer.param_groups)
        return next((group.get("lr") for group in groups), None)

    def stepped_unseen(self, result: Any) -> bool:
        return bool(result[0])


def _claim() -> None:
    made = [optimizer for reference in _unclaimed if (optimizer := reference()) is not None]
    _unclaimed.clear()
    links = {id(link) for each in made for link in _tree_of(each)[1:]}
    for outermost in {id(each): each for each in made if id(each) not in links}.values():
        _Optimizer(outermost)


@handler("the making of Megatron's optimizers", _native.CALL_STEP, _native.BESIDE_THE_LOOP)
def _init(args: Args, kwargs: Kwargs) -> Handling:
    """It may yet become a link of a chain, so it is claimed at the loop's next call."""
    is_outermost = not _managed.is_busy()
    _patch.find_new_subclasses()
    with _managed.busy():
        _, error = yield _native.IGNORED
    if error is None and is_outermost:
        _native.expect_training()
        if (scaler := vars(args[0]).get("grad_scaler")) is not None:
            _family.made(scaler)
        _unclaimed.append(weakref.ref(args[0]))
        _registry.announce_claim(_claim)


@handler("Megatron's updates", _native.CALL_STEP)
def _step(args: Args, kwargs: Kwargs) -> Handling:
    if not _managed.is_busy() and (manager := _managed.manager_of(args[0])):
        _progress.count_done(_progress.count_of_megatron())
        yield from _managed.update(manager)


@handler("optimizer.scale_loss", _native.CALL_SCALE, _native.BESIDE_THE_LOOP)
def _scale_loss(args: Args, kwargs: Kwargs) -> Handling:
    if (scaler := _scaler_of(args[0])) is not None:
        with _family.scaling_within(scaler, argument(args, kwargs, 1, "loss")) as claim:
            product, error = yield None
        if error is None:
            claim(product)


@handler("the restoring of Megatron's scaler", _native.CALL_SCALER_LOAD, _native.BESIDE_THE_LOOP)
def _load_scaler(args: Args, kwargs: Kwargs) -> Handling:
    _, error = yield None
    if error is None:
        _family.loaded(args[0])


@handler("zero_grad_buffer", _native.CALL_ZERO)
def _zero_buffers(args: Args, kwargs: Kwargs) -> Handling:
    """Recorded first, while gradients that no update has used can still be probed."""
    _registry.open_announced()
    _progress.count_done(_progress.count_of_megatron())  # it begins each of its iterations with this call
    zeroed = set(map(id, torch.nn.Module.parameters(args[0])))
    for manager in list(_registry.managers.values()):
        if not zeroed.isdisjoint(map(id, _registry.parameters_of(manager))):
            manager.cleared()
    yield _native.IGNORED


def _hook_optimizers(module: Any) -> None:
    _patch.patch_family(module.MegatronOptimizer, {"__init__": _init, "step": _step, "scale_loss": _scale_loss})
    scalers = importlib.import_module("megatron.core.optimizer.grad_scaler")
    _patch.patch_family(scalers.MegatronGradScaler, {"load_state_dict": _load_scaler})


def _hook_schedules(module: Any) -> None:
    _patch.patch(module, "backward_step", _managed.around_backward)
    _patch.patch(module, "custom_backward", _patch.native_handler("Megatron's backward passes"))


def _hook_buffers(module: Any) -> None:
    _patch.patch(module.DistributedDataParallel, "zero_grad_buffer", _zero_buffers)


def _hook(name: str, action: Any) -> None:
    action(sys.modules[name])


def install() -> None:
    parts = {
        "optimizer": _hook_optimizers,
        "pipeline_parallel.schedules": _hook_schedules,
        "distributed": _hook_buffers,
    }
    for part, action in parts.items():
        name = f"megatron.core.{part}"
        _boot.when_imported(name, functools.partial(_hook, name, action))
