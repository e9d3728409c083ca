#include "analyzer/plot/chart.h"

#include <math.h>
#include <string.h>

enum {
    MOST_TICS = 5,
    SHORTEST_HOLE = 3, /* a line passes over fewer missing steps, as at a routine overflow */
    CROWD = 150        /* so many marks are drawn smaller */
};

static const double EDGE = 0.07;    /* of an axis's span, kept free at each end */
static const double NEAR_TIC = 0.4; /* of an interval: a log axis is stretched so far to end on a tic */

void extent_add(extent *to, const bins *values)
{
    if (values->all.count == 0)
        return;
    to->low = to->any ? fmin(to->low, values->all.low) : values->all.low;
    to->high = to->any ? fmax(to->high, values->all.high) : values->all.high;
    if (values->least_positive > 0 && (to->least_positive == 0 || values->least_positive < to->least_positive))
        to->least_positive = values->least_positive;
    to->any = true;
}

static void add_tic(text *to, const char *label, double level)
{
    text_add(to, "%s\"%s\" %.12g", to->count ? ", " : "", label, level);
}

/* Takes over the tics. */
static void set_axis(page *on, const char *axis, double low, double high, double spare, text *tics)
{
    double span = high - low;
    if (strcmp(axis, "y") == 0)
        page_command(on, "top = %.12g", high + spare * span);
    page_command(on, "set %srange [%.12g:%.12g]", axis, low - EDGE * span, high + (EDGE + spare) * span);
    page_command(on, "set %stics scale 0 font small tc rgb muted nomirror (%s)", axis, text_of(tics));
    text_free(tics);
}

static text linear_tics(double low, double high)
{
    text tics = {0};
    double interval = round_interval(high - low, MOST_TICS + 1);
    for (int64_t i = (int64_t)ceil(low / interval); (double)i * interval <= high + EDGE * (high - low); i++) {
        word label;
        snprintf(label.s, sizeof label.s, "%g", (double)i * interval);
        add_tic(&tics, label.s, (double)i * interval);
    }
    return tics;
}

void axis_linear(page *on, extent values, double spare)
{
    double size = fmax(fabs(values.low), fabs(values.high)), least_span = size > 0 ? size / 100 : 1;
    double widening = fmax(0, least_span - (values.high - values.low)) / 2;
    text tics = linear_tics(values.low - widening, values.high + widening);
    page_command(on, "level(value) = value");
    set_axis(on, "y", values.low - widening, values.high + widening, spare, &tics);
}

void axis_second(page *on, extent values, double spare)
{
    double low = fmin(values.low, 0), high = values.high > low ? values.high : low + 1;
    text tics = linear_tics(low, high);
    set_axis(on, "y2", low, high, spare, &tics);
}

static word power_of(int base, int exponent)
{
    static const char *const raised[] = {"\u2070", "\u00b9", "\u00b2", "\u00b3", "\u2074",
                                         "\u2075", "\u2076", "\u2077", "\u2078", "\u2079"};
    word digits, power;
    snprintf(digits.s, sizeof digits.s, "%d", exponent);
    int length = snprintf(power.s, sizeof power.s, "%d", exponent ? base : 1);
    for (const char *at = digits.s; exponent && *at; at++)
        length += snprintf(power.s + length, sizeof power.s - (size_t)length, "%s",
                           *at == '-' ? "\u207b" : raised[*at - '0']);
    return power;
}

/* Numbers from 0.001 to a few million are spelt out, unless some on the axis cannot be. */
static word log_label(int base, int exponent, double lowest, double highest)
{
    double value = pow(base, exponent);
    if (pow(base, lowest) < 0.9e-3 || pow(base, highest) > 5e6)
        return power_of(base, exponent);
    word fraction;
    snprintf(fraction.s, sizeof fraction.s, "1/%.0f", 1 / value);
    return base == 10 ? spell_number(value) : exponent < 0 ? fraction : spell_scale(value);
}

static void axis_log(page *on, extent values, int base, double spare)
{
    bool has_positive = values.least_positive > 0;
    double low = has_positive ? log(values.least_positive) / log(base) : 0,
           high = has_positive ? log(values.high) / log(base) : 0;
    double widening = fmax(0, 2 - (high - low)) / 2; /* so that at least two tics fit */
    low -= widening, high += widening;
    int interval = 1;
    while ((high - low) / interval > MOST_TICS)
        interval = base == 2 ? 2 * interval : interval + 1;
    if (ceil(high / interval) - high / interval < NEAR_TIC)
        high = ceil(high / interval) * interval;
    if (low / interval - floor(low / interval) < NEAR_TIC)
        low = floor(low / interval) * interval;
    text tics = {0};
    for (int exponent = (int)ceil(low / interval) * interval; exponent <= high; exponent += interval)
        add_tic(&tics, log_label(base, exponent, ceil(low), floor(high)).s, exponent);
    if (values.low <= 0) {
        low -= (high - low) / 6;
        add_tic(&tics, "0", low);
    }
    page_command(on, "level(value) = value > 0 ? log(value) / log(%d) : %.12g", base, low);
    set_axis(on, "y", low, high, spare, &tics);
}

void axis_log10(page *on, extent values, double spare)
{
    axis_log(on, values, 10, spare);
}

void axis_log2(page *on, extent values)
{
    axis_log(on, values, 2, 0);
}

