/* What to look at more closely, decided on the replay side and obeyed by the live side.
 *
 * A healthy step takes the fewest probes that give its numbers. Audits check now and then that this misses nothing,
 * and an incident arms op-level watching where it was seen, until that has given its answer. */
#ifndef GS_PLAN_H
#define GS_PLAN_H

#include "tracer/runtime/forward.h"

typedef struct {
    bool probe_layers; /* false at --level steps */
    bool sample;       /* this update's layer rows are kept, so its output gradients are probed */
    bool audit;        /* measure what would otherwise be derived */
    bool audit_state;
    bool check_edits;   /* an audit found an edit that nothing announced */
    bool hash_weights;  /* an audit found weights that move between backward passes */
    bool scan_wanted;   /* an incident has not been followed by a look at the state */
    int rough_edits;    /* edits so far whose line is not known exactly */
    int watched_places; /* modules with `watched` set, `watch_outside` and `watch_targets` */
    bool watch_outside; /* the ops outside any module, up to the loss */
    bool watch_targets; /* the same ops, to see whether they make the bad targets */
    bool watch_widely;  /* all modules and the loss, since a watched place got its bad value from elsewhere */
    bool watch_backward;
    bool backward_to_loss;    /* else only a few layers past `backward_from` */
    bool backward_from_start; /* also the ops before the first module */
    int backward_from;        /* a module, or 0 for the whole pass */
} gs_plan_state;

extern gs_plan_state gs_plan;

/* Arms or disarms for this birth, and gives the id of the most exact origin known for it. */
int gs_plan_origin(const gs_birth *birth, double scale);

/* NaN if unknown. */
void gs_plan_healthy_gradients(double unscaled_peak);

void gs_plan_end_update(bool incident, bool new_pattern);

/* In a long streak of incidents the state is scanned ever more rarely. */
bool gs_plan_scan_is_due(void);

#endif
