/* The wire format from a traced process to the collector, over a Unix stream socket.
 *
 * A frame is a 32-bit length of what follows, a type byte, and rows. A row is a count byte and that many values.
 * A value is a tag byte and its payload. All numbers are little-endian.
 *
 * A row of a table holds that table's columns in the order of schemas/columns.h. Columns missing
 * at the end are NULL, so a trainer built with an older library can talk to a newer collector. */
#ifndef GS_WIRE_H
#define GS_WIRE_H

#include "schemas/columns.h"

enum {
    GS_WIRE_VERSION = 2,         /* a collector of version 1 cannot store the terms of a loss */
    GS_WIRE_MAX_FRAME = 1 << 20, /* bytes after the length */
    GS_WIRE_MAX_VALUES = 48,
    GS_WIRE_MAX_TEXT = 8192
};

typedef enum {
    GS_TAG_NULL,
    GS_TAG_INTEGER, /* 8 bytes, signed */
    GS_TAG_REAL,    /* 8 bytes, finite */
    GS_TAG_TEXT,    /* a 32-bit length and that many bytes */
    GS_TAG_BLOB     /* likewise */
} gs_wire_tag;

typedef enum {
    /* Always first, and sent only by a process that trains:
     * wire version, pid, rank, world size, job (or NULL), restart count, script, front end. */
    GS_FRAME_HELLO = 1,
    /* When a value changes, and last of all: backend, dropped records, dropped layer rows, clean exit. */
    GS_FRAME_STATUS,
    /* From here on, one for each table, in the order of gs_table_id. First the definitions. Later rows refer to them,
       so they are never dropped. */
    GS_FRAME_NOTES,
    GS_FRAME_TEXTS,
    GS_FRAME_SITES,
    GS_FRAME_MODULES,
    GS_FRAME_TENSORS,
    GS_FRAME_ORIGINS,
    GS_FRAME_PATTERNS,
    /* Dropped under pressure, layer rows first. A record's own layer rows are sent before it. */
    GS_FRAME_RECORDS,
    GS_FRAME_LAYER_ROWS,
    GS_FRAME_END
} gs_frame_type;

_Static_assert(GS_FRAME_END - GS_FRAME_NOTES == GS_TABLES, "each table has a frame");

static inline gs_frame_type gs_frame_of(gs_table_id table)
{
    return (gs_frame_type)(GS_FRAME_NOTES + (int)table);
}

/* How `gstrace run` speaks to the processes that it starts. Without the first, the tracer does nothing. */
#define GS_ENV_SOCKET "GSTRACE_SOCKET"
#define GS_ENV_BACKEND "GSTRACE_BACKEND"         /* cpu, torch or cuda; unset or empty chooses per tensor */
#define GS_ENV_LAYER_EVERY "GSTRACE_LAYER_EVERY" /* a positive number */
#define GS_ENV_LEVEL "GSTRACE_LEVEL"             /* layers (the default) or steps */
#define GS_ENV_CUPTI "GSTRACE_CUPTI"             /* 1 */
#define GS_ENV_FIRST_STEP "GSTRACE_FIRST_STEP"   /* a positive number */
#define GS_ENV_WATCH_STEPS "GSTRACE_WATCH_STEPS" /* two of the trainer's steps, as 10:20 */
#define GS_ENV_CAPTURE "GSTRACE_CAPTURE"         /* the absolute path of a folder */
#define GS_ENV_PRECISION "GSTRACE_PRECISION"     /* 1 */

/* Files that a process creates beside the socket, from which the collector explains a run without training. */
#define GS_SIGN_PYTHON "python"     /* the start-up hook ran */
#define GS_SIGN_TORCH "torch"       /* torch was imported */
#define GS_SIGN_LIBRARY "library"   /* libgstrace was loaded */
#define GS_SIGN_UNTRACED "untraced" /* JAX or TensorFlow was imported */
#define GS_SIGN_FAILURE "failure"   /* holds one line: why the adapter could not start */

#endif
