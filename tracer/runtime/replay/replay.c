#include "tracer/runtime/replay/replay.h"

bool gs_replay_start(gs_replay *self, const gs_orders *orders, int64_t layer_interval)
{
    gs_origins *origins = &self->origins;
    self->rows = gs_layer_rows_new(layer_interval);
    self->losses = gs_losses_new();
    origins->records = gs_records_new();
    origins->search = gs_search_new();
    origins->state = gs_state_new(self->rows, origins->records);
    origins->planner = gs_planner_new(orders);
    origins->forward = origins->planner ? gs_forward_new(self->rows, gs_plan_requests(origins->planner)) : NULL;
    self->updates = gs_updates_new(origins, self->rows);
    return !gs_out_of_memory;
}

static void see_backward(gs_replay *self, const gs_backward *pass)
{
    gs_loss loss = gs_losses_take(self->losses, pass);
    gs_updates_backward(self->updates, pass, &loss);
}

static void see_exit(gs_replay *self)
{
    if (gs_forward_see_exit(self->origins.forward))
        gs_plan_watch_evaluation(self->origins.planner);
}

static void see_count(gs_replay *self, const gs_step_count *count)
{
    gs_step_clock *clock = gs_records_clock(self->origins.records);
    gs_step_clock_set(clock, count);
    gs_plan_follow_clock(self->origins.planner, clock);
}

static void see_scale(gs_replay *self, const gs_loop_event *event)
{
    gs_losses_see_scaling(self->losses, event->serial, event->call.scaler, event->tickets[0], event->tickets[1]);
    gs_records_add(self->origins.records, &event->call);
}

static void end_scan(const gs_origins *origins, gs_scan scan)
{
    if (gs_state_see_end(origins->state, scan))
        gs_plan_audit_state(origins->planner);
}

void gs_replay_apply(gs_replay *self, const gs_entry *entry)
{
    gs_forward *forward = self->origins.forward;
    gs_updates *updates = self->updates;
    // clang-format off
    switch (entry->kind) {
    case GS_ENTRY_ENTER:         gs_forward_see_enter(forward, &entry->scope); break;
    case GS_ENTRY_INPUT:         gs_forward_see_input(forward, &entry->value); break;
    case GS_ENTRY_OUTPUT:        gs_forward_see_output(forward, &entry->value); break;
    case GS_ENTRY_RAISED:        gs_forward_see_raised(forward, entry->names_nan); break;
    case GS_ENTRY_EXIT:          see_exit(self); break;
    case GS_ENTRY_PASSED:        gs_forward_see_passed(forward, &entry->passed); break;
    case GS_ENTRY_OUTPUT_GRAD:   gs_forward_see_output_grad(forward, &entry->output_grad); break;
    case GS_ENTRY_LOSS_BEGIN:    gs_losses_see_begin(self->losses); break;
    case GS_ENTRY_LINK:          gs_losses_see_link(self->losses, &entry->link); break;
    case GS_ENTRY_TERM:          gs_losses_see_term(self->losses, &entry->term); break;
    case GS_ENTRY_ROOT:          gs_losses_see_root(self->losses, &entry->root); break;
    case GS_ENTRY_KEEP_LOSS:     gs_losses_keep(self->losses, entry->probed.ticket); break;
    case GS_ENTRY_ARGUMENT:      gs_search_see_argument(self->origins.search, &entry->argument); break;
    case GS_ENTRY_NODE:          gs_search_see_node(self->origins.search, &entry->node); break;
    case GS_ENTRY_NODE_VALUE:    gs_search_see_value(self->origins.search, &entry->node_value); break;
    case GS_ENTRY_DERIVATIVE:    gs_search_see_derivative(self->origins.search, &entry->derivative); break;
    case GS_ENTRY_STATE:         gs_state_see_tensor(self->origins.state, entry->probed.tensor, entry->probed.ticket); break;
    case GS_ENTRY_SCAN_END:      end_scan(&self->origins, entry->scan); break;
    case GS_ENTRY_GRADIENT:      gs_updates_gradient(updates, &entry->probed); break;
    case GS_ENTRY_GIVEN_GRADIENT: gs_updates_given_gradient(updates, &entry->probed); break;
    case GS_ENTRY_ADDED_TERM:    gs_updates_added_term(updates, &entry->probed); break;
    case GS_ENTRY_ADDITION:      gs_updates_addition(updates, &entry->pass.call, entry->pass.reached); break;
    case GS_ENTRY_BEGIN_WEIGHTS: gs_updates_begin_weights(updates, entry->probed.slot); break;
    case GS_ENTRY_WEIGHT:        gs_updates_weight(updates, &entry->probed); break;
    case GS_ENTRY_BACKWARD:      see_backward(self, &entry->pass); break;
    case GS_ENTRY_SCALE:         see_scale(self, &entry->event); break;
    case GS_ENTRY_OPEN:          gs_updates_open(updates, &entry->event); break;
    case GS_ENTRY_MEASURED:      gs_updates_measured(updates, &entry->event); break;
    case GS_ENTRY_CALL:          gs_updates_call(updates, &entry->event); break;
    case GS_ENTRY_HOOKED:        gs_updates_hooked(updates, &entry->event); break;
    case GS_ENTRY_UNSCALE:       gs_updates_unscale(updates, &entry->event); break;
    case GS_ENTRY_BEGIN_CLIP:    gs_updates_begin_clip(updates, &entry->event); break;
    case GS_ENTRY_END_CLIP:      gs_updates_end_clip(updates, &entry->event); break;
    case GS_ENTRY_MANAGED:       gs_updates_managed(updates, &entry->event); break;
    case GS_ENTRY_ZERO:          gs_updates_zero(updates, &entry->event); break;
    case GS_ENTRY_STEP:          gs_updates_step(updates, &entry->event); break;
    case GS_ENTRY_END:           gs_updates_end(updates, &entry->event); break;
    case GS_ENTRY_COUNT:         see_count(self, &entry->count); break;
    }
    // clang-format on
}
