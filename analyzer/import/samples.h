/* Numbers that were logged now and then, as the rows of a table or the scalars of TensorBoard are. */
#ifndef ANALYZER_IMPORT_SAMPLES_H
#define ANALYZER_IMPORT_SAMPLES_H

#include "analyzer/import/log.h"
#include "analyzer/import/names.h"

typedef struct {
    int64_t line, step;
    double values[NUMBER_ROLES]; /* NaN unless written */
    unsigned written;            /* a bit for each role */
} sample;

typedef LIST(sample) sample_list;

sample sample_at(int64_t line, int64_t step);
bool sample_has(const sample *row, role wanted);
void sample_set(sample *row, role which, double value);
bool samples_have(const sample_list *rows, role wanted);

/* Turns the values that stood under `name`, which may be NULL, into scales. Those that are no loss scale are taken
 * out, with a note that quotes `written_name`. */
void samples_settle_scale(training_log *log, sample_list *rows, const known_name *name, const char *written_name);

/* Each row has the scale that its step carried, and steps count from 0. Without a series of skips, a step was skipped
 * if the very next one has a lower scale. Rows that say nothing of use are taken out. */
void samples_add_events(training_log *to, sample_list *rows);

/* For rows whose `step` is no count of updates. Each stands for one update or more. */
void samples_add_uncounted(training_log *to, const sample_list *rows);

/* Gives the progress the loss, norm and learning rate of the row. */
void sample_copy_to(const sample *row, event *progress);

#endif
