/* A job may run several DeepSpeed engines, as RLHF does for its actor and its critic. Their lines have no label. */
#ifndef ANALYZER_IMPORT_ENGINES_H
#define ANALYZER_IMPORT_ENGINES_H

#include "analyzer/import/log.h"

/* If the log counts one step several times over with different results, gives each event its engine as its scaler. */
bool separate_engines(training_log *log);

#endif
