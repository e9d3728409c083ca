"""DeepSpeed's engines, under every ZeRO stage. One class here for each place in which it keeps gradients."""

import sys
from typing import Any

import torch

from gstrace import _managed, _native, _patch, _progress, _registry, _sites, _tensors
from gstrace._managed import Scaling
from gstrace._patch import Args, Handling, Kwargs, argument, handler
from gstrace.scalers import grad_scaler
from gstrace.scalers.adapter import Family, Policy, fixed

_deepspeed: Any = sys.modules["deepspeed"]
_FIRST_TO_GROW_LATE = 0, 17, 1  # the release of ZeRO that no longer counts the update after an overflow


def _setting(holder: Any, *names: str, otherwise: Any = None) -> Any:
    return next((value for name in names if (value := vars(holder).get(name)) is not None), otherwise)


def _settings_of(wrapper: Any) -> Any:
    return _setting(wrapper, "loss_scaler", "loss_scale_config", otherwise=wrapper)


def _scale_of(wrapper: Any) -> float:
    is_external = vars(wrapper).get("custom_loss_scaler") and "loss_scaler" in vars(wrapper)
    return float(wrapper.external_loss_scale if is_external else _settings_of(wrapper).cur_scale)


def _policy_of(wrapper: Any) -> Policy:
    settings = _settings_of(wrapper)
    if (window := _setting(settings, "scale_window")) is None:
        return fixed(_scale_of(wrapper))
    flags = _native.REFILLS_HYSTERESIS if _setting(settings, "consecutive_hysteresis") else 0
    factor, floor = settings.scale_factor, _setting(settings, "min_scale", "min_loss_scale", otherwise=0)
    hysteresis = _setting(settings, "delayed_shift", otherwise=1)
    return Policy(_scale_of(wrapper), factor, 1 / factor, window, floor, hysteresis, flags)


_RELEASE = _deepspeed.__version_major__, _deepspeed.__version_minor__, _deepspeed.__version_patch__
_ZERO_FAMILY = Family("deepspeed" if _RELEASE >= _FIRST_TO_GROW_LATE else "deepspeed-legacy", _policy_of)
_STAGE_0_FAMILY = Family("deepspeed-stage0", _policy_of)


@_tensors.unobserved
def _copy_of(scale: torch.Tensor) -> torch.Tensor:
    return scale.clone()


class _Engine(_managed.Manager):
    """ZeRO-0, whose gradients stay in `.grad`."""

    library = "deepspeed"
    sums_in_grad, is_partitioned = True, False

    def __init__(self, engine: Any) -> None:
        self.passes_seen = 0
        super().__init__(engine, (engine.optimizer, engine.basic_optimizer), not self.sums_in_grad)

    @property
    def engine(self) -> Any:
        return self.owner()

    @property
    def wrapper(self) -> Any:
        return self.engine.optimizer

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        groups = _setting(self.wrapper, "bit16_groups", "fp16_groups", "bf16_groups")
        return list(self.wrapper.param_groups) if groups is None else [{"params": group} for group in groups]

    def _share_of(self, parameter: Any) -> float | None:
        engine, utils = self.engine, _deepspeed.runtime.utils
        is_expert = getattr(parameter, "allreduce", True) is False
        is_split = is_expert or utils.is_model_parallel_parameter(parameter)
        is_copy = not is_split and engine.mpu is not None and utils.bwc_tensor_model_parallel_rank(engine.mpu) > 0
        if is_copy or getattr(parameter, "ds_pipe_replicated", False):
            return 0
        if self.is_partitioned:
            return self._share_of_a_partition()
        if is_expert:
            return 1 / int(engine.expert_data_parallel_group[parameter.group_name].size())
        replicas = int(getattr(engine, "seq_dp_world_size", engine.dp_world_size))
        return None if replicas == engine.world_size else 1 / replicas

    def _share_of_a_partition(self) -> float:
        return 1

    def shares(self) -> list[float | None]:
        return [self._share_of(each) if self.engine.world_size > 1 else None for each in _registry.parameters_of(self)]

    def gradients(self) -> dict[int, Any] | None:
        return None

    def own_scaler(self) -> Scaling | None:
        wrapper = self.wrapper
        if not self.engine.fp16_enabled() or wrapper is self.engine.basic_optimizer:
            return None
        return Scaling(_ZERO_FAMILY if "loss_scaler" in vars(wrapper) else _STAGE_0_FAMILY, wrapper, _scale_of(wrapper))

    def _autocast_scaler(self) -> Any:
        return _setting(self.engine, "torch_autocast_z0_gradscaler") or _setting(
            self.wrapper, "torch_autocast_gradscaler"
        )

    def scaling(self) -> Scaling | None:
        scaler = self._autocast_scaler()
        if scaler is None or not scaler._enabled:
            return self.own_scaler()
        scale = grad_scaler.scale_of(scaler)
        return Scaling(grad_scaler.family, scaler, _copy_of(scale) if isinstance(scale, torch.Tensor) else scale)

    def clip_threshold(self) -> float:
        return float(_setting(self.wrapper, "clip_grad", otherwise=self.engine.gradient_clipping()))

    def learning_rate(self) -> Any:
        return self.engine.basic_optimizer.param_groups[0].get("lr")

    def stepped_unseen(self, result: Any) -> bool:
        return self._autocast_scaler() is None and not getattr(self.wrapper, "overflow", False)

    def is_a_skip(self, error: BaseException) -> bool:
        return "loss scale already at minimum" in _sites.message_of(error)

    def wrapper_was_zeroed(self) -> None:
        """By the script. What it clears in `.grad`, the next pass finds out."""

    def before_pass(self) -> None:
        self.passes_seen += 1

    def after_update(self) -> None:
        """Where gradients are left in `.grad`, the next pass finds out whether they were cleared."""
        if self.is_partitioned or all(each.grad is None for each in _registry.parameters_of(self)):
            self.cleared()


