/* The gradient norm before unscale, after unscale and as applied, with the clip threshold: a panel for each optimizer.
 */
#include "analyzer/plot/panels.h"

enum { HEIGHT = 140, HEIGHT_OF_SEVERAL = 100 };

/* Without clipping, the thin line of the applied norm runs along the wide one of the unscaled norm. */
static const struct {
    measure measure;
    const char *name, *words;
    pen pen;
} lines[] = {
    {NORM_PRE_UNSCALE, "norm_pre_unscale", "before unscale", {"purple", 1.6, SOLID, false}},
    {NORM_POST_UNSCALE, "norm_post_unscale", "after unscale", {"sky", 4, SOLID, false}},
    {NORM_APPLIED, "norm_applied", "as applied", {"ink", 1.2, SOLID, false}},
    {CLIP_THRESHOLD, "clip_threshold", "clip threshold", {"green", 1.5, DASHED, false}},
};

static bool draw_track(page *on, const run_data *data, int track)
{
    const bins *measures = data->measures[track];
    extent values = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        extent_add(&values, &measures[lines[i].measure]);
    if (!values.any)
        return false;
    text remark = {0};
    text_add(&remark, "The L2 norm of all gradients%s%s, on a log axis.%s", data->last_optimizer > 0 ? " of " : "",
             data->last_optimizer > 0 ? track_name("optimizer", track, data->last_optimizer).s : "",
             band_remark(data, &measures[measures[NORM_POST_UNSCALE].all.count ? NORM_POST_UNSCALE : NORM_APPLIED]).s);
    panel_begin(on, "Gradient norm", text_of(&remark));
    panel_frame(on, data->last_optimizer > 0 ? HEIGHT_OF_SEVERAL : HEIGHT, true);
    axis_log10(on, values, 0);
    hover_list series = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        if (measures[lines[i].measure].all.count == 0)
            continue;
        word name;
        snprintf(name.s, sizeof name.s, "%s_%d", lines[i].name, track);
        draw_series(on, name.s, &measures[lines[i].measure], lines[i].pen);
        key_line(on, pen_style(lines[i].pen).s, lines[i].words);
        hover_list_add(&series, &measures[lines[i].measure], HOVER_NUMBER, "%s", lines[i].words);
    }
    hover_over_frame(on, &series);
    panel_end(on);
    text_free(&remark);
    return true;
}

void draw_norms(page *on, const run_data *data)
{
    bool drawn = false;
    for (int track = 0; track < TRACKS; track++)
        drawn |= draw_track(on, data, track);
    if (!drawn)
        panel_without_data(on, "Gradient norm", "No finite norm was recorded.");
}
