/* One HTML page with the findings above the picture. It has no script, loads nothing, and follows the reader's light
 * or dark setting. Values on hover are CSS alone, so they also work where a viewer forbids scripts. */
#ifndef ANALYZER_HTML_H
#define ANALYZER_HTML_H

#include "analyzer/plot/page.h"

/* `pictures` are gnuplot's SVG, one for each theme. */
void html_page(const run_data *data, const page *drawn, const text pictures[THEMES], text *out);

#endif
