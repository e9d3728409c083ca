/* Several ranks may print one event. */
#ifndef ANALYZER_IMPORT_RANKS_H
#define ANALYZER_IMPORT_RANKS_H

#include "analyzer/import/log.h"

/* As torchrun, mpirun, srun, DeepSpeed or the script labels it; or -1. */
int rank_of_line(const char *line);

/* Leaves each event once, by the ranks' labels or, without any, by how often every line is repeated. */
void merge_ranks(training_log *log);

#endif
