#include "tracer/pytorch/native/window.h"

#include "tracer/cuda/cuda.h"

enum {
    MOST_HELD = 240,          /* they fit one launch */
    WORTH_GATING = 256 << 10, /* bytes; reading fewer takes less than the launch that would spare them */
    MOST_READ_SHARE = 4, /* a window closes by choice when no more than one in so many of its bytes is to be read */
    SPARE_TENSORS = 4,   /* of the window's largest: the room under the job's peak that the next module may need */
    PASSES_PER_BUDGET = 64
};

/* What may be held even at the moment of the job's peak, as a share of that. */
static const double PEAK_SHARE = 0.02;

typedef struct {
    PyObject *tensor;
    const void *data;
    long long version;
    int64_t bytes;
    gs_ticket ticket;
    gs_gating gating;
    int module;
    bool is_covered;
    bool is_on_trial; /* it was read at once, and waits only to show whether it would have kept */
} held_probe;

typedef struct {
    bool is_overwritten;  /* one of its tensors changed while it waited */
    uint64_t first_round; /* in which one did wait; 0 if none has */
} module_history;

static struct {
    held_probe held[MOST_HELD];
    int count;
    uint64_t first_position;
    int64_t bytes, largest;
    void *stream;
    int device;
} window;

static int admitted;
static int working_device = -1; /* on which the backend took the last probe */
static GS_ARRAY(module_history) histories;
static uint64_t round_number = 1; /* of probes, from one seal to the next */
static bridge_part asking = {"Asking how much device memory is free", GS_NONE, false};

static struct {
    int device, uses_left;
    int64_t peak;
} budget = {.device = -1};

typedef struct {
    long long peak, allocated; /* the latter is -1 if the allocator does not say */
} usage;

/* By module: the most that the job was seen to allocate between its return and the next one. */
static GS_ARRAY(int64_t) rises;

static struct {
    int module;
    usage then;
} last_return;

static usage ask_allocator(int device)
{
    usage now = {0, -1};
    PyObject *answer = bridge_call(&asking, helper.device_memory, "(i)", device);
    if (answer && !PyArg_ParseTuple(answer, "LL", &now.peak, &now.allocated))
        PyErr_Clear();
    Py_XDECREF(answer);
    return now;
}

/* A peak that the window may have raised is not taken for the job's. */
static void renew_budget(void)
{
    int64_t peak = ask_allocator(window.device).peak;
    bool is_ours = budget.device == window.device && peak > budget.peak &&
                   (double)peak <= (double)budget.peak * (1 + 2 * PEAK_SHARE);
    budget.peak = is_ours ? budget.peak : peak;
    budget.device = window.device;
    budget.uses_left = gs_plan->audit ? 1 : PASSES_PER_BUDGET;
}

/* A layer's temporaries show only as a new peak, which they mostly are in the first pass. */
static void learn_rise(int module)
{
    usage now = ask_allocator(working_device);
    int64_t *rise = last_return.module && now.peak > last_return.then.peak ? GS_AT(rises, last_return.module) : NULL;
    if (rise && now.peak - last_return.then.allocated > *rise)
        *rise = now.peak - last_return.then.allocated;
    last_return.module = module;
    last_return.then = now;
}

static int64_t room_needed_after(int module)
{
    int64_t seen = (size_t)module < rises.capacity ? rises.items[module] : 0;
    return seen > SPARE_TENSORS * window.largest ? seen : SPARE_TENSORS * window.largest;
}

static bool is_unchanged(const held_probe *probe, const tensor_view *view)
{
    return view->layout.data == probe->data && tensor_version(probe->tensor) == probe->version &&
           tensor_is_readable(view);
}

static void submit_held(const held_probe *probe, gs_gating gating)
{
    tensor_view view;
    if (!tensor_open(probe->tensor, &view))
        return;
    gs_request request = {view.layout, GS_PASS_PEAK, window.device, window.stream, NULL, gating};
    if (!is_unchanged(probe, &view)) {
        histories.items[probe->module].is_overwritten = true;
    } else if (!probe->is_on_trial && !gs_cuda_backend()->submit(&request, probe->ticket)) {
        working_device = -1;
    }
    tensor_close(&view);
}

static bool is_gated(const held_probe *probe)
{
    return probe->is_covered && probe->bytes >= WORTH_GATING && !gs_module(probe->module)->is_hot;
}

/* A tensor that has changed in place, or is on trial, is not read with the others, and so vouches for nothing. */
static bool may_gate(void)
{
    for (int i = 0; i < window.count; i++) {
        const held_probe *each = &window.held[i];
        if (!each->is_covered && (each->is_on_trial || tensor_version(each->tensor) != each->version))
            return false;
    }
    return !gs_plan->sample && !gs_plan->audit && !gs_plan->open_gates;
}

