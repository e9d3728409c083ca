#include "analyzer/import/fields.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void make_plain(text_line *line)
{
    char *out = strpbrk(line->text, "\033\xc2");
    if (!out)
        return;
    for (const char *at = out; *at;) {
        if (at[0] == '\033' && at[1] == '[') {
            at += 2 + strspn(at + 2, "0123456789;?");
            at += *at != '\0';
        } else if (at[0] == '\xc2' && at[1] == '\xa0') {
            *out++ = ' ';
            at += 2;
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
    line->length = (size_t)(out - line->text);
}

static field number_at(const char *at)
{
    at += strspn(at, " \t\"':=[");
    char *end;
    double value = strtod(at, &end);
    if (end == at || (isalpha((unsigned char)end[-1]) && isalpha((unsigned char)*end)))
        return (field){.value = NAN, .end = at};
    const char *point = memchr(at, '.', (size_t)(end - at));
    size_t decimals = point ? strspn(point + 1, "0123456789") : 0;
    bool is_fixed = point && point + 1 + decimals == end;
    return (field){true, value, is_fixed || value == 0 ? pow(10, -(double)decimals) / 2 : 0, end};
}

field field_at(const text_line *line, const char *at)
{
    field number = number_at(at);
    return line->unended && !*number.end && isfinite(number.value) ? (field){.value = NAN, .end = at} : number;
}

field field_named(const text_line *line, const char *name)
{
    for (const char *at = line->text; (at = strstr(at, name)); at++) {
        bool begins_word = at == line->text || !(isalnum((unsigned char)at[-1]) || at[-1] == '_');
        field number = begins_word ? field_at(line, at + strlen(name)) : (field){0};
        if (number.found)
            return number;
    }
    return (field){.value = NAN, .end = line->text};
}

/* Where the file stops, "to 1" may be all that is left of "to 1024.0". */
static bool may_be_cut_short(const training_log *log, const event *skip)
{
    double before = skip->attempted;
    for (const event *earlier = skip; isnan(before) && earlier > log->events.items; earlier--)
        before = earlier[-1].scale > 0 ? earlier[-1].scale : NAN;
    return !is_power_of_two(skip->scale) || skip->scale < before / 3;
}

bool read_skips(training_log *into, const text_line *line, const char *marker, const char *lead,
                void (*complete)(event *skip, const text_line *line, const char *after_marker))
{
    enum { LONGEST_MESSAGE = 160 }; /* from the marker to the scale */
    bool found = false;
    for (const char *at = line->text; (at = strstr(at, marker));) {
        at += strlen(marker);
        const char *scale = memmem(at, strnlen(at, LONGEST_MESSAGE), lead, strlen(lead));
        if (!scale && !complete)
            continue;
        event *skip = log_add(into, EVENT_SKIP, line->number);
        field after = number_at(scale ? scale + strlen(lead) : "");
        skip->scale = after.value >= 0 && isfinite(after.value) ? after.value : NAN;
        if (complete)
            complete(skip, line, at);
        if (scale && line->unended && !*after.end && may_be_cut_short(into, skip))
            skip->scale = NAN;
        found = true;
    }
    return found;
}
