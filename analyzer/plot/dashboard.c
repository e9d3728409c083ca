/* The heading, and the panels in their order. */
#include "analyzer/plot/panels.h"

#include <string.h>

static void (*const panels[])(page *, const run_data *) = {draw_findings, draw_scale,   draw_loss,  draw_norms,
                                                           draw_headroom, draw_origins, draw_calls, draw_coverage};

const char *run_heading(const run_data *data)
{
    return data->summary.rows.count ? ((const summary_row *)data->summary.rows.items[0])->heading
                                    : "Mixed-precision training";
}

const char *routine_overflows(const run_data *data)
{
    return data->summary.rows.count ? ((const summary_row *)data->summary.rows.items[0])->overflows : "";
}

void add_layer_label(text *to, const run_data *data, const layer_history *named)
{
    bool has_other_models = false;
    for (size_t i = 0; i < data->layers.list.count; i++) {
        const char *model = data->layers.list.items[i]->model;
        has_other_models |= *model && strcmp(model, named->model) != 0;
    }
    if (!*named->name)
        text_add(to, "%s", *named->model ? named->model : "outside any layer");
    else if (has_other_models && *named->model)
        text_add(to, "%s: %s", named->model, named->name);
    else
        text_add(to, "%s", named->name);
}

static void draw_heading(page *on, const run_data *data)
{
    text scope = {0};
    if (data->number > 1)
        text_add(&scope, "run %lld", (long long)data->number);
    if (data->shown.first > data->whole.first || data->shown.last < data->whole.last)
        text_add(&scope, "%ssteps %lld to %lld", scope.count ? ", " : "", (long long)data->shown.first,
                 (long long)data->shown.last);
    type_style beside = muted_type, large = {.size = HEADING_TYPE, .colour = "ink", .bold = true};
    beside.to_the_left = true;
    page_label(on, PAGE_RIGHT, MARGIN + 4, PAGE_WIDTH / 2, beside, text_of(&scope));
    int width = PAGE_RIGHT - 2 * MARGIN - (int)width_of(beside, text_of(&scope));
    while (large.size > TITLE_TYPE && width_of(large, run_heading(data)) > width)
        large.size--;
    page_label(on, MARGIN, MARGIN + 4, width, large, run_heading(data));
    on->y = MARGIN + HEADING_TYPE;
    text_free(&scope);
}

void draw_dashboard(page *on, const run_data *data)
{
    on->steps = data->shown.last < 0 ? (step_range){0, 0} : data->shown;
    if (on->with_words)
        draw_heading(on, data);
    for (size_t i = 0; i < COUNT_OF(panels); i++)
        panels[i](on, data);
}
