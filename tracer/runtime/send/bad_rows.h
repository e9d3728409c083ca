/* The rows in which an update's first bad probes found their inf or NaN, until one of them turns out to be a birth. */
#ifndef GS_BAD_ROWS_H
#define GS_BAD_ROWS_H

#include "tracer/runtime/recorder.h"

/* False for a probe that is finite or not there yet. Masks, which are -inf alone, cannot crowd the others out. */
bool gs_bad_rows_have_room(gs_ticket ticket);
void gs_bad_rows_keep(gs_ticket ticket, const int64_t rows[GS_MOST_BAD_ROWS], int64_t count);
void gs_bad_rows_forget(void);

/* For the rows that are about to be listed. */
void gs_bad_rows_pass_over_nan(gs_ticket ticket);
bool gs_bad_rows_count_nan(gs_ticket ticket);

/* As schemas/columns.h has them for an origin; or NULL. */
const char *gs_bad_rows_of(gs_ticket ticket);

#endif
