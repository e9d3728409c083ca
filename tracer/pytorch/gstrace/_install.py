"""Puts the adapter into a process that has imported torch."""

import atexit
import contextlib
import gc
import sys

import torch
import torch._guards

from gstrace import (
    _backward,
    _backward_origin,
    _batches,
    _compile,
    _cure,
    _device,
    _distributed,
    _errands,
    _graphs,
    _loss,
    _managed,
    _manual_edits,
    _models,
    _narrow,
    _native,
    _ops,
    _optimizer,
    _patch,
    _progress,
    _registry,
    _replicas,
    _sites,
    _tensors,
    scalers,
)
from gstrace.scalers import adapter, grad_scaler

_OLDEST_TORCH = (2, 4)


class Helpers:
    """What the C extension needs of torch and of this package."""

    tensor_type = torch.Tensor
    parameter_type = torch.nn.Parameter
    module_type = torch.nn.Module
    float_types = (torch.float16, torch.bfloat16, torch.float32, torch.float64)  # in the order of gs_dtype
    strided = torch.strided
    exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    # ROCm calls itself cuda too, but cannot run our kernels.
    raw_stream = None if torch.version.hip else getattr(torch._C, "_cuda_getCurrentRawStream", None)
    is_grad_enabled = torch.is_grad_enabled
    is_forward_grad_enabled = torch._C._is_fwd_grad_enabled
    is_inference = torch.is_inference_mode_enabled
    graph_task_id = torch._C._current_graph_task_id
    sequence_number = torch._C._autograd._get_sequence_nr
    compiler_state = torch._guards._TLS
    function_mode_is_on = torch._C._is_torch_function_mode_enabled
    disable_function_modes = torch._C.DisableTorchFunction
    must_not_probe = _tensors.must_not_probe
    plain_tensor = _tensors.plain_tensor
    as_real = _tensors.as_real
    hook_output_grad = _tensors.hook_output_grad
    device = _device.Device()
    name_module = _models.name_module
    describe_parameters = _registry.describe_parameters
    kept_gradients = _registry.kept_gradients
    list_state = _registry.list_state
    await_reductions = _distributed.await_reductions
    owner_of_frame = _sites.owner_of_frame
    name_frame = _sites.name_frame
    failed = _sites.note_failure
    data_ptr = torch._C.TensorBase.data_ptr
    data_property = vars(torch._C.TensorBase)["data"]
    describe_op = _ops.describe_op
    note_nodes = _backward_origin.note_nodes
    test_node = _cure.test_node
    hear = _manual_edits.hear
    touched = _manual_edits.touched
    window_closed = _manual_edits.window_closed
    collectives = _distributed.collectives
    bad_rows = _tensors.bad_rows
    device_memory = _tensors.device_memory
    sample = _tensors.sample
    owner_of_memory = _narrow.owner_of_memory
    slots_of = _tensors.slots_of
    keep_batch = _batches.keep
    save_batch = _batches.save
    # For native/loop.
    relay_code = _patch.RELAY_CODE
    process_groups = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)
    optimizer_type = torch.optim.Optimizer
    enter_autocast = torch.autocast_increment_nesting
    leave_autocast = torch.autocast_decrement_nesting
    name_error = _sites.name_error
    error_says = _sites.error_says
    may_come_of_values = _sites.may_come_of_values
    open_announced = _registry.open_announced
    slot_of = _registry.slot_of
    managers = _registry.managers
    library_business = _managed.business
    managing_packages = tuple(_managed.TITLES)
    is_stray_step = _managed.is_stray_step
    inner_step = _managed.inner_step
    before_backward = _errands.before_backward
    see_step = _errands.see_step
    describe_node = _loss.describe_node
    may_unpack = _loss.may_unpack
    total_of = _loss.total_of
    claimants = _loss.claimants
    sum_of_losses = _backward.sum_of_losses
    noted_nodes = _backward_origin.noted
    watch_backward = _backward_origin.watch
    end_watched_pass = _backward_origin.end_pass
    clips_see_a_shard = _optimizer.clips_see_a_shard
    as_number = _optimizer.as_number
    follow_closure = _optimizer.follow_closure
    is_scheduled_to_zero = _optimizer.is_scheduled_to_zero
    describe_step = _optimizer.describe_step
    starts_with_closure = _optimizer.starts_with_closure
    id_of_scaler = grad_scaler.family.id_of
    has_torchs_step = grad_scaler.has_torchs_step
    flag_of_inf = grad_scaler.flag_of_inf
    is_refusal = grad_scaler.is_refusal
    pair_up = grad_scaler.pair_up
    record_unseen_step = grad_scaler.record_unseen_step


_is_installed = False


def end(error: BaseException | None) -> None:
    if isinstance(error, BaseException) and _native.tracing():
        with contextlib.suppress(Exception):  # Python would print it
            raiser = _sites.raiser_of(error)
            flags = _native.DIRECT if raiser and _sites.owner_of_frame(raiser) != _native.LIBRARY else 0
            _native.end_edits()
            _native.record(_patch.call(_native.CALL_CRASH, _sites.site_of_error(error), flags, error=error))
    _native.finish()


def _end_at_exit() -> None:
    is_interactive = hasattr(sys, "ps1") or "IPython" in sys.modules
    end(None if is_interactive else getattr(sys, "last_value", None))


def _adopt_existing_objects() -> None:
    _patch.find_new_subclasses()
    for thing in gc.get_objects():
        cls = type(thing)
        if issubclass(cls, torch.nn.Module):
            _models.note_children(thing)
        elif issubclass(cls, torch.optim.Optimizer) and getattr(cls.step, "hooked", False):
            _optimizer.adopt(thing, is_old=True)
        elif cls.__name__ == "OptimizeContext":  # it may have compiled something already
            _compile.give_way()


def _install(script: str, front_end: str) -> bool:
    module_call, grad = vars(torch.nn.Module)["_wrapped_call_impl"], vars(torch._C.TensorBase)["grad"]
    if not _native.start(Helpers, script, front_end, module_call, grad):
        return False
    atexit.register(_end_at_exit)
    for part in (
        _models,
        _ops,
        _loss,
        _backward,
        scalers,
        _graphs,
        _optimizer,
        _distributed,
        _replicas,
        _compile,
        _progress,
    ):
        part.install()
    return True


def begin(late: bool) -> None:
    """Begins a run. `late` if the script has had torch for a while."""
    global _is_installed
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < _OLDEST_TORCH:
        raise RuntimeError(f"torch {torch.__version__} is too old; 2.4 or later is needed")
    script = "notebook" if "ipykernel" in sys.modules else _sites.text(sys.argv[0] if sys.argv else "")
    front_end = f"pytorch {torch.__version__}"
    if not _is_installed:
        is_tracing = _is_installed = _install(script, front_end)
    else:
        for part in (_registry, _models, _sites, _batches, _replicas, adapter):
            part.forget_run()
        is_tracing = _native.start_again(script, front_end)
    if late and is_tracing:
        _adopt_existing_objects()
    if is_tracing:
        _native.follow_plan()
