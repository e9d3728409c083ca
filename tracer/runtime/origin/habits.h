/* Learns which tensors hold inf or NaN on healthy steps too, as masks and padding do. */
#ifndef GS_HABITS_H
#define GS_HABITS_H

#include "tracer/runtime/recorder.h"

typedef struct {
    int tensor;
    unsigned kinds; /* a set of up to eight */
} gs_habit;

/* Starts as {0}. */
typedef struct {
    GS_ARRAY(unsigned char) kinds; /* by tensor */
    GS_ARRAY(gs_habit) candidates;
    bool are_approved; /* so far: another optimizer's loss may yet suffer from them */
} gs_habits;

bool gs_habits_have(const gs_habits *self, int tensor, unsigned kinds);

/* Gives whether it is a habit of the tensor's. If not, it becomes a candidate. */
bool gs_habits_see(gs_habits *self, int tensor, unsigned kinds);

/* The candidates have done no harm to an update, or have done some. */
void gs_habits_approve(gs_habits *self);
void gs_habits_reject(gs_habits *self);

/* Approved candidates become habits. */
void gs_habits_begin_pass(gs_habits *self);

#endif
