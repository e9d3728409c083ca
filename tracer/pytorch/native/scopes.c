#include "tracer/pytorch/native/scopes.h"

#include "tracer/pytorch/native/limit.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/values.h"
#include "tracer/pytorch/native/window.h"

typedef struct {
    bool is_library_leaf, wants_site;
    bool keeps_its_arguments, has_changed_them; /* in the calls that were reported */
    value_names outputs, inputs;
} layer;

static GS_ARRAY(layer) layers;

static struct {
    module_scope *innermost;
    bool has_graph, batch_is_unread;
    bool is_lean, may_hold;
    unsigned dtypes;
} pass;

bool scopes_add_module(int module, bool is_library_leaf)
{
    layer *named = GS_AT(layers, module);
    if (named) {
        named->is_library_leaf = is_library_leaf;
        named->wants_site = is_library_leaf && !gs_module(module)->site;
    }
    return named;
}

/* Compiled code keeps count of which of its outputs are alive. */
void scopes_begin_pass(bool has_graph)
{
    bool is_watched = gs_plan->watched_places > 0 || gs_plan->watch_backward;
    pass.innermost = NULL;
    pass.has_graph = has_graph;
    pass.batch_is_unread = false;
    pass.dtypes = 0;
    pass.is_lean = !is_watched && !gs_plan->sample && !gs_plan->audit && gs_probes_are_prompt() &&
                   gs_chosen_backend != GS_BACKEND_TORCH;
    pass.may_hold = !gs_probes_are_prompt() && !bridge_has_compiled && !gs_plan->watch_all && !gs_plan->check_precision;
}

unsigned scopes_end_pass(void)
{
    window_close();
    return pass.dtypes;
}

static void open_scope(module_scope *scope, int module, const vector_call *call)
{
    *scope = (module_scope){pass.innermost, call, module, .version = -1};
    pass.innermost = scope;
}

static void report_entry(module_scope *scope)
{
    if (!scope || scope->is_reported)
        return;
    report_entry(scope->outer);
    scope->is_reported = true;
    int module = scope->module;
    value_search search = {GS_ROLE_INPUT,
                           module,
                           &layers.items[module].inputs,
                           .outermost = !scope->outer,
                           .is_work = limit_reading(module) == READS_ALL,
                           .batch_is_unread = pass.batch_is_unread};
    scope->window_position = window_position();
    gs_forward_enter(&(gs_scope){.module = module, .flags = !scope->outer && !pass.has_graph ? GS_SCOPE_NO_GRAD : 0});
    window_admit(pass.may_hold ? module : 0);
    values_report_arguments(scope->call, &search);
    window_admit(0);
    gs_probe_launch();
    scope->read_inputs = !search.has_unread;
    pass.batch_is_unread |= !scope->outer && search.has_unread;
    pass.is_lean &= !search.has_bad && !search.has_unread;
}

bool scopes_enter_quickly(module_scope *scope, int module, const vector_call *call)
{
    if (!pass.is_lean || !pass.innermost || !layers.items[module].keeps_its_arguments)
        return false;
    open_scope(scope, module, call);
    __builtin_prefetch(&layers.items[module + 1]);
    __builtin_prefetch(gs_module(module));
    return true;
}

void scopes_enter(module_scope *scope, int module, const vector_call *call)
{
    open_scope(scope, module, call);
    if (layers.items[module].wants_site) {
        layers.items[module].wants_site = false;
        int site = stack_user_site();
        gs_module(module)->site = site;
    }
    report_entry(scope);
    if (gs_probes_are_prompt() && !layers.items[module].has_changed_them)
        scope->version = values_version(call);
}

/* A library's layer computes its output, or else hands an input on. */
static value_search search_of_outputs(const module_scope *scope)
{
    layer *own = &layers.items[scope->module];
    return (value_search){GS_ROLE_OUTPUT, scope->module, &own->outputs, .outermost = !scope->outer,
                          .is_work = own->is_library_leaf && scope->read_inputs};
}

static bool passes_a_glance(const module_scope *scope, PyObject *result)
{
    value_search search = search_of_outputs(scope);
    search.is_glance = true;
    values_report(result, &search);
    pass.dtypes |= search.dtypes;
    return pass.is_lean = !search.has_bad;
}

bool scopes_leave_quickly(module_scope *scope, PyObject *result)
{
    if (!pass.is_lean || scope->is_reported || !result)
        return false;
    value_search search = search_of_outputs(scope);
    bridge_busy++;
    bool is_clean = values_pass_over(result, limit_reading(scope->module) == READS_ALL, &search);
    bridge_busy--;
    pass.dtypes |= search.dtypes;
    pass.innermost = is_clean ? scope->outer : scope;
    return is_clean;
}

static void report_outputs(module_scope *scope, PyObject *result)
{
    report_entry(scope);
    value_search search = search_of_outputs(scope);
    search.hook_gradients = gs_plan->sample && pass.has_graph && !bridge_has_compiled;
    window_admit(pass.may_hold ? scope->module : 0);
    values_report(result, &search);
    window_admit(0);
    pass.dtypes |= search.dtypes;
    if (pass.may_hold && search.count > 0 && (scope->outer || search.count == 1))
        window_cover(scope->window_position, scope->call, search.first_probe);
}

static void report_error(PyObject *error)
{
    static bridge_part part = {"Reading errors", GS_NONE, false};
    if (bridge_is_true(bridge_call(&part, helper.may_come_of_values, "(O)", error)))
        gs_forward_raised(bridge_is_true(bridge_call(&part, helper.error_says, "(Os)", error, "nan")));
}

void scopes_leave(module_scope *scope, PyObject *result, PyObject *error)
{
    if (!pass.is_lean || !passes_a_glance(scope, result))
        report_outputs(scope, result);
    if (scope->is_reported) {
        if (error)
            report_error(error);
        gs_forward_exit();
        gs_probe_launch();
        window_consider_closing(scope->module);
    }
    if (scope->version >= 0) {
        layer *own = &layers.items[scope->module];
        own->has_changed_them |= values_version(scope->call) != scope->version;
        own->keeps_its_arguments = !own->has_changed_them;
    }
    pass.innermost = scope->outer;
}
