/* Users' text in a picture: made harmless to gnuplot, and cut or wrapped to a width in pixels. Widths are estimates
 * for DejaVu Sans, which is wider than the other common fonts. */
#ifndef ANALYZER_LETTERING_H
#define ANALYZER_LETTERING_H

#include "analyzer/util/text.h"

/* Adds a gnuplot string constant, for a terminal set to `noenhanced`. If the words are wider than `ems` times the
 * font's size, their middle is left out. */
void add_gnuplot_string(text *to, const char *untrusted, double ems);

double ems_of(const char *words);

/* How many bytes of the words go on a line: up to a space if there is one, and at least one character. */
size_t line_length(const char *words, double ems);

#endif
