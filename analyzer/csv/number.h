/* Numbers as programs, spreadsheets and people write them. */
#ifndef ANALYZER_NUMBER_H
#define ANALYZER_NUMBER_H

#include <stdbool.h>

/* Reads the whole of `written` with '.' or ',' as its decimal mark. The other mark, a space or an apostrophe may stand
 * between groups of three digits. */
bool number_with_mark(const char *written, char decimal_mark, double *value);

/* Reads nan, inf, true and false in their usual spellings, and words for "no value" (as NaN, with `absent` set). */
bool number_from_word(const char *written, double *value, bool *absent);

#endif