void window_close(void)
{
    if (window.count == 0)
        return;
    bridge_shield shield = bridge_enter_for_plain_tensors();
    bool gates = window.largest >= WORTH_GATING && may_gate();
    for (int i = 0; i < window.count; i++) {
        if (!gates || !is_gated(&window.held[i]))
            submit_held(&window.held[i], window.held[i].gating);
    }
    for (int i = 0; gates && i < window.count; i++) {
        if (is_gated(&window.held[i]))
            submit_held(&window.held[i], GS_BEHIND_GATE);
    }
    gs_cuda_backend()->launch();
    window.first_position += (uint64_t)window.count;
    window.bytes = window.largest = 0;
    while (window.count > 0)
        Py_DECREF(window.held[--window.count].tensor);
    bridge_leave(shield);
}

void window_consider_closing(int module)
{
    if (gs_plan->audit && working_device >= 0)
        learn_rise(module);
    if (window.count == 0)
        return;
    if (budget.device != window.device || budget.uses_left == 0)
        renew_budget();
    if ((double)window.bytes <= PEAK_SHARE * (double)budget.peak)
        return;
    int64_t to_read = 0;
    for (int i = 0; i < window.count; i++)
        to_read += window.held[i].is_covered ? 0 : window.held[i].bytes;
    bool may_wait = to_read * MOST_READ_SHARE > window.bytes && window.largest >= WORTH_GATING && !gs_plan->audit;
    int64_t allocated = may_wait ? ask_allocator(window.device).allocated : -1;
    if (allocated < 0 || allocated + room_needed_after(module) > budget.peak)
        window_close();
}

void window_admit(int module)
{
    admitted = module;
}

uint64_t window_position(void)
{
    return window.first_position + (uint64_t)window.count;
}

void window_cover(uint64_t first, const vector_call *call, gs_ticket output)
{
    int end = window.count - 1;
    while (end >= 0 && window.held[end].ticket != output)
        end--;
    const PyObject *argument = vector_positional(call) > 1 ? call->values[1] : NULL;
    for (int i = 0; i < end; i++)
        window.held[i].is_covered |= window.first_position + (uint64_t)i >= first || window.held[i].tensor == argument;
}

static bool may_hold(const gs_request *request)
{
    return admitted && request->device == working_device &&
           (PyObject *)Py_TYPE(request->object) == helper.tensor_type && GS_RESERVE(histories, (size_t)admitted + 1) &&
           !histories.items[admitted].is_overwritten && gs_cuda_reads(&request->tensor);
}

static bool submit_at_once(const gs_request *request, gs_ticket ticket)
{
    bool is_taken = gs_cuda_backend()->submit(request, ticket);
    working_device = is_taken ? request->device : gs_cuda_reads(&request->tensor) ? -1 : working_device;
    return is_taken;
}

static bool submit(const gs_request *request, gs_ticket ticket)
{
    long long version = may_hold(request) ? tensor_version(request->object) : -1;
    if (version < 0)
        return submit_at_once(request, ticket);
    module_history *history = &histories.items[admitted];
    history->first_round = history->first_round ? history->first_round : round_number;
    bool is_on_trial = history->first_round == round_number;
    if (window.count == MOST_HELD || window.stream != request->stream || window.device != request->device)
        window_close();
    if (is_on_trial && !submit_at_once(request, ticket))
        return false;
    int64_t bytes = (int64_t)gs_dtype_size(request->tensor.dtype);
    for (int i = 0; i < request->tensor.ndim; i++)
        bytes *= request->tensor.shape[i];
    window.held[window.count++] = (held_probe){Py_NewRef(request->object),
                                               request->tensor.data,
                                               version,
                                               bytes,
                                               ticket,
                                               request->gating,
                                               admitted,
                                               false,
                                               is_on_trial};
    window.bytes += bytes;
    window.largest = bytes > window.largest ? bytes : window.largest;
    window.stream = request->stream;
    window.device = request->device;
    return true;
}

static void launch(void)
{
    gs_cuda_backend()->launch();
}

static void seal(void)
{
    window_close();
    round_number++;
    last_return.module = 0;
    budget.uses_left -= budget.uses_left > 0;
    gs_cuda_backend()->seal();
}

static bool collect(gs_deliver_fn *deliver, bool wait)
{
    return gs_cuda_backend()->collect(deliver, wait);
}

const gs_backend *window_backend(void)
{
    static const gs_backend backend = {"cuda", submit, launch, seal, collect};
    return gs_cuda_backend() ? &backend : NULL;
}
