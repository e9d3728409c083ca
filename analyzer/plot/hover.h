/* The values that an HTML page shows under the pointer. A picture has no use for them. */
#ifndef ANALYZER_HOVER_H
#define ANALYZER_HOVER_H

#include "analyzer/plot/page.h"

typedef enum {
    HOVER_NUMBER, /* "loss 0.5", or "loss 0.4 to 0.6" */
    HOVER_SCALE,  /* the same, spelt as a scale */
    HOVER_EVENT,  /* the name alone, and how often if more than once */
} hover_kind;

typedef struct {
    const bins *values;
    hover_kind kind;
    word name;
} hover_series;

/* Starts as {0}. */
typedef LIST(hover_series) hover_list;

void hover_list_add(hover_list *to, const bins *values, hover_kind kind, const char *format, ...) PRINTF_LIKE(4);

/* Each takes over the list. The first covers the last plot, and the second one row of a plot. */
void hover_over_frame(page *on, hover_list *series);
void hover_over_row(page *on, int top, int height, hover_list *series);

/* A name in full, over the margin where it may have been shortened. */
void hover_over_margin(page *on, int top, int height, const char *words);

#endif
