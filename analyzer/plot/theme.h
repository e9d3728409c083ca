/* The colours of a dashboard. They are Okabe and Ito's set for colour-blind readers, and no meaning rests on colour
 * alone: marks differ in shape, lines in weight or dash, and the heat map in lightness. */
#ifndef ANALYZER_THEME_H
#define ANALYZER_THEME_H

#include "analyzer/util/base.h"

typedef enum { THEME_LIGHT, THEME_DARK, THEMES } theme;

extern const char *const theme_names[THEMES];

/* A script has a variable of each name, and a page a CSS property. The shades of the heat map, from ample headroom
 * to none, are `heat0` and on. */
typedef struct {
    const char *name, *values[THEMES];
} colour;

enum { HEAT_SHADES = 8 };

extern const colour colours[];
extern const size_t colour_count;

const char *colour_value(const char *name, theme in);

#endif
