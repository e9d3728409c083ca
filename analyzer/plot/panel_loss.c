/* The loss and the learning rate. A loss that is inf or NaN is a mark along the top. */
#include "analyzer/plot/panels.h"

enum { HEIGHT = 130 };

/* A loss that spans more would be a flat line with a spike on a linear axis. */
static const double LOGARITHMIC_RATIO = 100;
static const double ROOM_FOR_MARKS = 0.16;

static const char title[] = "Loss and learning rate", nonfinite_style[] = "pt 2 lw 1.5 lc rgb red";

static void draw_measure(page *on, const run_data *data, measure which, hover_list *series)
{
    static const char *const loss_colours[TRACKS] = {"blue", "purple", "green"};
    for (int track = 0; track < TRACKS; track++) {
        const bins *values = &data->measures[track][which];
        if (values->all.count == 0)
            continue;
        pen with =
            which == LOSS ? (pen){loss_colours[track], 1.6, SOLID, false} : (pen){"muted", 1.2, DASHED + track, true};
        word name, words;
        snprintf(name.s, sizeof name.s, "%s_%d", which == LOSS ? "loss" : "learning_rate", track);
        draw_series(on, name.s, values, with);
        if (data->last_optimizer > 0)
            snprintf(words.s, sizeof words.s, "%s, %.40s", which == LOSS ? "loss" : "rate",
                     track_name("optimizer", track, data->last_optimizer).s);
        else
            snprintf(words.s, sizeof words.s, "%s", which == LOSS ? "loss" : "learning rate (right)");
        key_line(on, pen_style(with).s, words.s);
        if (data->last_optimizer > 0)
            hover_list_add(series, values, HOVER_NUMBER, "%s:", words.s);
        else
            hover_list_add(series, values, HOVER_NUMBER, "%s", which == LOSS ? "loss" : "learning rate");
    }
}

static void draw_nonfinite(page *on, const bins *steps)
{
    word words;
    snprintf(words.s, sizeof words.s, "inf or NaN, %.40s", spell_count(steps->all.count, "step").s);
    draw_marks(on, "nonfinite_loss", steps, "top", nonfinite_style);
    key_mark(on, nonfinite_style, words.s);
}

void draw_loss(page *on, const run_data *data)
{
    extent losses = {0}, rates = {0};
    for (int track = 0; track < TRACKS; track++) {
        extent_add(&losses, &data->measures[track][LOSS]);
        extent_add(&rates, &data->measures[track][LEARNING_RATE]);
    }
    bool has_marks = data->nonfinite_losses.all.count > 0;
    if (!losses.any && !rates.any && !has_marks) {
        panel_without_data(on, title, "Neither was recorded.");
        return;
    }
    bool is_logarithmic = losses.low >= 0 && losses.high > LOGARITHMIC_RATIO * losses.least_positive;
    text remark = {0};
    text_add(&remark, "%s%s",
             !losses.any      ? "No finite loss was recorded."
             : is_logarithmic ? "The unscaled loss of each update, on a log axis."
                              : "The unscaled loss of each update.",
             band_remark(data, &data->measures[0][LOSS]).s);
    panel_begin(on, title, text_of(&remark));
    panel_frame(on, HEIGHT, true);
    (is_logarithmic ? axis_log10 : axis_linear)(on, losses, has_marks ? ROOM_FOR_MARKS : 0);
    if (!losses.any)
        page_command(on, "unset ytics");
    if (rates.any)
        axis_second(on, rates, ROOM_FOR_MARKS);
    hover_list series = {0};
    draw_measure(on, data, LOSS, &series);
    hover_list_add(&series, &data->nonfinite_losses, HOVER_EVENT, "loss inf or NaN");
    draw_measure(on, data, LEARNING_RATE, &series);
    hover_over_frame(on, &series);
    if (has_marks)
        draw_nonfinite(on, &data->nonfinite_losses);
    panel_end(on);
    text_free(&remark);
}
