/* A TensorBoard event file has a series of scalars for each tag. The tag with the most telling name is read for each
 * role. The scale's series, or else the loss's, gives the rows, and the others add to those at the same steps. */
#include "analyzer/import/formats.h"
#include "analyzer/import/scalars.h"
#include "analyzer/import/trainer_entries.h"
#include "analyzer/util/tfrecord.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LISTED_TAGS = 8 };

typedef struct {
    int64_t record, step;
    int64_t training; /* how often the series' step has gone back */
    double value;
} tagged_point;

typedef struct {
    const known_name *name;
    char tag[LONGEST_TAG + 1];
    LIST(tagged_point) points;
} tag_series;

typedef struct {
    const char *scale_tag; /* the user's choice, or NULL */
    tag_series of[NUMBER_ROLES];
    bool has_rival_scale;
    char tags[LISTED_TAGS][LONGEST_TAG + 1]; /* the first few, for a refusal to show */
    int tag_count;
} event_file;

static void list_tag(event_file *in, const char *tag)
{
    if (in->tag_count == LISTED_TAGS)
        return;
    for (int i = 0; i < in->tag_count; i++)
        if (strcmp(in->tags[i], tag) == 0)
            return;
    snprintf(in->tags[in->tag_count++], sizeof *in->tags, "%s", tag);
}

/* NULL for a tag that is not read. */
static tag_series *series_for(event_file *in, const char *tag)
{
    static const known_name chosen = {"", ROLE_SCALE, 0};
    for (role each = 0; each < NUMBER_ROLES; each++)
        if (strcmp(in->of[each].tag, tag) == 0)
            return &in->of[each];
    bool is_chosen = same_string(in->scale_tag, tag);
    const known_name *name = is_chosen ? &chosen : name_meaning(tag, NAME_IN_TEXT);
    if (!name || name->role >= NUMBER_ROLES || (name->role == ROLE_SCALE && in->scale_tag && !is_chosen))
        return NULL;
    tag_series *series = &in->of[name->role];
    if (name->role == ROLE_SCALE && (name == series->name || name_is_better(name, series->name)))
        in->has_rival_scale = name == series->name;
    if (!name_is_better(name, series->name))
        return NULL;
    series->name = name;
    series->points.count = 0;
    snprintf(series->tag, sizeof series->tag, "%s", tag);
    return series;
}

static void add_event(training_log *log, event_file *to, const scalar_event *read, int64_t record)
{
    for (size_t i = 0; i < read->scalars.count && as_count((double)read->step + 1) > 0; i++) {
        const scalar *each = &read->scalars.items[i];
        list_tag(to, each->tag);
        tag_series *series = series_for(to, each->tag);
        if (!series || (log->too_long |= series->points.count == MOST_LOG_ROWS))
            continue;
        tagged_point last = series->points.count ? series->points.items[series->points.count - 1] : (tagged_point){0};
        series->points.count -= series->points.count > 0 && last.step == read->step;
        *LIST_PUSH(series->points) =
            (tagged_point){record, read->step, last.training + (read->step < last.step), each->value};
    }
}

static bool read_records(training_log *log, event_file *into, line_reader *file)
{
    tfrecord_reader records = {.file = lines_file(file)};
    scalar_event read = {0};
    for (int64_t record = 1; !log->too_long && tfrecord_next(&records); record++) {
        if (decode_scalars(records.data.items, records.data.count, &read))
            add_event(log, into, &read, record);
        else
            records.was_damaged = true;
    }
    if (records.was_damaged)
        log_note(log, "Part of the event file is cut off or damaged; its whole records were read.");
    free(records.data.items);
    free(read.scalars.items);
    return !ferror(records.file) || complain("cannot read %s: %s", lines_name(file), strerror(errno));
}

static bool comes_before(const tagged_point *a, const tagged_point *b)
{
    return a->training != b->training ? a->training < b->training : a->step < b->step;
}

static void make_rows(const event_file *from, const tag_series *lead, sample_list *rows)
{
    size_t next[NUMBER_ROLES] = {0};
    rows->count = 0;
    for (size_t i = 0; i < lead->points.count; i++) {
        const tagged_point *now = &lead->points.items[i];
        sample row = sample_at(now->record, now->step);
        for (role each = ROLE_SCALE; each < NUMBER_ROLES; each++) {
            const tagged_point *points = from->of[each].points.items;
            size_t count = from->of[each].points.count;
            while (next[each] < count && comes_before(&points[next[each]], now))
                next[each]++;
            if (next[each] < count && !comes_before(now, &points[next[each]]) &&
                (each != ROLE_SKIPS || as_count(points[next[each]].value) >= 0))
                sample_set(&row, each, points[next[each]].value);
        }
        *LIST_PUSH(*rows) = row;
    }
}

static void add_series(training_log *to, const event_file *from)
{
    const tag_series *scale = &from->of[ROLE_SCALE], *loss = &from->of[ROLE_LOSS];
    const tag_series *lead = scale;
    sample_list rows = {0};
    make_rows(from, lead, &rows);
    samples_settle_scale(to, &rows, scale->name, scale->tag);
    bool has_scale = samples_have(&rows, ROLE_SCALE);
    if (!has_scale) {
        event_file unscaled = *from;
        unscaled.of[ROLE_SCALE].points.count = 0;
        make_rows(&unscaled, lead = loss->name ? loss : &from->of[ROLE_NORM], &rows);
    }
    if (has_scale && from->has_rival_scale)
        log_note(to, "Several tags may be the loss scale. '%s' was read; choose another with --scale-column TAG.",
                 scale->tag);
    if (!has_scale && strcmp(loss->tag, "train/loss") == 0 && strcmp(from->of[ROLE_EPOCH].tag, "train/epoch") == 0)
        add_trainer_entries(to, &rows, true);
    else if (strstr(lead->tag, "/Samples/")) /* DeepSpeed's monitor counts samples */
        samples_add_uncounted(to, &rows);
    else
        samples_add_events(to, &rows);
    free(rows.items);
}

static bool has_enough(const event_file *found, const char *name)
{
    if (found->of[ROLE_SCALE].name || (!found->scale_tag && (found->of[ROLE_LOSS].name || found->of[ROLE_NORM].name)))
        return true;
    if (found->tag_count == 0)
        return complain("%s is an event file with no scalars; give the run's other event files, or their folder", name);
    text tags = {0};
    for (int i = 0; i < found->tag_count; i++) {
        text_add(&tags, "%s", i ? ", " : "");
        text_add_safely(&tags, found->tags[i]);
    }
    if (found->scale_tag)
        complain("%s has no tag '%s'; its first are %s", name, found->scale_tag, text_of(&tags));
    else
        complain("%s has no tag for a loss scale, a loss or a gradient norm; if one is the scale, give --scale-column "
                 "TAG. Its first are %s",
                 name, text_of(&tags));
    text_free(&tags);
    return false;
}

static log_result read_file(training_log *into, line_reader *file, const log_options *options)
{
    if (!tfrecord_begins(lines_file(file)))
        return LOG_IS_OTHER;
    event_file found = {.scale_tag = options->scale_column};
    bool was_read = read_records(into, &found, file) && has_enough(&found, lines_name(file));
    if (was_read)
        add_series(into, &found);
    for (role each = 0; each < NUMBER_ROLES; each++)
        free(found.of[each].points.items);
    return was_read ? LOG_READ : LOG_FAILED;
}

const log_format tensorboard_format = {.name = "TensorBoard", .is_table = true, .read_file = read_file};
