#include "tracer/runtime/origin/habits.h"

enum { MOST_CANDIDATES = 1024 };

bool gs_habits_have(const gs_habits *self, int tensor, unsigned kinds)
{
    return tensor && (size_t)tensor < self->kinds.capacity && (kinds & ~self->kinds.items[tensor]) == 0;
}

bool gs_habits_see(gs_habits *self, int tensor, unsigned kinds)
{
    if (gs_habits_have(self, tensor, kinds))
        return true;
    gs_habit *candidate = tensor && self->candidates.count < MOST_CANDIDATES ? GS_PUSH(self->candidates) : NULL;
    if (candidate)
        *candidate = (gs_habit){tensor, kinds};
    return false;
}

void gs_habits_approve(gs_habits *self)
{
    self->are_approved = true;
}

static void drop_candidates(gs_habits *self)
{
    self->candidates.count = 0;
    self->are_approved = false;
}

void gs_habits_reject(gs_habits *self)
{
    drop_candidates(self);
}

void gs_habits_begin_pass(gs_habits *self)
{
    if (!self->are_approved)
        return;
    for (size_t i = 0; i < self->candidates.count; i++) {
        unsigned char *kinds = GS_AT(self->kinds, self->candidates.items[i].tensor);
        if (kinds)
            *kinds |= (unsigned char)self->candidates.items[i].kinds;
    }
    drop_candidates(self);
}
