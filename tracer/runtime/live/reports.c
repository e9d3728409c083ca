/* The reports of recorder.h that call for no decision on the live side: each becomes one entry. */
#include "tracer/runtime/live/probes.h"

void gs_forward_enter(const gs_scope *scope)
{
    GS_LATER(ENTER, .scope = *scope);
}

void gs_forward_input(const gs_value *value)
{
    GS_LATER(INPUT, .value = *value);
}

void gs_forward_output(const gs_value *value)
{
    GS_LATER(OUTPUT, .value = *value);
}

void gs_forward_exit(void)
{
    GS_LATER(EXIT, );
}

void gs_forward_raised(bool names_nan)
{
    GS_LATER(RAISED, .names_nan = names_nan);
}

void gs_forward_pass_over(int module, int tensor, double peak)
{
    gs_entry entry;
    entry.kind = GS_ENTRY_PASSED;
    entry.passed = (gs_passed_module){module, tensor, peak};
    gs_later(&entry);
}

void gs_forward_output_grad(int tensor, gs_ticket ticket, bool in_order)
{
    GS_LATER(OUTPUT_GRAD, .output_grad = {ticket, tensor, in_order});
}

void gs_loss_begin(void)
{
    GS_LATER(LOSS_BEGIN, );
}

void gs_loss_link(const gs_link *link)
{
    GS_LATER(LINK, .link = *link);
}

void gs_loss_end_term(const gs_term *term)
{
    GS_LATER(TERM, .term = *term);
}

void gs_loss_end_root(const gs_root *root)
{
    GS_LATER(ROOT, .root = *root);
}

int gs_search_argument(gs_singularity singularity, gs_ticket argument)
{
    static int id;
    id = id % INT32_MAX + 1;
    GS_LATER(ARGUMENT, .argument = {argument, singularity, id});
    return id;
}

void gs_search_add(const gs_search_node *node)
{
    GS_LATER(NODE, .node = *node);
}

void gs_search_see(const gs_search_value *value)
{
    GS_LATER(NODE_VALUE, .node_value = *value);
}

void gs_search_derivative(const gs_derivative *taken)
{
    GS_LATER(DERIVATIVE, .derivative = *taken);
}

void gs_state_tensor(int tensor, gs_ticket ticket)
{
    GS_LATER(STATE, .probed = {.ticket = ticket, .tensor = tensor});
}

void gs_state_end_scan(gs_scan scan)
{
    GS_LATER(SCAN_END, .scan = scan);
}
