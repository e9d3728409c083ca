/* What all of the extension shares: the Python side's helpers, and the rule that nothing of ours ever raises. */
#ifndef GS_BRIDGE_H
#define GS_BRIDGE_H

/* Use no format with a '#': built with the headers of Python 3.13, it fails in every earlier one. */
#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include "schemas/calls.h"

#include <stdbool.h>

/* In Python 3.12 this macro takes no reference, even for the stable ABI of 3.10, where None is mortal. */
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)

// clang-format off
/* Attributes of gstrace._install.Helpers. */
#define BRIDGE_HELPERS(X) \
    X(module_type) X(tensor_type) X(parameter_type) X(float_types) X(strided) X(exchange_api) X(raw_stream) X(is_grad_enabled) \
    X(graph_task_id) X(sequence_number) X(compiler_state) X(must_not_probe) X(function_mode_is_on) \
    X(disable_function_modes) X(plain_tensor) X(device) X(name_module) X(hook_output_grad) X(data_ptr) \
    X(data_property) \
    X(describe_op) X(note_nodes) X(test_node) X(hear) X(describe_parameters) X(list_state) X(await_reductions) \
    X(kept_gradients) X(touched) X(window_closed) X(collectives) X(failed) X(owner_of_frame) X(name_frame) \
    X(is_forward_grad_enabled) X(is_inference) \
    X(bad_rows) X(slots_of) X(keep_batch) X(save_batch) X(sample) X(owner_of_memory) X(device_memory) \
    X(relay_code) X(process_groups) X(optimizer_type) X(name_error) X(error_says) \
    X(may_come_of_values) X(open_announced) X(slot_of) \
    X(library_business) X(managers) X(managing_packages) X(is_stray_step) X(inner_step) X(before_backward) X(see_step) \
    X(describe_node) X(may_unpack) X(total_of) X(sum_of_losses) X(claimants) X(noted_nodes) X(watch_backward) \
    X(end_watched_pass) X(clips_see_a_shard) X(as_number) X(follow_closure) X(describe_step) X(enter_autocast) \
    X(leave_autocast) X(id_of_scaler) X(is_refusal) X(pair_up) X(starts_with_closure) X(record_unseen_step) \
    X(is_scheduled_to_zero) X(has_torchs_step) X(flag_of_inf) X(as_real)

/* Names that are looked up often, interned. */
#define BRIDGE_NAMES(X) \
    X(dtype) X(layout) X(is_cpu) X(is_complex) X(is_cuda) X(get_device) X(shape) X(stride) X(storage_offset) \
    X(untyped_storage) X(nbytes) X(_version) X(_base) X(variable) \
    X(requires_grad) X(param_groups) X(params) X(f_lasti) X(__enter__) \
    X(__exit__) X(submit) X(launch) X(seal) X(collect) X(forget) X(f_back) X(co_filename) X(compile_context) X(out) \
    X(_default_pg) X(tensors) X(grad_tensors) X(retain_graph) X(numel) X(is_floating_point) X(grad_fn) \
    X(next_functions) X(_sequence_nr) X(unpack_hook) X(_raw_saved_self) X(_saved_self) X(_raw_saved_other) \
    X(_saved_other) X(_raw_saved_target) X(_saved_target) X(_raw_saved_total_weight) X(_saved_total_weight) \
    X(_saved_self_sym_sizes) X(_saved_reduction) X(max_norm) X(clip_value) X(step) X(closure) X(grad_scaler) \
    X(found_inf) X(grad_scale) X(get) X(lr) X(_enabled) X(_scale) X(_init_scale) X(outputs) X(optimizer) X(new_scale) \
    X(is_leaf) X(training)
// clang-format on

#define BRIDGE_FIELD(name) PyObject *name;
extern struct bridge_helpers {
    BRIDGE_HELPERS(BRIDGE_FIELD)
} helper;
extern struct bridge_names {
    BRIDGE_NAMES(BRIDGE_FIELD)
} attribute;
#undef BRIDGE_FIELD

