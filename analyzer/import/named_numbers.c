#include "analyzer/import/named_numbers.h"

#include "analyzer/import/fields.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 96, LONGEST_COUNT = 11 /* digits */ };

static const position nowhere = {-1, -1};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_-/.", c));
}

static bool starts_with(const char *at, const char *start)
{
    return strncasecmp(at, start, strlen(start)) == 0;
}

/* The whole number at `*at`, past any spaces, which is moved behind it. -1 if there is none. */
static int64_t take_count(const char **at)
{
    const char *start = *at + strspn(*at, " ");
    size_t digits = strspn(start, "0123456789");
    if (digits == 0 || digits > LONGEST_COUNT)
        return -1;
    *at = start + digits;
    return strtoll(start, NULL, 10);
}

/* "450" or "450/1000". */
static position take_position(const char **at)
{
    position found = {take_count(at), -1};
    const char *slash = *at + strspn(*at, " ");
    if (found.done >= 0 && *slash == '/') {
        *at = slash + 1;
        found.total = take_count(at);
    }
    return found;
}

static position find_bar(const char *line)
{
    const char *percent = strstr(line, "%|"), *at = percent ? strchr(percent + 2, '|') : NULL;
    position last = nowhere;
    for (; at; at = (percent = strstr(at, "%|")) ? strchr(percent + 2, '|') : NULL) {
        at++;
        position found = take_position(&at);
        last = found.total > 0 && starts_with(at, " [") ? found : last;
    }
    return last;
}

/* The last "[450/1000]" that is not the epoch's own. A "[3]" or "[3/40]" right before it is the epoch. */
static void find_brackets(const char *line, const char *epoch_end, named_numbers *into)
{
    const char *last_end = NULL;
    int64_t last = -1;
    for (const char *open = line; (open = strchr(open, '[')); open++) {
        const char *at = open + 1;
        position found = take_position(&at);
        if (found.done < 0 || *at != ']')
            continue;
        if (found.total > 0 && !(epoch_end > open && epoch_end <= at)) {
            into->place = found;
            if (last_end && last_end + strspn(last_end, " ") == open && !sample_has(&into->numbers, ROLE_EPOCH))
                sample_set(&into->numbers, ROLE_EPOCH, (double)last);
        }
        last = found.done;
        last_end = at + 1;
    }
}

/* As in "Iter(train) [ 50/1000]" and "loss: tensor(2.5)". */
static field number_behind(const text_line *line, const char *at)
{
    at += starts_with(at, "(train)") ? strlen("(train)") : 0;
    at += strspn(at, " \t\"':=");
    at += starts_with(at, "tensor(") ? strlen("tensor(") : 0;
    at += *at == '[' ? 1 + strspn(at + 1, " ") : 0;
    return field_at(line, at);
}

static const known_name *meaning_of(const char *start, const char *end)
{
    char name[LONGEST_NAME];
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    return end - start < LONGEST_NAME ? name_meaning(name, NAME_IN_TABLE) : NULL;
}

/* "Grad Scale" is one name. "Logit Scale" and "best loss" are none, and "INFO loss" is a loss. */
static const known_name *name_ending_in(const char *before, const char *start, const char *end)
{
    static const char *const qualifiers[] = {"logit ",  "best ",   "min ",    "max ",     "per ",
                                             "total ",  "warmup ", "weight ", "param ",   "parameter ",
                                             "params ", "clip ",   "layer ",  "guidance "};
    const known_name *both = before ? meaning_of(before, end) : NULL;
    for (size_t i = 0; before && !both && i < COUNT_OF(qualifiers); i++)
        if (starts_with(before, qualifiers[i]))
            return NULL;
    return both ? both : meaning_of(start, end);
}

/* "12,000" and "12/1000". */
static position step_at(field number)
{
    const char *at = number.end;
    for (; at[0] == ',' && strspn(at + 1, "0123456789") == 3; at += strlen(",000"))
        number.value = number.value * 1000 + (double)strtol(at + 1, NULL, 10);
    at += strspn(at, " ");
    return (position){as_count(number.value), *at++ == '/' ? take_count(&at) : -1};
}

/* False if it is no such number, or the line has a better one. */
static bool take(named_numbers *into, const known_name *name, field number)
{
    if (!name_is_better(name, into->names[name->role]) || (name->role == ROLE_STEP && step_at(number).done < 0))
        return false;
    into->names[name->role] = name;
    sample_set(&into->numbers, name->role, number.value);
    if (name->role == ROLE_STEP)
        into->place = step_at(number);
    if (name->role == ROLE_SCALE)
        into->scale_rounding = name->traits & NAME_OF_LOG2 ? 0 : number.rounding;
    return true;
}

static void find_names(const text_line *line, named_numbers *into)
{
    const char *before = NULL, *epoch_end = line->text;
    bool in_validation = false;
    for (const char *start = line->text, *end; *start; start = end) {
        end = start + 1;
        if (!isalpha((unsigned char)*start))
            continue;
        while (is_in_word(*end))
            end++;
        in_validation =
            is_validation_word(start, (size_t)(end - start)) || (in_validation && !starts_with(start, "train"));
        field number = number_behind(line, end);
        const known_name *name = number.found ? name_ending_in(before, start, end) : NULL;
        bool is_place = name && (name->role == ROLE_STEP || name->role == ROLE_EPOCH);
        if (name && (is_place || !in_validation) && take(into, name, number) && name->role == ROLE_EPOCH)
            epoch_end = number.end;
        before = *end == ' ' && isalpha((unsigned char)end[1]) ? start : NULL;
    }
    if (into->place.done < 0)
        find_brackets(line->text, epoch_end, into);
}

named_numbers read_named_numbers(const text_line *line)
{
    named_numbers found = {.numbers = sample_at(line->number, -1), .place = nowhere, .bar = find_bar(line->text)};
    if (strcasestr(line->text, "loss") || strcasestr(line->text, "norm") || strcasestr(line->text, "scale"))
        find_names(line, &found);
    return found;
}
