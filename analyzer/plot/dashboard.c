/* The heading, and the panels in their order. */
#include "analyzer/plot/panels.h"

static void (*const panels[])(page *, const run_data *) = {draw_findings, draw_scale,       draw_loss,
                                                           draw_norms,    draw_layer_norms, draw_headroom,
                                                           draw_origins,  draw_calls,       draw_coverage};

const char *run_heading(const run_data *data)
{
    return data->summary.rows.count ? ((const summary_row *)data->summary.rows.items[0])->heading
                                    : "Mixed-precision training";
}

const char *routine_overflows(const run_data *data)
{
    return data->summary.rows.count ? ((const summary_row *)data->summary.rows.items[0])->overflows : "";
}

static void begin_fact(text *facts)
{
    text_add(facts, "%s", facts->count ? " \u00b7 " : "");
}

static void add_fact(text *facts, const char *words)
{
    if (!*words)
        return;
    begin_fact(facts);
    text_add(facts, "%s", words);
}

/* A picture goes without date and host, so that the same training always gives the same picture. */
void add_run_facts(text *to, const run_data *data, bool with_date_and_host)
{
    const summary_row *summary = data->summary.rows.count ? data->summary.rows.items[0] : NULL;
    if (summary && with_date_and_host) {
        add_fact(to, summary->started);
        add_fact(to, summary->host);
    }
    if (data->number > (with_date_and_host ? 0 : 1)) {
        begin_fact(to);
        text_add(to, "run %lld", (long long)data->number);
    }
    add_fact(to, summary ? summary->precision : "");
    if (summary && summary->resumed > 0) {
        add_fact(to, "resumed");
        if (summary->first_trainer_step > 1)
            text_add(to, " at step %lld", (long long)summary->first_trainer_step);
    }
    if (data->shown.first > data->whole.first || data->shown.last < data->whole.last) {
        begin_fact(to);
        text_add(to, "steps %lld to %lld", (long long)data->shown.first, (long long)data->shown.last);
    }
}

static void draw_heading(page *on, const run_data *data)
{
    text scope = {0};
    add_run_facts(&scope, data, false);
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
