/* fairseq prints a line for each overflow, and progress with `|`, with `=` or as JSON:
 *
 *     | WARNING: overflow detected, setting loss scale to: 0.5
 *     AMP: overflow detected, setting scale to to 0.5
 *     | epoch 004 | loss 7.647 | num_updates 2544 | gnorm 1.333 | loss_scale 0.500
 *     epoch 001:    200 / 1374 loss=14.351, num_updates=190, gnorm=3.901, loss_scale=0.062
 *     {"epoch": 1, "train_loss": "9.276", "train_num_updates": "200", "train_loss_scale": "4"}
 */
#include "analyzer/import/fields.h"
#include "analyzer/import/formats.h"

#include <string.h>

/* The JSON line at the end of an epoch puts "train_" before each name. */
static field statistic(const text_line *line, const char *name)
{
    char tagged[32];
    snprintf(tagged, sizeof tagged, "train_%s", name);
    field plain = field_named(line, name);
    return plain.found ? plain : field_named(line, tagged);
}

/* Validation lines count updates too, and have neither a norm nor a scale. */
static bool read_progress(training_log *into, const text_line *line)
{
    field scale = statistic(line, "loss_scale"), norm = statistic(line, "gnorm"), loss = statistic(line, "loss");
    event *progress =
        scale.found || norm.found ? log_add_progress(into, line->number, statistic(line, "num_updates").value) : NULL;
    if (!progress)
        return false;
    progress->scale = scale.value;
    progress->rounding = scale.rounding;
    progress->skips = 0;
    progress->learning_rate = statistic(line, "lr").value;
    set_loss(progress, loss.value, loss.found);
    set_norm(progress, norm.value, norm.found);
    return true;
}

static void read_start(training_log *into, const text_line *line)
{
    const char *count = strstr(line->text, "oaded checkpoint ") ? strstr(line->text, " @ ") : NULL;
    if (count || strstr(line->text, "o existing checkpoint found"))
        log_add(into, EVENT_START, line->number)->count = count ? as_count(field_at(line, count + 2).value) : 0;
}

/* A traceback also quotes each message's source. */
static bool read_abort(training_log *into, const text_line *line)
{
    const char *minimum = strstr(line->text, "Minimum loss scale reached (");
    bool by_trainer = strstr(line->text, "FloatingPointError: gradients are Nan/Inf");
    if (!by_trainer && !(minimum && field_at(line, strchr(minimum, '(') + 1).found))
        return false;
    log_add(into, EVENT_GAVE_UP, line->number)->by_trainer = by_trainer;
    return true;
}

static bool read_line(training_log *into, const text_line *line)
{
    bool has_progress = strstr(line->text, "num_updates") && read_progress(into, line);
    if (strstr(line->text, " checkpoint "))
        read_start(into, line);
    const char *lead = strstr(line->text, "AMP: ") ? "setting scale to to" : "setting loss scale to";
    return read_skips(into, line, "overflow detected, ", lead, NULL) || read_abort(into, line) || has_progress;
}

const log_format fairseq_format = {.name = "fairseq", .counts_applied_only = true, .read_line = read_line};
