#include "analyzer/import/log.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Far beyond any real run, and small enough to be added up MOST_LOG_ROWS times. */
static const double LARGEST_COUNT = 1e11;

event *log_add(training_log *to, event_kind kind, int64_t line)
{
    if (to->events.count == MOST_LOG_ROWS) {
        to->too_long = true;
        to->events.count--;
    }
    event *added = LIST_PUSH(to->events);
    *added = (event){.kind = kind, .rank = -1, .line = line, .count = -1, .scale = NAN, .attempted = NAN};
    return added;
}

event *log_add_progress(training_log *to, int64_t line, double count)
{
    if (as_count(count) < 0)
        return NULL;
    event *added = log_add(to, EVENT_PROGRESS, line);
    *added = (event){.kind = EVENT_PROGRESS,
                     .rank = -1,
                     .line = line,
                     .count = as_count(count),
                     .scale = NAN,
                     .loss = NAN,
                     .norm = NAN,
                     .learning_rate = NAN,
                     .skips = -1};
    return added;
}

event *log_add_uncounted(training_log *to, int64_t line)
{
    event *added = log_add_progress(to, line, (double)++to->uncounted);
    added->is_uncounted = true;
    return added;
}

void log_note(training_log *to, const char *format, ...)
{
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < to->notes.count; i++)
        if (strcmp(text_of(&to->notes.items[i]), sentence) == 0)
            return;
    text_add(LIST_PUSH(to->notes), "%s", sentence);
}

void log_free(training_log *unused)
{
    for (size_t i = 0; i < unused->notes.count; i++)
        text_free(&unused->notes.items[i]);
    free(unused->notes.items);
    free(unused->events.items);
    *unused = (training_log){0};
}

int64_t as_count(double number)
{
    return number >= 0 && number <= LARGEST_COUNT && number == floor(number) ? (int64_t)number : -1;
}

void set_loss(event *progress, double loss, bool written)
{
    progress->loss = written ? loss : NAN;
    progress->loss_not_finite = written && !isfinite(loss);
}

void set_norm(event *progress, double norm, bool written)
{
    progress->norm = written ? norm : NAN;
    progress->norm_not_finite = written && !isfinite(norm);
}

bool is_power_of_two(double value)
{
    const double printed_digits = 1e-5; /* as by %g */
    return value > 0 && fabs(value / exp2(round(log2(value))) - 1) < printed_digits;
}
