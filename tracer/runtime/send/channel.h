/* The connection to the collector. It is made with the first record, so a process that never trains leaves no rows.
 *
 * A collector that falls behind or stops costs the trainer one short wait. After that, frames queue in bounded
 * memory, and beyond the bound they are dropped and counted: layer rows first, then records, never definitions. */
#ifndef GS_CHANNEL_H
#define GS_CHANNEL_H

#include "schemas/common/array.h"
#include "schemas/wire.h"

bool gs_channel_open(const char *socket_path);

/* Creates a file beside the socket; see GS_SIGN_PYTHON and its kin. */
void gs_channel_sign(const char *name);

/* A definition that is also kept for the connection of a forked child. */
void gs_channel_define(gs_frame_type type, const gs_bytes *rows);

void gs_channel_send(gs_frame_type type, const gs_bytes *rows, size_t row_count);
void gs_channel_set_backend(const char *name);

/* Writes what is queued. False once the collector is gone for good. */
bool gs_channel_flush(void);

void gs_channel_close(void);

/* For a further run. In a forked child, it leaves the parent's connection and queue to the parent. */
void gs_channel_begin_again(void);

#endif
