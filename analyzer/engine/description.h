/* A finding in words, which each output format lays out in its own way. It holds users' text as it is. */
#ifndef ANALYZER_DESCRIPTION_H
#define ANALYZER_DESCRIPTION_H

#include "analyzer/engine/finding.h"
#include "analyzer/util/series.h"

typedef enum {
    ROW_PROSE,   /* may be wrapped */
    ROW_LITERAL, /* one line, as it is; further lines of a table or of code are rows with an empty label */
} row_kind;

typedef struct {
    const char *label;
    row_kind kind;
    text body;
} description_row;

typedef struct description {
    const struct analysis *analysis;
    text headline; /* how often or since when: "on all 58 applied updates" */
    LIST(description_row) rows;
    text fix;
    LIST(text) code; /* lines that go with the fix */
} description;

void describe(const struct analysis *of, const finding *found, description *out);
void description_free(description *unused);

/* One paragraph with the summary, the headline, the prose and any line that a colon leads to; and the fix with its
 * code. */
void description_message(const finding *found, const description *described, text *out);
void description_fix(const description *described, text *out);

/* The finding that a report gives as `caused_by`: a mistake in the loop if one is at the root, else the nearest. */
const finding *reported_cause(const finding *symptom);

/* For rules. A row's text may be added to until the next row is begun. */
text *say(description *out, const char *label, const char *format, ...) PRINTF_LIKE(3);
text *say_literally(description *out, const char *label, const char *format, ...) PRINTF_LIKE(3);

/* A line of code for the fix, or each of a list that ends in NULL. */
text *give_code(description *out, const char *format, ...) PRINTF_LIKE(2);
void give_lines(description *out, const char *const *lines);
void drop_fix(description *out);

/* What has been gathered about the process in which the finding was first seen. */
const struct observer *observer_of(const description *out, const finding *found);

/* A line of a small table of numbers. NaN is left out. */
void say_figure(description *out, const char *name, double value, const char *remark);

/* The table of an activation's peak over the run, ending in inf at `overflow_step` unless that is negative. */
void say_growth(description *out, const finding *found, const point *story, int count, int64_t overflow_step);

/* "on all 58 applied updates", "on 3 of 60 updates, first at step 7", "at step 7". */
void say_how_often(description *out, const finding *found);

/* "from the first update on", "since step 7". */
void say_since(description *out, const finding *found, bool from_the_start);

/* The trainer's number for a step that was estimated, and may lie far beyond the run. */
word spell_forecast_step(const finding *found, double step);

/* "line 53", or with the file if that is not the finding's own. A culprit without a line is named by what it does. */
word spell_line(const finding *found, int site_id);

/* "blocks.0.mlp.down (Linear, fp16)". */
void add_layer(text *to, const layer *named, const tensor *value);
void add_layer_name(text *to, const layer *named);

/* "addmm in blocks.0.mlp.down (Linear, fp16), train.py:14". */
void add_birthplace(text *to, const origin *born);

/* Whether the finding is in a C trainer, whose calls have other names. */
bool is_in_c(const finding *found);

#endif
