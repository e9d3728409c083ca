/* The findings, cause above consequence, each with a bar over the steps that it covers. */
#include "analyzer/plot/panels.h"

#include "analyzer/engine/finding.h"
#include "analyzer/plot/names.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { MOST_SHOWN = 8, BAR_HEIGHT = 6, LEAST_BAR_WIDTH = 4, FINDING_GAP = 8, LAYER_WIDTH = 400 };

const char *severity_colour(const char *severity_name)
{
    if (strcasecmp(severity_name, severity_names[SEVERITY_ERROR]) == 0)
        return "red";
    return strcasecmp(severity_name, severity_names[SEVERITY_WARNING]) == 0 ? "brown" : "blue";
}

void add_finding_totals(text *to, const run_data *data)
{
    for (int level = SEVERITY_ERROR; level >= SEVERITY_NOTE; level--) {
        int64_t count = 0;
        for (size_t i = 0; i < data->findings.rows.count; i++)
            count +=
                strcasecmp(((const finding_row *)data->findings.rows.items[i])->severity, severity_names[level]) == 0;
        if (count > 0)
            text_add(to, "%s%s", to->count ? ", " : "", spell_count(count, severity_names[level]).s);
    }
    if (!data->findings.exists)
        text_add(to, "Unknown: there is no findings.csv");
    else if (data->findings.rows.count == 0)
        text_add(to, "No findings");
    text_add(to, ".");
}

static void add_finding_place(text *to, const run_data *data, const finding_row *found)
{
    size_t before = to->count;
    text_add(to, "%s%s", found->op, !*found->layer ? "" : *found->op ? " in " : "layer ");
    add_short_name(to, found->layer, &(name_room){.data = data, .width = LAYER_WIDTH});
    if (*found->file)
        text_add(to, "%s%s:%lld", to->count > before ? ", " : "", base_name(found->file), (long long)found->line);
    if (data->highest_rank > data->lowest_rank && *found->ranks && !strchr(found->ranks, ' '))
        text_add(to, "%srank %s", to->count > before ? ", " : "", found->ranks);
}

static void draw_bar(page *on, const run_data *data, const finding_row *found)
{
    page_box(on, PLOT_LEFT, on->y, PLOT_RIGHT - PLOT_LEFT, BAR_HEIGHT, "card", NULL);
    int64_t first = run_drawn_step(data, found->first_step, found->first_trainer_step);
    int64_t last = run_drawn_step(data, found->last_step, found->last_trainer_step);
    last = last > first ? last : first; /* a second training in the run counts from its own start */
    if (first >= 0 && first <= on->steps.last && last >= on->steps.first) {
        int left = (int)lround(page_x(on, first)), width = (int)lround(page_x(on, last + 1)) - left;
        page_box(on, left, on->y, width > LEAST_BAR_WIDTH ? width : LEAST_BAR_WIDTH, BAR_HEIGHT,
                 severity_colour(found->severity), NULL);
    }
    on->y += BAR_HEIGHT + 4;
}

static void draw_name(page *on, const finding_row *found)
{
    int y = on->y + LINE_HEIGHT / 2, width = NAME_WIDTH;
    page_label(on, MARGIN, y, width,
               (type_style){.size = BODY_TYPE + 1, .colour = severity_colour(found->severity), .bold = true},
               found->id);
    text kind = {0};
    text_add(&kind, "%s%s%s", found->severity, *found->caused_by ? ", from " : "", found->caused_by);
    page_label(on, MARGIN, y + LINE_HEIGHT - 1, width, small_type, text_of(&kind));
    text_free(&kind);
}

static void draw_finding(page *on, const run_data *data, const finding_row *found)
{
    draw_name(on, found);
    text line = {0};
    add_finding_place(&line, data, found);
    text_add(&line, "%s%s", line.count ? ": " : "", *found->headline ? found->headline : found->message);
    page_label(on, PLOT_LEFT, on->y + LINE_HEIGHT / 2, PAGE_RIGHT - PLOT_LEFT, plain_type, text_of(&line));
    on->y += LINE_HEIGHT + 3;
    draw_bar(on, data, found);
    line.count = 0;
    if (on->with_words && *found->fix && !*found->caused_by)
        text_add(&line, "Do: %.*s", (int)strcspn(found->fix, "\n"), found->fix);
    page_paragraph(on, PLOT_LEFT, 2, muted_type, text_of(&line));
    on->y += FINDING_GAP;
    text_free(&line);
}

void draw_findings(page *on, const run_data *data)
{
    size_t count = data->findings.rows.count;
    if (count == 0 && !on->with_words)
        return;
    text remark = {0};
    add_finding_totals(&remark, data);
    if (count > MOST_SHOWN)
        text_add(&remark, " The first %d are shown.", MOST_SHOWN);
    const char *routine = on->with_words ? routine_overflows(data) : "";
    bool fits_beside = width_of(muted_type, text_of(&remark)) + width_of(muted_type, routine) < PLOT_RIGHT - PLOT_LEFT;
    text_add(&remark, " %s", fits_beside ? routine : "");
    panel_begin(on, "Findings", text_of(&remark));
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++)
        draw_finding(on, data, data->findings.rows.items[i]);
    page_paragraph(on, PLOT_LEFT, 2, muted_type, fits_beside ? "" : routine);
    panel_end(on);
    text_free(&remark);
}
