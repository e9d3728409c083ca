/* When a run began. */
#include "analyzer/trace/internal.h"

static const double LATEST_TIME = 1e10; /* the year 2286 */

double attempt_start_time(const attempt *run)
{
    const attempt_entry *entry = job_find(run->reader->job, run->number);
    if (!entry)
        return 0;
    const run_part *first = &entry->parts.items[0];
    sqlite3_stmt *row = file_prepare(first->file, "SELECT started FROM runs WHERE id = ?");
    sqlite3_bind_int64(row, 1, first->run);
    double started = file_step(first->file, row) ? column_real(row, 0) : 0;
    sqlite3_finalize(row);
    return started > 0 && started < LATEST_TIME ? started : 0;
}
