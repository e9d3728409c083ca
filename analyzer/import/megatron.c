/* Megatron-LM and its forks print one line for each log interval, with the scale after its last update:
 *
 *     iteration 20/ 1000 | lm loss: 1.2E+01 | loss scale: 32768.0 | number of skipped iterations: 8 |
 *
 * On DeepSpeed the count of skips may stay 0 and the scale be -1, while DeepSpeed prints each overflow itself. */
#include "analyzer/import/fields.h"
#include "analyzer/import/formats.h"

#include <math.h>
#include <string.h>

static field first_loss(const text_line *line)
{
    field loss = field_named(line, "lm loss:");
    loss = loss.found ? loss : field_named(line, "lm_loss:");
    return loss.found ? loss : field_named(line, "loss:");
}

static bool had_loss_before(const training_log *log, const event *progress)
{
    for (const event *each = progress; each > log->events.items; each--)
        if (each[-1].kind == EVENT_PROGRESS)
            return !isnan(each[-1].loss) || each[-1].loss_not_finite;
    return false;
}

/* Newer versions print a line after a training's first update, and count its skip again in the next line. */
static int64_t skips_counted_before(const training_log *log, const event *progress)
{
    const event *first = progress > log->events.items ? progress - 1 : NULL;
    if (!first || first->kind != EVENT_PROGRESS || first->skips != 1 || progress->count <= first->count + 1)
        return 0;
    bool follows_load =
        first > log->events.items && first[-1].kind == EVENT_START && first[-1].count + 1 == first->count;
    return progress->skips > 0 && (first->count == 1 || follows_load);
}

static bool read_progress(training_log *into, const text_line *line)
{
    field iteration = field_named(line, "iteration"), scale = field_named(line, "loss scale:"),
          skips = field_named(line, "number of skipped iterations:"), norm = field_named(line, "grad norm:"),
          loss = first_loss(line);
    bool is_progress = *iteration.end == '/' && (scale.found || skips.found || (loss.found && !line->unended));
    event *progress = is_progress ? log_add_progress(into, line->number, iteration.value) : NULL;
    if (!progress)
        return false;
    progress->scale = scale.value;
    progress->rounding = scale.rounding;
    progress->skips = as_count(skips.value);
    progress->skips -= skips_counted_before(into, progress);
    progress->learning_rate = field_named(line, "learning rate:").value;
    set_loss(progress, loss.value, loss.found);
    set_norm(progress, norm.value, norm.found);
    /* A mean that is NaN is not printed, and on DeepSpeed not counted either. Above a scale of 1, skips that went
     * uncounted may have left no loss to print. */
    bool has_lost_it = skips.value == 0 && scale.value == 1 && had_loss_before(into, progress);
    progress->loss_not_finite |=
        !loss.found && (has_lost_it || field_named(line, "number of nan iterations:").value > 0);
    return scale.found || skips.found || strstr(line->text, "consumed samples:");
}

static bool read_line(training_log *into, const text_line *line)
{
    if (strstr(line->text, "--- arguments ---"))
        log_add(into, EVENT_START, line->number);
    if (strstr(line->text, "successfully loaded checkpoint from"))
        log_add(into, EVENT_START, line->number)->count = as_count(field_named(line, "at iteration").value);
    if ((strstr(line->text, "found NaN in local ") || strstr(line->text, "found Inf in local ")) &&
        strstr(line->text, "Error: "))
        log_add(into, EVENT_GAVE_UP, line->number)->by_trainer = true;
    bool has_progress = strstr(line->text, "iteration") && strchr(line->text, '|') && read_progress(into, line);
    deepspeed_read_overflow(into, line);
    return has_progress;
}

const log_format megatron_format = {.name = "Megatron", .read_line = read_line};
