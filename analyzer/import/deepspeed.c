/* DeepSpeed prints each overflow without its step, and now and then its counts:
 *
 *     [deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 64, reducing to 32
 *     [Rank 0] step=2499, skipped=1585, lr=[0.001], mom=[(0.9, 0.999)]
 *
 * Without ZeRO it names the step, and older versions then print a line like the first as well:
 *
 *     Grad overflow on iteration 12
 *     Reducing dynamic loss scale from 64.0 to 32.0
 */
#include "analyzer/import/fields.h"
#include "analyzer/import/formats.h"

#include <math.h>
#include <string.h>

/* Scales below 1 are printed as 0. */
static void complete_skip(event *skip, const text_line *line, const char *after_marker)
{
    static const char lead[] = " Attempted loss scale", held[] = ", but hysteresis";
    field attempted = strncmp(after_marker, lead, strlen(lead)) == 0 ? field_at(line, after_marker + strlen(lead))
                                                                     : (field){.value = NAN, .end = ""};
    skip->attempted = attempted.value > 0 && isfinite(attempted.value) ? attempted.value : NAN;
    if (strncmp(attempted.end, held, strlen(held)) == 0)
        skip->scale = skip->attempted;
    skip->scale = skip->scale > 0 ? skip->scale : NAN;
}

/* The last skip, if its step was named and nothing else has happened since. */
static event *numbered_skip(const training_log *log)
{
    for (size_t i = log->events.count; i > 0 && i + 3 > log->events.count; i--) {
        event *each = &log->events.items[i - 1];
        if (each->kind != EVENT_PROGRESS)
            return each->kind == EVENT_SKIP && each->count >= 0 ? each : NULL;
    }
    return NULL;
}

static bool read_numbered_skip(training_log *into, const text_line *line)
{
    field step = field_named(line, "Grad overflow on iteration");
    const event *last = numbered_skip(into);
    if (as_count(step.value) < 0 || (last && last->count >= as_count(step.value)))
        return false;
    log_add_progress(into, line->number, step.value);
    log_add(into, EVENT_SKIP, line->number)->count = as_count(step.value);
    log_add_progress(into, line->number, step.value + 1);
    return true;
}

static void read_scale_of_numbered_skip(event *skip, const text_line *line)
{
    static const char *const leads[] = {"Reducing dynamic loss scale from", "Keeping dynamic loss scale at",
                                        "Using static loss scale of"};
    for (size_t i = 0; i < COUNT_OF(leads) && isnan(skip->attempted); i++) {
        field before = field_named(line, leads[i]);
        if (before.value > 0 && isfinite(before.value)) {
            skip->attempted = before.value;
            skip->scale = strncmp(before.end, " to ", 4) == 0 ? field_at(line, before.end + 4).value : before.value;
        }
    }
}

bool deepspeed_read_overflow(training_log *into, const text_line *line)
{
    if (strstr(line->text, "Exception: Current loss scale already at minimum")) {
        log_add(into, EVENT_GAVE_UP, line->number);
        return true;
    }
    if (strstr(line->text, "Grad overflow"))
        return read_numbered_skip(into, line);
    event *numbered = numbered_skip(into);
    if (numbered) {
        read_scale_of_numbered_skip(numbered, line);
        return false;
    }
    return strstr(line->text, "Skipping step.") &&
           (strstr(line->text, "OVERFLOW!") || strstr(line->text, "Attempted loss scale")) &&
           read_skips(into, line, "Skipping step.", ", reducing to", complete_skip);
}

/* The engine prints step 0 as it starts, before it loads any checkpoint. */
static bool read_progress(training_log *into, const text_line *line)
{
    field step = field_named(line, "step="), skips = field_named(line, "skipped=");
    if (as_count(step.value) < 0 || as_count(skips.value) < 0)
        return false;
    if (step.value == 0) {
        log_add(into, EVENT_START, line->number);
        return true;
    }
    event *progress = log_add_progress(into, line->number, step.value);
    progress->skips = as_count(skips.value);
    progress->skips_add_up = true;
    progress->learning_rate = field_named(line, "lr=").value;
    return true;
}

static bool read_line(training_log *into, const text_line *line)
{
    return deepspeed_read_overflow(into, line) || (strstr(line->text, ", skipped=") && read_progress(into, line));
}

const log_format deepspeed_format = {.name = "DeepSpeed", .is_a_library = true, .read_line = read_line};
