/* Picks, as the records stream by, the one update whose calls are worth showing: the first with the gravest mistake
 * in the loop, or else the first ordinary one. An update is all the calls of one process with one step number. */
#ifndef ANALYZER_UPDATE_H
#define ANALYZER_UPDATE_H

#include "analyzer/engine/analysis.h"
#include "analyzer/export/csv_writer.h"

typedef struct {
    process *process;
    int64_t step, trainer_step;
    bool applied;
    LIST(gs_call) calls;
} update_calls;

/* Starts as {0}. */
typedef struct {
    LIST(update_calls) open; /* by the index of their process */
    update_calls best;
    int best_interest;
} update_choice;

/* After the analysis has been fed the record. */
void update_consider(update_choice *choice, const analysis *so_far, const record *next);

void update_write(update_choice *choice, const analysis *finished, csv_writer *to);
void update_free(update_choice *unused);

#endif