def _unpadded(parts: list[Any], count: int) -> list[Any]:
    """Padding is mostly last, and asking a tensor for an attribute that it lacks is slow."""
    for index in reversed(range(len(parts))):
        if len(parts) <= count:
            break
        if getattr(parts[index], "_zero_padding", False):
            del parts[index]
    return parts


class _Stage1And2(_Engine):
    is_partitioned = True

    def gradients(self) -> dict[int, Any] | None:
        wrapper = self.wrapper
        if wrapper.cpu_offload:
            return self._offloaded()
        found: dict[int, Any] = {}
        for group, parameters in enumerate(wrapper.params_in_partition):
            if (parts := wrapper.averaged_gradients.get(group)) is None:
                return None
            found.update(zip(map(id, parameters), _unpadded(list(parts), len(parameters)), strict=False))
        return found

    @_tensors.unobserved
    def _offloaded(self) -> dict[int, Any]:
        _deepspeed.get_accelerator().synchronize()  # the copies to the host, which DeepSpeed is about to wait for
        wrapper, found = self.wrapper, {}
        for parameter in (each for parameters in wrapper.params_in_partition for each in parameters):
            group, _, start, count = wrapper.grad_position[wrapper.get_param_id(parameter)]
            found[id(parameter)] = wrapper.single_partition_of_fp32_groups[group].grad.view(-1).narrow(0, start, count)
        return found


class _Stage3(_Engine):
    sums_in_grad, is_partitioned = False, True
    zeroed_at = 0

    def wrapper_was_zeroed(self) -> None:
        """That only restarts its count of microbatches: the sums stay, until another pass writes over them."""
        self.zeroed_at = _sites.user_site()

    def before_pass(self) -> None:
        if self.zeroed_at and self.passes_seen and self.wrapper.micro_step_id == 0:
            _native.zero(_patch.call(_native.CALL_ZERO, self.zeroed_at), self.slot)
        self.zeroed_at = 0
        super().before_pass()

    def _share_of_a_partition(self) -> float:
        """Under MiCS, several groups each hold a whole model."""
        return min(int(self.wrapper.partition_count) / int(self.engine.seq_dp_world_size), 1)

    def gradients(self) -> dict[int, Any]:
        if self.wrapper.offload_optimizer:
            _deepspeed.get_accelerator().synchronize()
        parts = self.wrapper._DeepSpeedZeroOptimizer_Stage3__param_id_to_grad_partition
        return {id(each): parts.get(each.ds_id) for each in _registry.parameters_of(self)}


class _Bf16(_Engine):
    """Sums in a flat fp32 buffer, of which each rank uses a stretch."""

    sums_in_grad, is_partitioned = False, True

    def wrapper_was_zeroed(self) -> None:
        self.cleared()

    @_tensors.unobserved
    def gradients(self) -> dict[int, Any]:
        wrapper, found = self.wrapper, {}
        for group, stretch in enumerate(wrapper.fp32_groups_gradient_flat_partition):
            for parameter, whole in zip(wrapper.bf16_groups[group], wrapper.fp32_groups_gradients[group], strict=False):
                start = whole.storage_offset() - stretch.storage_offset()
                found[id(parameter)] = stretch[max(start, 0) : max(start + whole.numel(), 0)]
        return found


_MANAGERS = {"DeepSpeedZeroOptimizer": _Stage1And2, "DeepSpeedZeroOptimizer_Stage3": _Stage3, "BF16_Optimizer": _Bf16}


def _update(manager: _Engine | None, is_the_engines: bool) -> Handling:
    if manager is None or _managed.is_busy():
        return
    if manager.passes_seen == 0 and hasattr(type(manager.engine), "_backward_prologue_per_tensor"):
        manager.step_flags |= _native.HOOKED  # for a plain backward(), a hook divides by the microbatch count
    manager.passes_seen = 0
    if is_the_engines:
        _progress.count_done(manager.engine.global_steps)
    if (yield from _managed.update(manager)):
        manager.after_update()


