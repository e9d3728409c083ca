#include "tracer/runtime/replay/discards.h"

#include "schemas/common/intern.h"

void gs_discards_see_pass(gs_discards *self, const gs_call *pass)
{
    self->caller_before = self->last_caller;
    self->last_caller = gs_hash_mix((uint64_t)pass->site, (uint64_t)pass->detail) | 1;
    self->was_looked_at = false;
}

void gs_discards_see_step(gs_discards *self)
{
    self->stepped_caller = self->last_caller;
    self->is_the_rule = self->cleared_sound || (self->cleared_bad && self->is_the_rule);
    self->cleared_sound = self->cleared_bad = false;
}

/* The script must have looked, and the pass must be one that leads to steps, or that it tries again. */
bool gs_discards_see_clearing(gs_discards *self, bool are_bad)
{
    self->cleared_sound |= !are_bad;
    self->cleared_bad |= are_bad;
    bool is_for_a_step = self->last_caller == self->stepped_caller || self->last_caller == self->caller_before;
    return are_bad && self->was_looked_at && is_for_a_step && !self->is_the_rule;
}
