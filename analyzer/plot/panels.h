/* The panels of a dashboard. A new one is a file here and a row in the table in dashboard.c. */
#ifndef ANALYZER_PANELS_H
#define ANALYZER_PANELS_H

#include "analyzer/plot/chart.h"
#include "analyzer/plot/hover.h"

void draw_findings(page *on, const run_data *data);
void draw_scale(page *on, const run_data *data);
void draw_loss(page *on, const run_data *data);
void draw_norms(page *on, const run_data *data);
void draw_layer_norms(page *on, const run_data *data);
void draw_headroom(page *on, const run_data *data);
void draw_origins(page *on, const run_data *data);
void draw_calls(page *on, const run_data *data);
void draw_coverage(page *on, const run_data *data);

void draw_dashboard(page *on, const run_data *data);

/* Words that the picture and the HTML page share. Each may hold users' text as it is. */
const char *run_heading(const run_data *data);
const char *routine_overflows(const run_data *data);
void add_run_facts(text *to, const run_data *data, bool with_date_and_host);
void add_finding_totals(text *to, const run_data *data);

const char *severity_colour(const char *severity);

#endif
