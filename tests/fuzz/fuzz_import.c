/* The input is a log of any format. Its rows must not overlap, and must add up to the totals. */
#include "analyzer/import/formats.h"
#include "analyzer/import/timeline.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    int64_t next_step[MOST_LOG_SCALERS], updates;
} seen_rows;

static void check_row(const log_row *row, void *context)
{
    seen_rows *seen = context;
    if (row->span < 1 || (row->skipped && row->span > 1) || row->step - row->span + 1 < seen->next_step[row->scaler])
        abort();
    seen->next_step[row->scaler] = row->step + 1;
    seen->updates += row->span;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = size > 0 ? fmemopen((void *)data, size, "rb") : NULL;
    if (!file)
        return 0;
    line_reader *lines = lines_of_file(file, "fuzz.log");
    training_log log = {0};
    seen_rows seen = {0};
    if (log_read(&log, lines, &(log_options){0})) {
        log_totals totals = lay_out(&log, check_row, &seen);
        if (totals.applied + totals.skipped != seen.updates)
            abort();
    }
    log_free(&log);
    lines_close(lines);
    return 0;
}
