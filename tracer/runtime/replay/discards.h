/* Tells a script that gives up an update, by clearing bad gradients, from one that clears that pass anyway: a reference
 * gradient, one of several tasks, an estimate of the weights' importance, or a misplaced zero_grad. For gradients that
 * no scaler has seen. */
#ifndef GS_DISCARDS_H
#define GS_DISCARDS_H

#include "schemas/calls.h"

#include <stdbool.h>

enum { GS_REMEMBERED_CALLERS = 8 };

/* One for each optimizer. Starts as {0}. */
typedef struct {
    uint64_t last_caller, caller_before, stepped_caller; /* of backward: a hash of its line and stack */
    uint64_t opener;                                     /* that of the first pass since the last step or clearing */
    uint64_t stepped_openers[GS_REMEMBERED_CALLERS];     /* a ring */
    unsigned opener_count;
    bool was_looked_at;              /* since the last pass, by the script or a clip */
    bool cleared_sound, cleared_bad; /* unused passes, since the last step */
    bool is_the_rule;                /* sound ones were cleared before the last step that shows it */
} gs_discards;

void gs_discards_see_pass(gs_discards *self, const gs_call *pass, bool is_first);
void gs_discards_see_step(gs_discards *self);

/* Whether passes that began as these did have led to a step. True while none has. */
bool gs_discards_lead_to_steps(const gs_discards *self);

/* Of gradients that no step has used. Gives whether the script has shown that it gives up an update. */
bool gs_discards_see_clearing(gs_discards *self, bool are_bad);

#endif
