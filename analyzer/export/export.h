/* Writes one run of a trace as the CSV files of tables.h, in one pass and in memory that does not grow with it. */
#ifndef ANALYZER_EXPORT_H
#define ANALYZER_EXPORT_H

#include "analyzer/util/base.h"

typedef struct {
    char *const *traces;
    size_t trace_count;
    int run;            /* 0 is the latest */
    const char *folder; /* made if it is missing */
    bool only_plotted;  /* leaves out the files and columns that no panel reads */
} export_request;

/* False after saying why. No file in the folder is replaced until all are written. */
bool export_run(const export_request *request);

#endif
