/* The formats that can be imported. A new one is a file here and a row in the table in table.c. */
#ifndef ANALYZER_IMPORT_FORMATS_H
#define ANALYZER_IMPORT_FORMATS_H

#include "analyzer/import/log.h"

typedef enum { LOG_FAILED = -1, LOG_IS_OTHER, LOG_READ } log_result;

typedef struct {
    const char *scale_column; /* of a CSV file, or the tag in an event file; NULL to find it by its name */
} log_options;

typedef struct log_format {
    const char *name;
    bool counts_applied_only; /* its count of updates leaves out the skipped ones */
    bool is_a_library;        /* it prints no loss, which the script that uses it may */
    bool is_table;            /* its first row may be of any step, though the training began at 0 */
    bool wraps_a_log;         /* it holds text in one of the other formats */

    /* A trainer's output is read line by line. True for a line that marks the log as of this format. */
    bool (*read_line)(training_log *into, const text_line *line);

    /* Any other file is read whole. LOG_FAILED has been explained. */
    log_result (*read_file)(training_log *into, line_reader *file, const log_options *options);
} log_format;

extern const log_format fairseq_format, megatron_format, deepspeed_format, apex_format, trainer_state_format,
    csv_format, tensorboard_format, notebook_format, progress_format;

/* Recognises the file by its content, and reads it. Gives false after saying why. */
bool log_read(training_log *into, line_reader *file, const log_options *options);

/* The same, for the text that a format with `wraps_a_log` holds. LOG_IS_OTHER has not been explained. */
log_result log_read_wrapped(training_log *into, line_reader *inner, const log_options *options);

/* A library prints its overflows among the script's own progress lines. Adds what those show to its events. */
bool add_scripts_progress(training_log *to, line_reader *file);

/* Megatron's log holds these when it runs on DeepSpeed. */
bool deepspeed_read_overflow(training_log *into, const text_line *line);

#endif