word pen_style(pen with)
{
    static const char *const dashes[] = {
        [SOLID] = "solid", [DASHED] = "(14,9)", [DOTTED] = "(3,7)", [DASH_DOTTED] = "(18,6,3,6)"};
    word style;
    snprintf(style.s, sizeof style.s, "lc rgb %s lw %g dt %s", with.colour, with.width, dashes[with.dash]);
    return style;
}

static double middle_of(const bin *one)
{
    return (double)(one->first_step + one->last_step) / 2;
}

/* Whether the line from bin `at` goes on to another, looking to the right with 1 and to the left with -1. Between the
 * far points of a log, a few skips are no hole. */
static bool is_linked(const bins *values, size_t at, int way)
{
    const bin *items = values->list.items;
    int64_t missing = 0;
    for (size_t i = at + (size_t)way; i < values->list.count; i += (size_t)way) {
        int64_t between =
            (way > 0 ? items[i].first_step - items[at].last_step : items[at].first_step - items[i].last_step) - 1;
        if (items[i].count > 0)
            return missing < SHORTEST_HOLE || 2 * missing < between;
        missing += items[i].last_step - items[i].first_step + 1;
    }
    return false;
}

static bool has_band(const bins *values)
{
    for (size_t i = 0; i < values->list.count; i++) {
        if (values->list.items[i].count > 0 && values->list.items[i].low < values->list.items[i].high)
            return true;
    }
    return false;
}

/* Gives whether any point stands alone. */
static bool write_series(page *on, const char *name, const bins *values)
{
    bool any_alone = false;
    data_begin(on, name, "step mean lowest highest alone");
    for (size_t i = 0; i < values->list.count; i++) {
        const bin *each = &values->list.items[i];
        if (each->count == 0)
            continue;
        bool goes_on = is_linked(values, i, 1), alone = !goes_on && !is_linked(values, i, -1);
        text_add(&on->data, "%.15g %.7g %.7g %.7g %d\n%s", middle_of(each), each->sum / (double)each->count, each->low,
                 each->high, alone, goes_on ? "" : "\n");
        any_alone |= alone;
    }
    data_end(on);
    return any_alone;
}

void draw_series(page *on, const char *name, const bins *values, pen with)
{
    if (values->all.count == 0)
        return;
    bool any_alone = write_series(on, name, values);
    const char *level = with.on_second_axis ? "" : "level", *axes = with.on_second_axis ? " axes x1y2" : "";
    if (has_band(values)) {
        panel_clause(on,
                     "$%s using 1:(%s($3)):(%s($4))%s with filledcurves fc rgb %s fs transparent solid 0.2 noborder",
                     name, level, level, axes, with.colour);
        panel_clause(on, "for [edge = 3:4] $%s using 1:(%s(column(edge)))%s with lines lc rgb faint(%s)", name, level,
                     axes, with.colour);
    }
    panel_clause(on, "$%s using 1:(%s($2))%s with lines %s", name, level, axes, pen_style(with).s);
    if (any_alone)
        panel_clause(on, "$%s using 1:($5 > 0 ? %s($4) : NaN)%s with points pt 7 ps mark * %g lc rgb %s", name, level,
                     axes, 0.3 + with.width / 6, with.colour);
}

void draw_marks(page *on, const char *name, const bins *events, const char *level, const char *style)
{
    if (events->all.count == 0)
        return;
    data_begin(on, name, "first_step last_step count lowest");
    for (size_t i = 0; i < events->list.count; i++) {
        const bin *each = &events->list.items[i];
        text_add(&on->data, "%lld %lld %lld %.7g\n", (long long)each->first_step, (long long)each->last_step,
                 (long long)each->count, each->low);
    }
    data_end(on);
    panel_clause(on, "$%s using (($1 + $2) / 2):(%s) with points %s ps mark%s", name, level, style,
                 events->list.count >= CROWD ? " * 0.6" : "");
}

word band_remark(const run_data *data, const bins *values)
{
    word remark = {""};
    bool has_ranks = data->highest_rank > data->lowest_rank;
    if (has_band(values) && values->shift > 0)
        snprintf(remark.s, sizeof remark.s, " Bands span each %.24s%s.",
                 spell_count((int64_t)1 << values->shift, "step").s, has_ranks ? " and the ranks" : "");
    else if (has_band(values) && has_ranks)
        snprintf(remark.s, sizeof remark.s, " Bands span the ranks.");
    return remark;
}

word track_name(const char *noun, int track, int64_t last_id)
{
    word name;
    if (track == TRACKS - 1 && last_id > track)
        snprintf(name.s, sizeof name.s, "%ss %d to %lld", noun, track, (long long)last_id);
    else
        snprintf(name.s, sizeof name.s, "%s %d", noun, track);
    return name;
}

word phase_mark(int when)
{
    static const word marks[PHASES] = {[PHASE_INPUT] = {"pt 13 lc rgb purple"},
                                       [PHASE_FORWARD] = {"pt 9 lc rgb red"},
                                       [PHASE_STATE] = {"pt 5 lc rgb green"},
                                       [PHASE_BACKWARD] = {"pt 7 lc rgb amber"},
                                       [PHASE_UNKNOWN] = {"pt 6 lc rgb ink"}};
    return marks[when];
}

const char *phase_name(int when)
{
    return when == PHASE_UNKNOWN ? "unknown" : phase_names[when];
}
