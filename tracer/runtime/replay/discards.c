#include "tracer/runtime/replay/discards.h"

#include "schemas/common/intern.h"

void gs_discards_see_pass(gs_discards *self, const gs_call *pass, bool is_first)
{
    self->caller_before = self->last_caller;
    self->last_caller = gs_hash_mix((uint64_t)pass->site, (uint64_t)pass->detail) | 1;
    self->opener = is_first ? self->last_caller : self->opener;
    self->was_looked_at = false;
}

static bool has_led_to_a_step(const gs_discards *self)
{
    bool has = false;
    for (int i = 0; i < GS_REMEMBERED_CALLERS; i++)
        has |= self->stepped_openers[i] == self->opener;
    return has;
}

bool gs_discards_lead_to_steps(const gs_discards *self)
{
    return self->opener_count == 0 || has_led_to_a_step(self);
}

void gs_discards_see_step(gs_discards *self)
{
    if (!has_led_to_a_step(self))
        self->stepped_openers[self->opener_count++ % GS_REMEMBERED_CALLERS] = self->opener;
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
