/* Runs gnuplot, without a shell and without the user's start-up files. A function that fails has said why. */
#ifndef ANALYZER_GNUPLOT_H
#define ANALYZER_GNUPLOT_H

#include "analyzer/util/text.h"

/* Says how to get it if it is not on PATH. */
bool gnuplot_is_there(void);

/* Adds what the script writes to its standard output to `picture`. */
bool gnuplot_run(const text *script, text *picture);

#endif
