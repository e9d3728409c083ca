/* What Hugging Face's Trainer logs, wherever it is kept. It has no scale. It gives the gradient norm of each logged
 * step, which is not finite on a step that overflowed, and the mean loss since the entry before. Trainer leaves losses
 * that are not finite out of that mean, so an interval with no other kind reads 0.0. */
#ifndef ANALYZER_IMPORT_TRAINER_ENTRIES_H
#define ANALYZER_IMPORT_TRAINER_ENTRIES_H

#include "analyzer/import/samples.h"

/* With `has_steps`, each entry's step is the count of updates so far. */
void add_trainer_entries(training_log *to, const sample_list *entries, bool has_steps);

#endif
