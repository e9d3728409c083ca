#include "tracer/runtime/replay/hand_scale.h"

#include <math.h>

/* A count of samples or tokens is also multiplied into a loss and divided out again. Without fp16 a scale serves no
 * purpose, so there it must be a power of two from here up. Below this, it must be divided out by itself. */
static const double LARGE_FACTOR = 128;

static const double MOST_TOKENS = 1 << 14;   /* beyond it, any ratio is within rounding of a whole number */
static const double SHRINK_TOLERANCE = 1.01; /* for gradients rounded to 16 bits */

void gs_hand_scale_see_pass(gs_hand_scale *self, double factor, bool is_first_of_update, bool uses_fp16)
{
    if (self->after_overflow && self->may_be_scale && fabs(2 * factor / self->factor - 1) < 1e-6)
        self->role = GS_FACTOR_IS_SCALE;
    int exponent;
    self->may_be_scale =
        uses_fp16 ? factor > SHRINK_TOLERANCE : factor >= LARGE_FACTOR && frexp(factor, &exponent) == 0.5;
    self->differs = !is_first_of_update && (self->differs || factor != self->factor);
    self->factor = factor;
    self->after_overflow = false;
}

void gs_hand_scale_see_ratio(gs_hand_scale *self, double ratio)
{
    double most_beside = self->differs || self->factor < LARGE_FACTOR ? 1 : MOST_TOKENS;
    if (self->may_be_scale && gs_divides_by(ratio, self->factor, most_beside))
        self->role = GS_FACTOR_IS_SCALE;
}

void gs_hand_scale_see_update(gs_hand_scale *self, double kept, bool overflowed)
{
    self->after_overflow = overflowed;
    bool may_have_been_divided = self->factor >= LARGE_FACTOR && kept * self->factor <= SHRINK_TOLERANCE;
    if (gs_hand_scale_is_open(self) && !overflowed && !isnan(kept) && !may_have_been_divided)
        self->role = GS_FACTOR_IS_WEIGHT;
}

bool gs_hand_scale_is_open(const gs_hand_scale *self)
{
    return self->role == GS_FACTOR_UNDECIDED && self->may_be_scale;
}
