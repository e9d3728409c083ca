/* Brings a rank's models into the processor's cache just before its turn. It changes no result.
 *
 * The ranks take turns, one record each. With a thousand of them, what one has used is gone from the cache by its next
 * turn, and waiting for memory line by line takes about as long as the analysis. */
#ifndef ANALYZER_WARM_H
#define ANALYZER_WARM_H

#include "analyzer/engine/observer.h"

typedef struct {
    state_scope scope;
    size_t offset;
} warm_line;

/* The cache lines of the rules' states that a record is likely to touch. */
typedef LIST(warm_line) warm_lines;

/* Adds those of one rule's state. */
void warm_lines_add(warm_lines *to, state_scope scope, size_t offset, size_t size);

/* Before the record at `position` is analysed: for those that follow it in the round. */
void warm_ahead(const warm_lines *lines, observer *const *observers, const round_of_records *round, size_t position);

#endif
