/* Progress lines of named numbers, as a whole log or among a library's overflow lines. */
#include "analyzer/import/formats.h"
#include "analyzer/import/progress_lines.h"
#include "analyzer/import/trainer_entries.h"

#include <math.h>
#include <stdlib.h>

/* Any text may mention a loss. It is a log if it does so twice, or once with a learning rate or a norm. */
static bool is_a_log(const progress_lines *found)
{
    const sample_list *rows = &found->rows;
    return rows->count > 1 || samples_have(rows, ROLE_NORM) || samples_have(rows, ROLE_RATE);
}

/* A scale is printed after its update. */
static void add_counted(training_log *to, const progress_lines *found)
{
    for (size_t i = 0; i < found->rows.count; i++) {
        const sample *row = &found->rows.items[i];
        event *progress = log_add_progress(to, row->line, (double)row->step);
        progress->scale = row->values[ROLE_SCALE];
        progress->rounding = progress->scale == 0 ? found->scale_rounding : 0;
        sample_copy_to(row, progress);
    }
    if (found->counts_batches)
        log_note(to, "Steps are the log's batches, counted on over its epochs. Under gradient accumulation there were "
                     "fewer updates.");
}

static log_result read_file(training_log *into, line_reader *file, const log_options *options)
{
    (void)options;
    progress_lines found;
    log_result result = !read_progress_lines(file, &found) ? LOG_FAILED : is_a_log(&found) ? LOG_READ : LOG_IS_OTHER;
    if (found.scale_name)
        samples_settle_scale(into, &found.rows, found.scale_name, found.scale_name->name);
    if (found.is_of_trainer) {
        into->format = &trainer_state_format;
        add_trainer_entries(into, &found.rows, found.has_steps);
    } else if (found.has_steps) {
        add_counted(into, &found);
    } else {
        samples_add_uncounted(into, &found.rows);
    }
    if (found.rows.count > 0 && found.abort.line > found.rows.items[found.rows.count - 1].line)
        log_add(into, EVENT_GAVE_UP, found.abort.line)->by_trainer = found.abort.by_trainer;
    free(found.rows.items);
    return result;
}

const log_format progress_format = {.name = "progress lines", .read_file = read_file};

/* Each of the library's counts takes the numbers that the script printed last before it. */
static void lend_numbers(training_log *to, const sample_list *rows)
{
    size_t next = 0;
    for (event *each = to->events.items; each < to->events.items + to->events.count; each++) {
        const sample *last = NULL;
        for (; each->kind == EVENT_PROGRESS && next < rows->count && rows->items[next].line <= each->line; next++)
            last = &rows->items[next];
        if (last) {
            set_loss(each, last->values[ROLE_LOSS], sample_has(last, ROLE_LOSS));
            set_norm(each, last->values[ROLE_NORM], sample_has(last, ROLE_NORM));
        }
    }
}

/* A script may print a line for each microbatch. The fewest lines between two overflows are then those of one update.
 */
static int64_t lines_per_update(const training_log *log, const sample_list *rows)
{
    enum { MOST_MICROBATCHES = 32 }; /* overflows that all lie further apart are taken not to be in a row */
    int64_t fewest = INT64_MAX;
    size_t next = 0;
    for (size_t i = 0; i < log->events.count; i++) {
        int64_t lines = 0;
        for (; next < rows->count && rows->items[next].line < log->events.items[i].line; next++)
            lines++;
        fewest = i > 0 && log->events.items[i].kind == EVENT_SKIP && lines < fewest ? lines : fewest;
    }
    return fewest > 0 && fewest <= MOST_MICROBATCHES ? fewest : 1;
}

/* Only Trainer's steps are known to be updates. Other lines show an applied one if a whole update's lines pass with no
 * overflow, and the loss is finite. */
static void interleave(training_log *to, const progress_lines *found)
{
    int64_t per_update = found->is_of_trainer ? 1 : lines_per_update(to, &found->rows);
    event *printed = to->events.items;
    size_t count = to->events.count, next = 0;
    to->events.items = NULL;
    to->events.count = to->events.capacity = 0;
    bool has_steps = found->is_of_trainer && found->has_steps;
    int64_t clean_lines = 0;
    for (size_t i = 0; i < found->rows.count; i++) {
        const sample *row = &found->rows.items[i];
        clean_lines += i > 0;
        for (; next < count && printed[next].line <= row->line; next++) {
            *log_add(to, printed[next].kind, 0) = printed[next];
            clean_lines = 0;
        }
        if (has_steps)
            sample_copy_to(row, log_add_progress(to, row->line, (double)row->step));
        else if (clean_lines > 0 && clean_lines % per_update == 0 && isfinite(row->values[ROLE_LOSS]))
            sample_copy_to(row, log_add_uncounted(to, row->line));
    }
    for (; next < count; next++)
        *log_add(to, printed[next].kind, 0) = printed[next];
    free(printed);
}

bool add_scripts_progress(training_log *to, line_reader *file)
{
    if (to->has_engines)
        return true;
    bool has_counts = false;
    for (size_t i = 0; i < to->events.count; i++)
        has_counts |= to->events.items[i].kind == EVENT_PROGRESS;
    progress_lines found;
    bool was_read = read_progress_lines(file, &found);
    if (has_counts)
        lend_numbers(to, &found.rows);
    else
        interleave(to, &found);
    free(found.rows.items);
    return was_read;
}
