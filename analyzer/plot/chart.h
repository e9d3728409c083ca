/* The vertical axis of a panel, and series drawn against it. Data keeps its own values; each panel's script defines
 * level(value), the height at which a value is drawn, and `top`, the height for marks above all values. */
#ifndef ANALYZER_CHART_H
#define ANALYZER_CHART_H

#include "analyzer/plot/page.h"

/* The values that an axis must hold. Starts as {0}. */
typedef struct {
    bool any;
    double low, high, least_positive;
} extent;

void extent_add(extent *to, const bins *values);

/* `spare` is the share of the height to leave empty on top. A logarithmic axis gives 0 a level of its own. */
void axis_linear(page *on, extent values, double spare);
void axis_log10(page *on, extent values, double spare);
void axis_log2(page *on, extent values);

/* From 0 up, on the right. */
void axis_second(page *on, extent values, double spare);

typedef enum { SOLID, DASHED, DOTTED, DASH_DOTTED } dash;

typedef struct {
    const char *colour;
    double width;
    dash dash;
    bool on_second_axis;
} pen;

word pen_style(pen with);

/* A line through the bins' means, in a band from their lowest to their highest values. `name` is of its data. */
void draw_series(page *on, const char *name, const bins *values, pen with);

/* A mark for each bin, at the height that `level` gives from column 4, its lowest value. */
void draw_marks(page *on, const char *name, const bins *events, const char *level, const char *style);

/* What the bands of these values span, as a sentence to add to a remark; empty if there are none. */
word band_remark(const run_data *data, const bins *values);

/* "optimizer 1", or "optimizers 2 to 7" for the track that takes the rest. */
word track_name(const char *noun, int track, int64_t last_id);

/* The style of a phase's marks, and its name. */
word phase_mark(int when);
const char *phase_name(int when);

#endif
