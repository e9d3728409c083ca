#include "schemas/calls.h"

#include <math.h>

const gs_call_layout gs_call_layouts[GS_CALL_KINDS] = {
    [GS_CALL_FORWARD] = {"forward", 0},
    [GS_CALL_SCALE] = {"scale", 0},
    [GS_CALL_BACKWARD] = {"backward", 4},
    [GS_CALL_UNSCALE] = {"unscale", 2},
    [GS_CALL_CLIP] = {"clip", 4},
    [GS_CALL_EDIT] = {"edit", 4},
    [GS_CALL_READ] = {"read", 0},
    [GS_CALL_ZERO] = {"zero_grad", 0},
    [GS_CALL_SCALER_STEP] = {"scaler_step", 0},
    [GS_CALL_CLOSURE] = {"closure", 0},
    [GS_CALL_STEP] = {"step", 1},
    [GS_CALL_UPDATE] = {"update", 2},
    [GS_CALL_SCHEDULER] = {"scheduler", 0},
    [GS_CALL_GET_SCALE] = {"get_scale", 0},
    [GS_CALL_SCALER_NEW] = {"scaler_new", 6},
    [GS_CALL_SCALER_LOAD] = {"scaler_load", 6},
    [GS_CALL_OPTIMIZER_LOAD] = {"optimizer_load", 0},
    [GS_CALL_ORIGIN] = {"origin", 4},
    [GS_CALL_STATE] = {"state", 1},
    [GS_CALL_CRASH] = {"crash", 0},
    [GS_CALL_BLIND] = {"blind", 0},
};

gs_call gs_call_of(gs_call_kind kind, int site, uint32_t flags)
{
    return (gs_call){.kind = kind,
                     .site = site,
                     .optimizer = GS_NONE,
                     .scaler = GS_NONE,
                     .flags = flags,
                     .operands = {NAN, NAN, NAN, NAN, NAN, NAN}};
}
