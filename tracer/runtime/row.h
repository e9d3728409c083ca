/* Encodes the rows of wire.h. */
#ifndef GS_ROW_H
#define GS_ROW_H

#include "tracer/runtime/array.h"

#include <stdint.h>

void gs_row_begin(gs_bytes *row, int values);
void gs_row_null(gs_bytes *row);
void gs_row_integer(gs_bytes *row, int64_t value);
void gs_row_blob(gs_bytes *row, const void *data, size_t size);

/* Each of these writes NULL for a value that is absent: `none`, not finite, or a null pointer. */
void gs_row_optional(gs_bytes *row, int64_t value, int64_t none);
void gs_row_real(gs_bytes *row, double value);
void gs_row_text(gs_bytes *row, const char *text); /* cut at GS_WIRE_MAX_TEXT, between characters */

#endif
