/* The columns of the tables that a traced process fills. This one list makes the rows on the wire, the columns that a
 * trace is given, the views, the reader's structs and the cells of an export.
 *
 * A new column goes at the end of its table's list, and needs no new format version. One that is SHOWN also joins the
 * table's view and its CSV file. No column is ever moved or removed. Each table also has `process`, to which its ids
 * are local. */
#ifndef GS_COLUMNS_H
#define GS_COLUMNS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
/* A sentence on what the tracer could not see, or the message of an exception. */
#define GS_TEXT_COLUMNS(X) \
    X(INT, id, HIDDEN) \
    X(TEXT, text, HIDDEN)

#define GS_SITE_COLUMNS(X) \
    X(INT, id, HIDDEN) \
    X(TEXT, file, HIDDEN) \
    X(INT, line, HIDDEN) \
    X(TEXT, source, HIDDEN) \
    X(REF, within, HIDDEN)      /* the line of a library, called from here, that did the work */ \
    X(TEXT, package, HIDDEN)    /* of such a line */ \
    X(INT, block_line, HIDDEN)  /* of an edit by hand: where the code that handles the gradients begins */

#define GS_MODULE_COLUMNS(X) \
    X(INT, id, HIDDEN) \
    X(TEXT, model, HIDDEN) \
    X(TEXT, name, HIDDEN)     /* '' is the outermost module */ \
    X(TEXT, type, HIDDEN) \
    X(REF, site, HIDDEN)      /* where its class defines `forward` */

#define GS_TENSOR_COLUMNS(X) \
    X(INT, id, HIDDEN) \
    X(REF, module, HIDDEN) \
    X(TEXT, name, HIDDEN) \
    X(TEXT, role, HIDDEN)     /* input, output, output.grad, gradient, weight, buffer or optimizer */ \
    X(TEXT, dtype, HIDDEN)    /* fp16, bf16, fp32 or fp64 */

/* A place where inf or NaN was born. */
#define GS_ORIGIN_COLUMNS(X) \
    X(INT, id, HIDDEN) \
    X(TEXT, phase, HIDDEN)    /* input, forward, backward or state */ \
    X(REF, module, HIDDEN) \
    X(REF, tensor, HIDDEN) \
    X(TEXT, op, HIDDEN) \
    X(REF, site, HIDDEN) \
    X(INT, curable, HIDDEN)   /* in backward: whether a usable scale cures it; NULL if untested */ \
    X(REF, replaces, HIDDEN)  /* the coarser origin that this one pins down */ \
    X(TEXT, kernels, HIDDEN)  /* mangled names of the CUDA kernels before the first bad probe, one a line */ \
    X(TEXT, bad_rows, HIDDEN) /* of its first occurrence, along the first dimension: "3 7", and then "+N" for N more */ \
    X(TEXT, capture, HIDDEN)  /* the file that holds the batch of its first occurrence */

/* One call of a sequence, which is stored once however often it repeats. calls.h explains the columns. */
#define GS_PATTERN_COLUMNS(X) \
    X(INT, id, HIDDEN) \
    X(INT, position, HIDDEN) \
    X(TEXT, kind, HIDDEN) \
    X(REF, site, HIDDEN) \
    X(INT, optimizer, HIDDEN) \
    X(INT, scaler, HIDDEN) \
    X(COUNT, flags, HIDDEN) \
    X(INT, detail, HIDDEN) \
    X(FLAG, trailing, HIDDEN)      /* it finishes the update before, as update() does */ \
    X(INT, operand_count, HIDDEN)  /* NULL in format 1, where the kind gives it */ \
    X(REF, module, HIDDEN)

/* The calls since the record before, and the update that they end in; `optimizer` is NULL if they end in none.
 * A gap in `seq` is a record that was dropped. docs/trace-format.md explains the columns of the view. */
#define GS_RECORD_COLUMNS(X) \
    X(COUNT, seq, HIDDEN) \
    X(COUNT, step, SHOWN) \
    X(INT, optimizer, SHOWN) \
    X(INT, scaler, SHOWN) \
    X(REAL, scale, SHOWN) \
    X(FLAG, skipped, SHOWN) \
    X(INT, microbatches, SHOWN) \
    X(REAL, loss, SHOWN) \
    X(REAL, norm_pre_unscale, SHOWN) \
    X(REAL, norm_post_unscale, SHOWN) \
    X(REAL, norm_applied, SHOWN) \
    X(COUNT, inf_count, SHOWN) \
    X(COUNT, nan_count, SHOWN) \
    X(REAL, grad_peak, SHOWN) \
    X(REAL, learning_rate, SHOWN) \
    X(REAL, clip_threshold, SHOWN) \
    X(REF, origin, HIDDEN) \
    X(CODE, shard, HIDDEN)        /* a gs_shard */ \
    X(COUNT, collective, HIDDEN)  /* the process group's count of collectives, which aligns the ranks */ \
    X(COUNT, elapsed_ms, SHOWN) \
    X(REF, pattern, HIDDEN) \
    X(BLOB, operands, HIDDEN)     /* the numbers of the pattern's calls in order, as little-endian 32-bit floats */ \
    X(COUNT, span, HIDDEN)        /* how many applied updates the row stands for, the last at `step`; NULL is 1 */ \
    X(REAL, scale_after, HIDDEN)  /* from a log: the scale that the next update would carry */ \
    X(CODE, log_flags, HIDDEN)    /* from a log: what it leaves open; see logged.h */ \
    X(COUNT, zero_count, SHOWN) \
    X(REAL, loss_factor, SHOWN) \
    X(COUNT, trainer_step, SHOWN) /* NULL is `step` + 1 */

