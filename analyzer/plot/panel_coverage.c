/* What the trace saw of the run, and what it did not. */
#include "analyzer/plot/panels.h"

#include <string.h>

enum { MOST_SHOWN = 10, MOST_LINES = 3 };

static const char title[] = "Coverage";

void draw_coverage(page *on, const run_data *data)
{
    size_t count = data->coverage.rows.count;
    if (count == 0) {
        panel_without_data(on, title, "Unknown: coverage.csv is missing or empty.");
        return;
    }
    panel_begin(on, title, count > MOST_SHOWN ? "The first lines; `gsanalyze report` has them all." : "");
    const char *topic = "";
    on->y -= LINE_HEIGHT / 3;
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++) {
        const coverage_row *row = data->coverage.rows.items[i];
        if (strcmp(row->topic, topic) != 0)
            page_label(on, MARGIN, on->y + LINE_HEIGHT / 2, NAME_WIDTH, muted_type, topic = row->topic);
        page_paragraph(on, PLOT_LEFT, MOST_LINES, plain_type, row->text);
    }
    panel_end(on);
}
