/* A run's event file in a folder that may hold others. TensorBoard reads a folder's files in the order of their names,
 * as one training. A name begins with the run's start, so a resumed run follows the one that it continues.
 *
 * Each writing of a run gets a new name, since a running TensorBoard reads no file twice, and removes the run's earlier
 * files. No other file is touched. A function that fails has said why. */
#ifndef ANALYZER_TENSORBOARD_EVENT_FILE_H
#define ANALYZER_TENSORBOARD_EVENT_FILE_H

#include "analyzer/export/atomic_file.h"
#include "analyzer/util/text.h"
#include "analyzer/util/tfrecord.h"

typedef enum {
    WRITE_WHOLE, /* it appears when it is closed complete */
    WRITE_LIVE,  /* each write can be read at once */
} write_mode;

typedef struct {
    const char *folder;
    text run_prefix, path;
    atomic_file *whole;
    FILE *live;
    bool has_failed;
} event_file;

/* Makes the folder if it is missing. The file must be closed either way. */
bool event_file_open(event_file *made, const char *folder, double run_start, int run_number, write_mode mode);

/* Empties the records. After a failure, nothing more is written. */
void event_file_write(event_file *to, byte_list *records);

/* False if anything has failed. */
bool event_file_close(event_file *written, bool is_complete);

#endif
