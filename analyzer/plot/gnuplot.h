/* Runs gnuplot, without a shell and without the user's start-up files. A function that fails has said why. */
#ifndef ANALYZER_GNUPLOT_H
#define ANALYZER_GNUPLOT_H

#include "analyzer/util/text.h"

/* Says how to get it if it is not on PATH. */
bool gnuplot_is_there(void);

/* Adds what the script writes to its standard output to `picture`. */
bool gnuplot_run(const text *script, text *picture);

/* Adds the characters that the fonts for a PNG have, as in "20-7e a0 ", or nothing if fontconfig does not tell. */
void gnuplot_list_characters(text *ranges);

#endif
