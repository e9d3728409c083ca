/* The sentences of a report that belong to no finding. Each may hold users' text as it is. */
#ifndef ANALYZER_VERDICT_H
#define ANALYZER_VERDICT_H

#include "analyzer/engine/analysis.h"

typedef LIST(text) sentences;

/* "train.py: 60 updates, 58 applied, 2 skipped; scale 65536 -> 16384" */
void verdict_heading(const analysis *of, text *out);

/* "OK: 58 of 60 updates applied; ..." if nothing was found, else the heading and the totals. */
void verdict_line(const analysis *of, text *out);

/* "1 error, 2 warnings"; nothing if nothing was found. */
void verdict_totals(const analysis *of, text *out);

/* Clears the overflows that backing off cured; nothing if there were none. */
void verdict_routine(const analysis *of, text *out);

/* What was not seen, and how the run ended if not well. */
sentences verdict_coverage(const analysis *of);
void sentences_free(sentences *unused);

/* The highest severity shown, or SEVERITY_NEVER if nothing is. */
severity verdict_worst(const analysis *of);

#endif
