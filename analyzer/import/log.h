/* What a log says, in its own order, whatever its format. An unknown number is NaN, and an unknown count -1. */
#ifndef ANALYZER_IMPORT_LOG_H
#define ANALYZER_IMPORT_LOG_H

#include "analyzer/csv/lines.h"
#include "analyzer/util/text.h"

enum {
    MOST_LOG_ROWS = 10000000, /* of events held in memory, and of rows written */
    MOST_LOG_SCALERS = 8
};

typedef enum {
    EVENT_START,    /* training begins, afresh or from a checkpoint */
    EVENT_PROGRESS, /* so many updates are done */
    EVENT_SKIP,
    EVENT_GAVE_UP /* the scaler stopped the run at its minimum scale, or the trainer did on an inf or NaN */
} event_kind;

typedef struct {
    event_kind kind;
    int rank, scaler;
    bool by_trainer; /* gave up */
    int64_t line;
    int64_t count; /* start, progress: the log's own count of updates */
    double scale;  /* that the next update will carry */
    union {
        double attempted; /* skip: the scale that overflowed */
        struct {
            double rounding; /* by how much `scale` may be off */
            double loss, norm, learning_rate;
            int64_t skips; /* since the progress before, or with `skips_add_up` since training first began */
            bool skips_add_up;
            bool shows_all_skips; /* so none is to be inferred from a fall of the scale */
            bool is_uncounted;    /* `count` only gives its order: one update or more were made since the last */
            bool loss_not_finite, norm_not_finite;
        };
    };
} event;

typedef struct {
    const struct log_format *format;
    LIST(event) events;
    LIST(text) notes;
    int64_t uncounted; /* how many such progress events were added */
    bool has_engines;  /* each progress event is of one scaler, and not of all */
    bool too_long;
} training_log;

/* The event lasts until the next is added. Past MOST_LOG_ROWS, the log is marked `too_long`. */
event *log_add(training_log *to, event_kind kind, int64_t line);

/* The same, for progress at a count that may be none (NaN, negative, absurd); then nothing is added, and it is NULL. */
event *log_add_progress(training_log *to, int64_t line, double count);

/* The same, for a line that shows progress without counting it. Never NULL. */
event *log_add_uncounted(training_log *to, int64_t line);

/* Says under the report's coverage what the log does not show. A repeated sentence is kept once. */
void log_note(training_log *to, const char *format, ...) PRINTF_LIKE(2);

void log_free(training_log *unused);

/* -1 for anything that cannot be a count of updates. */
int64_t as_count(double number);

/* `written` is false for a value that the log leaves out. */
void set_loss(event *progress, double loss, bool written);
void set_norm(event *progress, double norm, bool written);

bool is_power_of_two(double value);

#endif
