/* log2 of the loss scale, with each skip marked by the phase in which its inf or NaN was born. */
#include "analyzer/plot/panels.h"

enum { HEIGHT = 160 };

static const char title[] = "Loss scale";

/* Each bin is a level stretch. It reaches back to the one before, as a row from a log stands for the updates up to it.
 */
static void draw_stairs(page *on, int track, const bins *scales, pen with)
{
    word name;
    snprintf(name.s, sizeof name.s, "scale_%d", track);
    data_begin(on, name.s, "step lowest highest");
    bool has_band = false;
    for (size_t i = 0; i < scales->list.count; i++) {
        const bin *each = &scales->list.items[i];
        double start = i > 0 ? (double)each[-1].last_step + 0.5 : (double)each->first_step - 0.5;
        while (i + 1 < scales->list.count && scales->list.items[i + 1].low == each->low &&
               scales->list.items[i + 1].high == each->high)
            i++;
        double end = (double)scales->list.items[i].last_step + 0.5;
        text_add(&on->data, "%.1f %.9g %.9g\n%.1f %.9g %.9g\n", start, each->low, each->high, end, each->low,
                 each->high);
        has_band |= each->low < each->high;
    }
    data_end(on);
    if (has_band) {
        with.width = 1.3;
        panel_clause(
            on, "$%s using 1:(level($2)):(level($3)) with filledcurves fc rgb %s fs transparent solid 0.2 noborder",
            name.s, with.colour);
        panel_clause(on, "$%s using 1:(level($2)) with lines %s", name.s, pen_style(with).s);
    }
    panel_clause(on, "$%s using 1:(level($3)) with lines %s", name.s, pen_style(with).s);
}

static void draw_scales(page *on, const run_data *data)
{
    static const pen pens[TRACKS] = {
        {"blue", 2, SOLID, false}, {"ink", 1.5, DASHED, false}, {"muted", 1.5, DOTTED, false}};
    for (int track = 0; track < TRACKS; track++) {
        if (data->scales[track].all.count == 0)
            continue;
        draw_stairs(on, track, &data->scales[track], pens[track]);
        key_line(on, pen_style(pens[track]).s,
                 data->last_scaler > 0 ? track_name("scaler", track, data->last_scaler).s : "scale");
    }
}

/* Routine overflows are the many, so they go underneath. */
static void draw_skips(page *on, const run_data *data)
{
    for (int when = PHASES; when-- > 0;) {
        if (data->skips[when].all.count == 0)
            continue;
        word name, words;
        snprintf(name.s, sizeof name.s, "skips_%s", phase_name(when));
        draw_marks(on, name.s, &data->skips[when], "level($4)", phase_mark(when).s);
        snprintf(words.s, sizeof words.s, "%.30s%s%s", spell_count(data->skips[when].all.count, "skip").s,
                 when == PHASE_UNKNOWN ? "" : ", ", when == PHASE_UNKNOWN ? "" : phase_name(when));
        key_mark(on, phase_mark(when).s, words.s);
    }
}

static void add_hover(page *on, const run_data *data)
{
    hover_list series = {0};
    for (int track = 0; track < TRACKS; track++)
        hover_list_add(&series, &data->scales[track], HOVER_SCALE, "%s%s",
                       data->last_scaler > 0 ? track_name("scaler", track, data->last_scaler).s : "scale",
                       data->last_scaler > 0 ? ":" : "");
    for (int when = 0; when < PHASES; when++)
        hover_list_add(&series, &data->skips[when], HOVER_EVENT, "skipped, origin %s", phase_name(when));
    hover_over_frame(on, &series);
}

void draw_scale(page *on, const run_data *data)
{
    extent values = {0};
    int64_t skips = 0;
    for (int track = 0; track < TRACKS; track++)
        extent_add(&values, &data->scales[track]);
    bool is_known = values.any;
    for (int when = 0; when < PHASES; when++) {
        extent_add(&values, &data->skips[when]);
        skips += data->skips[when].all.count;
    }
    if (!values.any || (!data->has_scaler && skips == 0 && values.low == 1 && values.high == 1)) {
        panel_without_data(
            on, title, values.any ? "The loss was not scaled, and no update was skipped." : "No scale was recorded.");
        return;
    }
    text remark = {0};
    text_add(&remark, "%s %s%s", is_known ? "On a log2 axis." : "No scale was recorded, so skips are drawn at 1.",
             skips == 0 ? "No update was skipped."
             : skips == data->skips[PHASE_UNKNOWN].all.count
                 ? "Skipped updates are marked; their origin was not recorded."
                 : "Skipped updates are marked by where their inf or NaN was born.",
             band_remark(data, &data->scales[0]).s);
    panel_begin(on, title, text_of(&remark));
    panel_frame(on, HEIGHT, true);
    axis_log2(on, values);
    draw_scales(on, data);
    draw_skips(on, data);
    add_hover(on, data);
    panel_end(on);
    text_free(&remark);
}
