/* Gathers the evidence on where an update's inf or NaN was born, and settles on one origin. */
#ifndef GS_INCIDENT_H
#define GS_INCIDENT_H

#include "tracer/runtime/origin/backward_search.h"
#include "tracer/runtime/origin/forward.h"
#include "tracer/runtime/origin/plan.h"
#include "tracer/runtime/origin/state.h"

/* Those who gather it, and where the origin is recorded. */
typedef struct {
    gs_forward *forward;
    gs_search *search;
    gs_state *state;
    gs_planner *planner;
    gs_records *records;
} gs_origins;

typedef struct {
    gs_birth forward;  /* of a loss that was not finite */
    gs_birth replaced; /* of a model's output; it counts if the loss reaches no weight, as a constant does */
    /* The rest count only if the gradients turn out bad. */
    gs_birth masked, buried; /* see forward.h */
    gs_buried_inf buried_inf;
    gs_birth output_grad;
    gs_found_birth watched; /* the op that backward hooks caught; with a leap only if that is the cause */
    int watched_pass;
    gs_birth frontier; /* set once gradients are bad */
} gs_incident;

/* Where a loss may have got the routine overflow of a scaled gradient from, by the script's own hand. */
typedef enum {
    GS_HANDED_NOTHING,
    GS_HANDED_TO_THE_LOSS, /* it is made of cached gradients */
    GS_HANDED_TO_THE_MODEL /* the script has read an overflow; an adversarial step adds it to the weights or inputs */
} gs_handover;

/* What this backward pass shows. Ends the forward pass. A loss that only took in a scaled gradient's overflow gets no
 * forward birth. */
gs_incident gs_incident_of_pass(const gs_origins *from, const gs_call *pass, const gs_value *root,
                                const gs_stats *bad_targets, gs_handover handover);

/* The first evidence of each kind stays. `frontier` is the bad gradient nearest to the loss. */
void gs_incident_merge(gs_incident *into, const gs_incident *from, int pass);
void gs_incident_add_gradient(gs_incident *into, int frontier, const gs_stats *stats, gs_ticket first_probe);

/* Records the origin as a call and gives its id, or gives 0 if the update had no incident. */
int gs_incident_record(const gs_origins *from, gs_incident *incident, const gs_record_row *update, uint32_t flags);

/* Records the origin of an evaluation's inf or NaN, once the state has been scanned for a cause. */
void gs_incident_record_evaluation(const gs_origins *from, bool at_exit);

#endif
