#include "tracer/runtime/send/step_clock.h"

int64_t gs_step_clock_next(const gs_step_clock *self)
{
    return self->number + (self->taken_by != 0);
}

/* A script that rolls its optimizer back does not usually count its steps again. */
void gs_step_clock_set(gs_step_clock *self, const gs_step_count *count)
{
    bool goes_back = count->source == GS_COUNT_OF_OPTIMIZER && count->next <= gs_step_clock_next(self);
    if (count->source >= self->source && count->next > 0 && !goes_back)
        *self = (gs_step_clock){count->next, .source = count->source};
}

void gs_step_clock_open(gs_step_clock *self, int slot)
{
    self->newcomers |= 1u << slot;
    if (self->has_new_pass)
        gs_step_clock_see_pass(self);
}

void gs_step_clock_see_pass(gs_step_clock *self)
{
    self->taken_by |= self->taken_by ? self->newcomers : 0;
    self->newcomers = 0;
    self->has_new_pass = true;
}

int64_t gs_step_clock_tick(gs_step_clock *self, int slot)
{
    if (self->taken_by & (1u << slot)) {
        self->number++;
        self->taken_by = 0;
    }
    self->is_shared |= self->taken_by != 0;
    self->taken_by |= 1u << slot;
    self->newcomers &= ~(1u << slot);
    self->has_new_pass = false;
    return self->number;
}
