/* Reads traces: the files of one job, one attempt of it, and that attempt's records in order.
 *
 * This folder holds all of the analyzer's SQL for reading. A trace is untrusted and is opened read-only. A function
 * that fails has said why on stderr. An unknown number is NaN, an unknown count -1, and an unknown name NULL.
 * Names live until their attempt is closed, and are valid UTF-8. */
#ifndef ANALYZER_TRACE_H
#define ANALYZER_TRACE_H

#include "analyzer/trace/certainty.h"
#include "analyzer/trace/numbering.h"
#include "analyzer/util/base.h"
#include "schemas/calls.h"
#include "schemas/columns.h"

typedef struct site {
    char *file, *source;
    int line;
    int block_line; /* of an edit by hand: where the code that handles the gradients begins; else 0 */
    char *package;  /* of a library's line */
    int within_id;
    const struct site *within; /* the line of a library, called from here, that did the work; or NULL */
} site;

typedef struct {
    char *model, *name, *type;
    const site *definition; /* of its forward method; or NULL */
} layer;

typedef enum {
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_OUTPUT_GRAD,
    ROLE_GRADIENT,
    ROLE_WEIGHT,
    ROLE_BUFFER,
    ROLE_OPTIMIZER
} tensor_role;

typedef struct {
    const layer *layer;
    char *name, *dtype;
    tensor_role role;
    bool is_fp16;
    int index; /* counts the process's tensors from 0 as they are first met */
} tensor;

typedef enum { PHASE_INPUT, PHASE_FORWARD, PHASE_STATE, PHASE_BACKWARD } phase;

typedef struct origin {
    phase phase;
    const layer *layer;
    const tensor *tensor;
    const site *site;
    char *op, *kernels;
    char *bad_rows, *capture; /* of its first occurrence; see schemas/columns.h */
    int curable;              /* 1, 0, or -1 if untested */
    const struct origin *replaces;
} origin;

extern const char *const phase_names[4];

/* Whether watching could tell no more. */
bool origin_is_exact(const origin *born);

typedef struct {
    char *program, *stopped_by, *note, *host;
    int pid;
    bool ended;
    int exit_code, signal; /* -1 and 0 if there is none */
} launch;

typedef struct {
    size_t index; /* in its attempt */
    int rank;
    char *host, *script, *front_end, *backend;
    bool is_c;      /* traced through the C API */
    bool has_calls; /* and layers and origins; one that was imported from a log has updates alone */
    bool ended, clean_exit;
    int64_t dropped_records, dropped_layer_rows;
    int64_t missing_records; /* gaps met so far */
    launch launch;
    numbering steps; /* of the records so far */
    LIST(char *) notes;
    LIST(char *) passed_over; /* sentences on what a later version has stored */
    struct process_reader *reader;
} process;

/* Each of these two has its table's columns as fields; see schemas/columns.h. */

typedef struct {
    union {
        gs_layer_row row;
        struct {
            GS_LAYER_ROW_COLUMNS(GS_FIELD)
        };
    };
    const tensor *tensor;
} layer_row;

/* Some calls, and the update that they end in unless `optimizer` is GS_NONE. Its norms are global if all ranks are
 * read, and its `span` is at least 1. */
typedef struct {
    union {
        gs_record_row row;
        struct {
            GS_RECORD_COLUMNS(GS_FIELD)
        };
    };
    process *process;
    certainty certainty;
    bool after_gap;
    const origin *origin;
    gs_call *calls; /* the model fills in what their terms mean */
    size_t call_count;
    size_t trailing_calls; /* those at the start that finish the update before */
    const gs_call *terms;  /* of its backward passes, in order */
    size_t term_count;
    const layer_row *layer_rows;
    size_t layer_row_count;
} record;

/* The records that the ranks made at the same point, lowest rank first. They last until the next is read. */
typedef struct {
    record *const *records;
    size_t count;
} round_of_records;

typedef struct job job;

typedef struct {
    int number;       /* as --run counts */
    const char *path; /* of the first trace that has it, as the user gave it */
    int world_size;
    LIST(process *) processes;
    launch launch;         /* the first to write to it */
    double start_time;     /* in seconds since 1970; 0 if it is not known */
    double previous_scale; /* the last of the attempt before */
    int files_without_it;
    struct attempt_reader *reader;
} attempt;

job *job_open(char *const *paths, size_t count);
void job_close(job *opened);

typedef enum { TRACE_IN_PLACE, TRACE_LOST, TRACE_UNREADABLE } trace_state;

/* For following a live trace, before each look at it and with every attempt paused. It is lost if its file was deleted,
 * moved or overwritten. A trace that is read through a copy may lag behind, but not with `in_full`.
 * `launch_start` is 0 at first, and then names a launch by which the trace is told from any other. */
trace_state job_catch_up(job *opened, bool in_full, double *launch_start);

/* By its first bytes alone. Says nothing. */
bool looks_like_a_trace(const char *path);

/* The number of the latest attempt, after a fresh look at the files; 0 if there is none yet, -1 on failure. */
int job_latest(job *opened);

/* Number 0 is the latest. */
attempt *attempt_open(job *opened, int number);
void attempt_close(attempt *opened);

/* Whether a launch, by its id in the first file, has written to the attempt. */
bool job_attempt_has_launch(job *opened, int number, int64_t launch_id);

/* The newest launch in the first file. Its strings are NULL, but for the host, which lasts until the next call. */
bool job_last_launch(job *opened, launch *last, int64_t *id);

typedef enum {
    READ_ALL,     /* whatever is there */
    READ_IN_STEP, /* stop at a rank that is alive and has not got this far */
} read_mode;

/* 1 with a round, 0 when there is none for now, -1 on failure. */
int attempt_next(attempt *opened, read_mode mode, round_of_records *next);

/* Whether a record has been read that waits for another rank's. */
bool attempt_holds_records(const attempt *opened);

/* For a trace that is still growing: pause lets go of the files, and refresh takes in new processes and records. */
void attempt_pause(attempt *opened);
bool attempt_refresh(attempt *opened);

/* These give NULL for id 0, or for an id that the trace does not define. */
const site *process_site(process *owner, int id);
const layer *process_layer(process *owner, int id);
const origin *process_origin(process *owner, int id);
const char *process_text(process *owner, int id);

/* Whether another of the process's models has a layer of that name. */
bool process_has_namesake(const process *owner, const layer *named);

/* Whether a layer that has run lies inside it. */
bool process_has_sublayer(const process *owner, const layer *named);

bool same_site(const site *a, const site *b);
bool same_layer(const layer *a, const layer *b);

#endif
