/* What the handlers of the loop's calls share. They ask Python only about what is new or rare. */
#ifndef GS_LOOP_COMMON_H
#define GS_LOOP_COMMON_H

#include "tracer/pytorch/native/intercept.h"

/* The call, with its exception if it raised one. */
gs_call loop_call(handling *now, gs_call_kind kind, int site, uint32_t flags);

/* Whether it raised one whose message has these words. */
bool loop_error_says(handling *now, const char *words);

/* A tensor of one element, or a Python number; anything else, NULL too, gives 0. */
gs_ticket loop_number(PyObject *value);

int loop_user_site(work *w);

/* Opens the optimizers that have been made since the last call. */
void loop_open_announced(work *w);

/* After that, the optimizer's slot; or GS_NONE. */
int loop_slot_of(work *w, PyObject *optimizer);

/* Whether a library is making an update, or is at other business of its own. */
bool loop_library_is_busy(void);

/* Whether Python has asked to be shown the backward passes and steps, as it does for a while after a new optimizer. */
extern bool loop_has_errands;

/* Whether an optimizer's step is running, and is not in its closure. */
extern bool loop_is_inside_a_step;

/* GS_PARTIAL if the window's touches have missed some of the optimizer's gradients. */
uint32_t loop_reach_of(int slot);

#endif
