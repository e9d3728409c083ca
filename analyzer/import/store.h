/* Writes a log into a trace as one new run, wholly or not at all. */
#ifndef ANALYZER_IMPORT_STORE_H
#define ANALYZER_IMPORT_STORE_H

#include "analyzer/import/log.h"

/* The trace may be new, empty or have runs; any other file is refused. Gives the run's number, or 0 after saying why.
 */
int64_t store_log(training_log *log, const char *log_name, bool has_scale, const char *trace_path);

#endif