#define GS_LAYER_ROW_COLUMNS(X) \
    X(COUNT, seq, HIDDEN) \
    X(REF, tensor, HIDDEN) \
    X(REAL, peak, SHOWN) \
    X(COUNT, inf_count, SHOWN) \
    X(COUNT, nan_count, SHOWN) \
    X(REAL, norm_pre_unscale, SHOWN) \
    X(REAL, norm_post_unscale, SHOWN) \
    X(COUNT, zero_count, SHOWN)

/* A column's field in a struct, and the value there that stands for NULL. */
#define GS_FIELD(type, name, shown) GS_TYPE_##type GS_NAME_##type(name);
#define GS_TYPE_INT int           /* -1 */
#define GS_TYPE_COUNT int64_t     /* -1 */
#define GS_TYPE_REF int           /* 0; the id of a row in another table, in a field that ends in _id */
#define GS_TYPE_CODE uint32_t     /* 0 */
#define GS_TYPE_FLAG bool         /* never NULL */
#define GS_TYPE_REAL double       /* NaN; inf is NULL too, since SQLite cannot store NaN beside it */
#define GS_TYPE_TEXT const char * /* NULL */
#define GS_TYPE_BLOB gs_blob      /* never NULL */
#define GS_NAME_REF(name) name##_id
#define GS_NAME_INT(name) name
#define GS_NAME_COUNT(name) name
#define GS_NAME_CODE(name) name
#define GS_NAME_FLAG(name) name
#define GS_NAME_REAL(name) name
#define GS_NAME_TEXT(name) name
#define GS_NAME_BLOB(name) name

typedef struct { const void *data; size_t size; } gs_blob;

typedef struct { GS_TEXT_COLUMNS(GS_FIELD) } gs_text_row;
typedef struct { GS_SITE_COLUMNS(GS_FIELD) } gs_site_row;
typedef struct { GS_MODULE_COLUMNS(GS_FIELD) } gs_module_row;
typedef struct { GS_TENSOR_COLUMNS(GS_FIELD) } gs_tensor_row;
typedef struct { GS_ORIGIN_COLUMNS(GS_FIELD) } gs_origin_row;
typedef struct { GS_PATTERN_COLUMNS(GS_FIELD) } gs_pattern_row;
typedef struct { GS_RECORD_COLUMNS(GS_FIELD) } gs_record_row;
typedef struct { GS_LAYER_ROW_COLUMNS(GS_FIELD) } gs_layer_row;
// clang-format on

enum { GS_MOST_BAD_ROWS = 32 }; /* that an origin lists */

/* Whether a record's norms cover only this rank's shard of the gradients, or have been summed over all ranks. */
typedef enum { GS_NOT_SHARDED, GS_SHARD_OF_ONE_RANK, GS_SHARDS_SUMMED } gs_shard;

typedef enum { GS_INT, GS_COUNT, GS_REF, GS_CODE, GS_FLAG, GS_REAL, GS_TEXT, GS_BLOB } gs_column_type;

typedef struct {
    const char *name;
    gs_column_type type;
    bool is_shown;
    size_t offset; /* of its field */
} gs_column;

/* In the order of their frames on the wire. */
typedef enum {
    GS_NOTES,
    GS_TEXTS,
    GS_SITES,
    GS_MODULES,
    GS_TENSORS,
    GS_ORIGINS,
    GS_PATTERNS,
    GS_RECORDS,
    GS_LAYER_ROWS,
    GS_TABLES
} gs_table_id;

typedef struct {
    const char *name;
    const gs_column *columns;
    int column_count;
} gs_column_list;

extern const gs_column_list gs_tables[GS_TABLES];

/* Its position in the table's list, or -1. */
int gs_column_named(gs_table_id table, const char *name);

/* Makes every field of the table's struct unknown. It must have been zeroed. */
void gs_row_clear(gs_table_id table, void *row);

enum { GS_MOST_VIEW_COLUMNS = 32 };

/* The names of the columns of `steps` (for GS_RECORDS) or of `layers` (for GS_LAYER_ROWS), and how many there are.
 * Those that the table lacks come from a join. */
size_t gs_view_columns(gs_table_id table, const char *names[GS_MOST_VIEW_COLUMNS]);

#endif
