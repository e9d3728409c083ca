/* The replay side: takes in what a front end has reported, in that order, once the results that it needs are there.
 * It owns all that is known of the run. */
#ifndef GS_REPLAY_H
#define GS_REPLAY_H

#include "tracer/runtime/replay/updates.h"

typedef enum {
    /* The forward pass. */
    GS_ENTRY_ENTER, /* scope */
    GS_ENTRY_INPUT, /* value */
    GS_ENTRY_OUTPUT,
    GS_ENTRY_RAISED, /* names_nan */
    GS_ENTRY_EXIT,
    GS_ENTRY_PASSED,
    GS_ENTRY_OUTPUT_GRAD,
    /* The loss. */
    GS_ENTRY_LOSS_BEGIN,
    GS_ENTRY_LINK,
    GS_ENTRY_TERM,
    GS_ENTRY_ROOT,
    GS_ENTRY_KEEP_LOSS, /* probed */
    /* A watched backward pass. */
    GS_ENTRY_ARGUMENT,
    GS_ENTRY_NODE,
    GS_ENTRY_NODE_VALUE,
    GS_ENTRY_DERIVATIVE,
    /* A scan of the state. */
    GS_ENTRY_STATE, /* probed */
    GS_ENTRY_SCAN_END,
    /* An optimizer's tensors: probed. */
    GS_ENTRY_GRADIENT,
    GS_ENTRY_GIVEN_GRADIENT,
    GS_ENTRY_ADDED_TERM,
    GS_ENTRY_BEGIN_WEIGHTS,
    GS_ENTRY_WEIGHT,
    /* The calls of the loop: pass for the first two, and event for the rest. */
    GS_ENTRY_BACKWARD,
    GS_ENTRY_ADDITION,
    GS_ENTRY_SCALE,
    GS_ENTRY_OPEN,
    GS_ENTRY_MEASURED,
    GS_ENTRY_CALL,
    GS_ENTRY_HOOKED,
    GS_ENTRY_UNSCALE,
    GS_ENTRY_BEGIN_CLIP,
    GS_ENTRY_END_CLIP,
    GS_ENTRY_MANAGED,
    GS_ENTRY_ZERO,
    GS_ENTRY_STEP,
    GS_ENTRY_END,
    GS_ENTRY_COUNT,
} gs_entry_kind;

/* Its member is the one that is named like its kind, or in the comments above. */
typedef struct {
    gs_entry_kind kind;
    union {
        gs_scope scope;
        gs_value value;
        bool names_nan;
        gs_passed_module passed;
        gs_output_grad output_grad;
        gs_link link;
        gs_term term;
        gs_root root;
        gs_probed_argument argument;
        gs_search_node node;
        gs_search_value node_value;
        gs_derivative derivative;
        gs_scan scan;
        gs_probed probed;
        gs_backward pass;
        gs_loop_event event;
        gs_step_count count;
    };
} gs_entry;

typedef struct {
    gs_origins origins;
    gs_layer_rows *rows;
    gs_losses *losses;
    gs_updates *updates;
} gs_replay;

/* False if memory has run out. The interval is as for gs_layer_rows_new. */
bool gs_replay_start(gs_replay *self, const gs_orders *orders, int64_t layer_interval);

void gs_replay_apply(gs_replay *self, const gs_entry *entry);

#endif