@handler("DeepSpeed's updates", _native.CALL_STEP)
def _engine_step(args: Args, kwargs: Kwargs) -> Handling:
    return _update(_managed.manager_of(args[0]), is_the_engines=True)


def _engine_of(wrapper: Any) -> _Engine | None:
    engines = (each for each in _registry.managers.values() if isinstance(each, _Engine))
    return next((each for each in engines if each.wrapper is wrapper), None)


@handler("the steps of DeepSpeed's optimizers", _native.CALL_STEP)
def _wrapper_step(args: Args, kwargs: Kwargs) -> Handling:
    """A script may call it in place of the engine's."""
    return _update(_engine_of(args[0]), is_the_engines=False)


@handler("zero_grad of DeepSpeed's optimizers", _native.CALL_ZERO)
def _wrapper_zero_grad(args: Args, kwargs: Kwargs) -> Handling:
    _, error = yield None
    if error is None and not _managed.is_busy() and (manager := _engine_of(args[0])):
        manager.wrapper_was_zeroed()


def _patch_method(wrapper: Any, name: str, around: Any) -> None:
    if owner := next((cls for cls in type(wrapper).__mro__ if name in vars(cls)), None):
        _patch.patch(owner, name, around)


def _take_over(engine: Any) -> None:
    wrapper, real = vars(engine).get("optimizer"), vars(engine).get("basic_optimizer")
    if real is None or type(real).__name__ == "DummyOptim":
        return
    manager = next((_MANAGERS[cls.__name__] for cls in type(wrapper).__mro__ if cls.__name__ in _MANAGERS), _Engine)
    if scaling := manager(engine).own_scaler():
        scaling.family.made(scaling.scaler)
    if wrapper is not real:
        _patch_method(wrapper, "step", _wrapper_step)
    if not manager.sums_in_grad:
        _patch_method(wrapper, "zero_grad", _wrapper_zero_grad)


@handler("the making of DeepSpeed's engines", _native.CALL_STEP, _native.BESIDE_THE_LOOP)
def _init(args: Args, kwargs: Kwargs) -> Handling:
    with _managed.busy():  # older releases step once to make the optimizer's state
        _, error = yield _native.IGNORED
    if error is None:
        _take_over(args[0])


@handler("DeepSpeed's checkpoints", _native.CALL_SCALER_LOAD, _native.BESIDE_THE_LOOP)
def _load_checkpoint(args: Args, kwargs: Kwargs) -> Handling:
    with _managed.busy():
        _, error = yield _native.IGNORED
    manager = _managed.manager_of(args[0])
    _progress.count_done(args[0].global_steps)
    if error is None and manager and (scaling := manager.own_scaler()):
        scaling.family.loaded(scaling.scaler)


@handler("the saving of DeepSpeed's checkpoints", role=_native.ON_TRACED_THREAD)
def _save_checkpoint(args: Args, kwargs: Kwargs) -> Handling:
    _, error = yield None
    if error is None:
        tag = argument(args, kwargs, 2, "tag") or f"global_step{args[0].global_steps}"
        _progress.note_checkpoint(argument(args, kwargs, 1, "save_dir"), tag)


@handler("DeepSpeed's backward passes", _native.CALL_SCALE)
def _backward(args: Args, kwargs: Kwargs) -> Handling:
    manager = _managed.manager_of(args[0])
    if manager:
        manager.before_pass()
    if not (manager and (scaling := manager.own_scaler())):
        yield _native.IGNORED
        return
    with scaling.family.scaling_within(scaling.scaler, argument(args, kwargs, 1, "loss")):
        yield _native.IGNORED


@handler("engine.scale", _native.CALL_SCALE, _native.BESIDE_THE_LOOP)
def _scale(args: Args, kwargs: Kwargs) -> Handling:
    manager = _managed.manager_of(args[0])
    if manager and (scaling := manager.own_scaler()):
        with scaling.family.scaling_within(scaling.scaler, argument(args, kwargs, 1, "loss")) as claim:
            product, error = yield None
        if error is None:
            claim(product)


def install() -> None:
    engine, pipeline = _deepspeed.DeepSpeedEngine, _deepspeed.PipelineEngine
    _patch.patch(engine, "__init__", _init)
    _patch.patch(engine, "load_checkpoint", _load_checkpoint)
    _patch.patch(engine, "save_checkpoint", _save_checkpoint)
    _patch.patch(engine, "backward", _backward)
    _patch.patch(engine, "scale", _scale)
    _patch.patch(engine, "_take_model_step", _engine_step)
    _patch.patch(engine, "allreduce_gradients", _managed.own_business)
    _patch.patch(pipeline, "_exec_backward_pass", _managed.around_backward)
    # The pipeline engine calls these through a table, which holds the functions themselves.
    for name in ("_exec_reduce_grads", "_exec_reduce_tied_grads", "_exec_send_grads", "_exec_recv_activations"):
        _patch.hook(vars(pipeline).get(name), _managed.own_business)
