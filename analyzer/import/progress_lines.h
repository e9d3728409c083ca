/* The progress lines of any trainer that prints named numbers, with a count of updates if they allow one. */
#ifndef ANALYZER_IMPORT_PROGRESS_LINES_H
#define ANALYZER_IMPORT_PROGRESS_LINES_H

#include "analyzer/import/samples.h"

typedef struct {
    sample_list rows; /* with `has_steps`, a row's step is the count of updates so far */
    bool has_steps;
    bool counts_batches; /* which are not updates under accumulation */
    bool is_of_trainer;  /* Hugging Face's */
    const known_name *scale_name;
    double scale_rounding;
    event abort; /* its line is 0 if the script did not stop itself */
} progress_lines;

/* False after saying why the file cannot be read. The caller frees the rows either way. */
bool read_progress_lines(line_reader *file, progress_lines *into);

#endif
