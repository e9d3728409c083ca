/* Builds the rows of `records`: a sequence of calls, sent once as a pattern, with its numbers. */
#ifndef GS_RECORDS_H
#define GS_RECORDS_H

#include "schemas/calls.h"
#include "schemas/columns.h"
#include "tracer/runtime/send/step_clock.h"

typedef struct gs_records gs_records;

gs_records *gs_records_new(void);

void gs_records_add(gs_records *self, const gs_call *call);

/* A backward pass, with as many terms as it says. */
void gs_records_add_pass(gs_records *self, const gs_call *pass, const gs_call *terms);

/* The `seq` that the record in progress will have, and the step that it belongs to. */
int64_t gs_records_seq(const gs_records *self);
int64_t gs_records_step(const gs_records *self);

gs_step_clock *gs_records_clock(gs_records *self);

/* Sends the record. With NULL it ends in no update, and is not sent if it holds no call of a training loop.
 * True if its sequence of calls had not been seen before.
 *
 * An update is `undecided` while its `loss_factor` may be a scale. It is sent without a scale and a loss, and kept. */
bool gs_records_end(gs_records *self, const gs_record_row *update, bool undecided);

/* Sends an optimizer's undecided updates again, now that the run has shown what their factor is. */
void gs_records_decide(gs_records *self, int optimizer, bool is_scale);

#endif