bool bridge_install(PyObject *helpers);

/* A part that has failed stays off. */
typedef struct {
    const char *what; /* completes "... stopped" in the coverage note */
    int blind_to;     /* the kind of call that goes unseen from then on, or GS_NONE */
    bool off;
} bridge_part;

/* The current exception, with its traceback attached, which is then no longer set. */
PyObject *bridge_take_exception(void);

/* Sets it again, and takes over the reference. NULL is none. */
void bridge_restore_exception(PyObject *error);

/* Takes the current exception. One of ours turns the part off. One that a signal handler raised in the middle of our
 * code is the script's, and is kept for this thread's next bridge_return. */
void bridge_fail(bridge_part *part);

/* Gives the result of a call of the script's, or raises the exception that was kept for it. */
PyObject *bridge_return(PyObject *result);

/* Whether a kept exception has now been raised. */
bool bridge_raised(void);

/* Calls a helper for a part. NULL if the part is off or has just failed; no exception is left. */
PyObject *bridge_call(bridge_part *part, PyObject *callable, const char *format, ...);

/* These take over the reference, and give the fallback for NULL after clearing the exception. */
long long bridge_integer(PyObject *value, long long fallback);
bool bridge_is_true(PyObject *value);

static inline PyObject *bridge_method(PyObject *object, PyObject *name)
{
    return PyObject_CallMethodObjArgs(object, name, NULL);
}

/* Our own code runs between bridge_enter and bridge_leave. Dynamo does not compile it, no `__torch_function__` of the
 * script's sees it, and our hooks let every call through untraced. That also keeps other threads, signal handlers and
 * finalizers out of the runtime, which is not reentrant. */
typedef struct {
    PyObject *frame_callback, *function_guard;
} bridge_shield;

extern int bridge_busy;

bridge_shield bridge_enter(void);
void bridge_leave(bridge_shield shield);

/* Cheaper, for code that calls nothing on a tensor subclass. */
bridge_shield bridge_enter_for_plain_tensors(void);

/* Whether a `__torch_function__` of the script's would see a call on a plain tensor. */
bool bridge_function_mode_is_on(void);

/* The part of the shield that is safe on any thread: it hides our code from dynamo, and from debuggers, profilers and
 * coverage. The first gives what the second takes over. */
PyObject *bridge_hide(void);
void bridge_show(PyObject *frame_callback);

/* Sleeps for a moment without the GIL. False if the wait is to be given up: a signal handler has raised, and its
 * exception is kept; or the time of bridge_hurry is over. */
bool bridge_pause(void);

/* After an exception and at exit, the device may never finish. Waits then get a few seconds in all. */
void bridge_hurry(bool on);

/* torch's set_eval_frame once torch.compile is in use; else NULL. */
extern PyObject *bridge_set_eval_frame;

/* Whether it has really compiled something. Libraries wrap functions that may never be called. */
extern bool bridge_has_compiled;

/* Whether a CUDA graph is being captured; see capture.h. */
extern bool bridge_is_capturing;

/* Whether a module's forward pass is being followed. */
extern bool bridge_is_in_module;
extern int bridge_module; /* the innermost, meanwhile */

static inline int bridge_running_module(void)
{
    return bridge_is_in_module ? bridge_module : 0;
}

/* The thread whose training loop is traced. */
extern unsigned long bridge_owner;

/* Calls that a handler of the traced thread is around. */
extern int bridge_open_calls;

/* Whether this thread is running a node of a backward pass. */
bool bridge_in_backward_pass(void);

/* The owner, or the thread on which a device runs the owner's backward pass, with its hooks and recomputation. */
static inline bool bridge_is_traced_thread(unsigned long thread)
{
    return thread == bridge_owner || (bridge_open_calls > 0 && bridge_in_backward_pass());
}

#endif
