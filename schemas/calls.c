#include "schemas/calls.h"

#include <math.h>

/* A ratio is measured on gradients that may have been rounded to 16 bits. A large whole number needs a finer match. */
static const double RATIO_TOLERANCE = 1e-3, WHOLE_TOLERANCE = 2e-5;

const gs_call_layout gs_call_layouts[GS_CALL_KINDS] = {
    [GS_CALL_NONE] = {"", 0, 0, 0},
    [GS_CALL_FORWARD] = {"forward", 0, 0, 0},
    [GS_CALL_SCALE] = {"scale", 0, 0, 0},
    [GS_CALL_BACKWARD] = {"backward", 6, 4, 0},
    [GS_CALL_UNSCALE] = {"unscale", 2, 2, 0},
    [GS_CALL_CLIP] = {"clip", 4, 4, 2},
    [GS_CALL_EDIT] = {"edit", 4, 4, 0},
    [GS_CALL_READ] = {"read", 0, 0, 0},
    [GS_CALL_ZERO] = {"zero_grad", 0, 0, 0},
    [GS_CALL_SCALER_STEP] = {"scaler_step", 0, 0, 0},
    [GS_CALL_CLOSURE] = {"closure", 0, 0, 0},
    [GS_CALL_STEP] = {"step", 2, 1, 3},
    [GS_CALL_UPDATE] = {"update", 2, 2, 0},
    [GS_CALL_SCHEDULER] = {"scheduler", 0, 0, 0},
    [GS_CALL_GET_SCALE] = {"get_scale", 0, 0, 0},
    [GS_CALL_SCALER_NEW] = {"scaler_new", 6, 6, 3},
    [GS_CALL_SCALER_LOAD] = {"scaler_load", 6, 6, 2},
    [GS_CALL_OPTIMIZER_LOAD] = {"optimizer_load", 0, 0, 0},
    [GS_CALL_ORIGIN] = {"origin", 6, 4, 3},
    [GS_CALL_STATE] = {"state", 1, 1, 0},
    [GS_CALL_CRASH] = {"crash", 0, 0, 0},
    [GS_CALL_BLIND] = {"blind", 0, 0, 0},
    [GS_CALL_TERM] = {"term", 5, 0, 2},
    [GS_CALL_UNTRACED] = {"untraced", 0, 0, 0},
    [GS_CALL_REPLICAS] = {"replicas", 0, 0, 1},
    [GS_CALL_OLD_CAST] = {"old_cast", 0, 0, 0},
    [GS_CALL_CUT_LAYER] = {"cut_layer", 0, 0, 1},
    [GS_CALL_LOST_GUARD] = {"lost_guard", 1, 0, 1},
    [GS_CALL_ADDITION] = {"addition", 2, 0, 0},
    [GS_CALL_CHECKPOINT] = {"checkpoint", 0, 0, 0},
    [GS_CALL_NARROW_ADAM] = {"narrow_adam", 4, 0, 1},
    [GS_CALL_PRECISION] = {"precision", 0, 0, 0},
    [GS_CALL_ABSORBED] = {"absorbed", 5, 0, 1},
    [GS_CALL_COARSE] = {"coarse", 3, 0, 0},
    [GS_CALL_SHADOW] = {"shadow", 5, 0, 1},
    [GS_CALL_STRAY_LAYER] = {"stray_layer", 0, 0, 0},
    [GS_CALL_NO_RATE] = {"no_rate", 0, 0, 0},
    [GS_CALL_SCALED_GRAD] = {"scaled_grad", 0, 0, 0},
    [GS_CALL_STATE_HEALED] = {"state_healed", 0, 0, 0},
    [GS_CALL_ASCENT] = {"ascent", 0, 0, 0},
};

bool gs_divides_by(double ratio, double factor, double most)
{
    double rest = 1 / (ratio * factor);
    return fabs(rest - 1) <= RATIO_TOLERANCE ||
           (rest > 1 && rest <= most * (1 + WHOLE_TOLERANCE) && fabs(rest - round(rest)) <= WHOLE_TOLERANCE * rest);
}

gs_call gs_call_of(gs_call_kind kind, int site, uint32_t flags)
{
    return (gs_call){.kind = kind,
                     .site = site,
                     .optimizer = GS_NONE,
                     .scaler = GS_NONE,
                     .flags = flags,
                     .operands = {NAN, NAN, NAN, NAN, NAN, NAN}};
}
