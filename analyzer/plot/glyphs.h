/* In a PNG, gnuplot draws a character that no font has as a box that covers the whole picture. */
#ifndef ANALYZER_GLYPHS_H
#define ANALYZER_GLYPHS_H

#include "analyzer/util/text.h"

/* Puts U+FFFD in the place of each such character of a script, which is UTF-8, and says so on stderr. */
void replace_missing_glyphs(text *script);

#endif
