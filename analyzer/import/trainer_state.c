/* Hugging Face's trainer_state.json has an entry in `log_history` for each logged step.
 *
 * Entries are parsed one at a time, so that a file that was cut off gives those that are whole. */
#include "analyzer/import/formats.h"
#include "analyzer/import/trainer_entries.h"

#include <cjson/cJSON.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_FILE = 1 << 30 };

static const char history_key[] = "\"log_history\"";

typedef struct {
    training_log *log;
    int64_t line;
    sample_list entries;
} history;

/* The rest of the file from its history on, if it is a JSON object that has one. `line` is where that starts. */
static log_result read_history(line_reader *file, text *into, int64_t *line_number)
{
    text_line line;
    bool is_object = false;
    int status;
    while ((status = lines_next(file, &line)) > 0 && into->count < LARGEST_FILE) {
        const char *start = line.text + strspn(line.text, " \t");
        if (!is_object && *start && !strchr("{`/#", *start)) /* a fence or a comment may come first */
            return LOG_IS_OTHER;
        is_object |= *start == '{';
        if (into->count == 0 && !(start = strstr(start, history_key)))
            continue;
        *line_number = into->count == 0 ? line.number : *line_number;
        text_add(into, "%s%s", start, line.too_long ? "" : "\n");
    }
    if (status > 0)
        complain("%s is larger than the limit of 1 GiB", lines_name(file));
    return status != 0 ? LOG_FAILED : into->count > 0 ? LOG_READ : LOG_IS_OTHER;
}

/* Copies one object as strict JSON: Python's bare NaN and Infinity become a number too large to be finite.
 * Gives where it ends, or NULL if it does not. */
static const char *copy_object(const char *at, text *strict)
{
    bool in_string = false, escaped = false;
    for (int64_t depth = 0; *at;) {
        size_t bare = in_string ? 0 : !strncmp(at, "NaN", 3) ? 3 : !strncmp(at, "Infinity", 8) ? 8 : 0;
        if (bare) {
            text_add(strict, "1e999");
            at += bare;
            continue;
        }
        char c = *LIST_PUSH(*strict) = *at++;
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        depth += in_string ? 0 : (c == '{') - (c == '}');
        if (depth == 0)
            return at;
    }
    return NULL;
}

/* Some versions write a number as a string. */
static bool number_in(const cJSON *entry, const char *name, double *value)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(entry, name);
    char *end = NULL;
    *value = cJSON_IsString(item) ? strtod(item->valuestring, &end) : cJSON_GetNumberValue(item);
    bool found = cJSON_IsNumber(item) || (end && end > item->valuestring && !*end);
    *value = found ? *value : NAN;
    return found;
}

static bool add_entry(history *to, const cJSON *entry)
{
    static const char *const keys[NUMBER_ROLES] = {
        [ROLE_STEP] = "step", [ROLE_LOSS] = "loss", [ROLE_NORM] = "grad_norm", [ROLE_RATE] = "learning_rate"};
    sample row = sample_at(to->line, -1);
    for (role each = 0; each < NUMBER_ROLES; each++) {
        double value;
        if (keys[each] && number_in(entry, keys[each], &value))
            sample_set(&row, each, value);
    }
    if (!sample_has(&row, ROLE_LOSS) && !sample_has(&row, ROLE_NORM))
        return true;
    row.step = as_count(row.values[ROLE_STEP]);
    *LIST_PUSH(to->entries) = row;
    return row.step >= 0;
}

static const char *pass_over(history *in, const char *at, const char *end)
{
    for (; at < end; at++)
        in->line += *at == '\n';
    return end;
}

static bool read_entries(history *into, const char *at, const char *name)
{
    text strict = {0};
    bool ok = true;
    at = pass_over(into, at, at + strspn(at, " \t\n:["));
    for (const char *end; ok && *at == '{' && (end = copy_object(at, &strict)); strict.count = 0) {
        cJSON *entry = cJSON_ParseWithLength(strict.items, strict.count);
        if (!entry || !add_entry(into, entry))
            ok = complain("%s:%lld: this entry of log_history %s", name, (long long)into->line,
                          entry ? "has no step" : "is not valid JSON");
        cJSON_Delete(entry);
        at = pass_over(into, at, end + strspn(end, " \t\n,"));
    }
    text_free(&strict);
    if (ok && *at && !strchr("{]", *at))
        return complain("%s:%lld: log_history is not a list of entries", name, (long long)into->line);
    if (*at != ']')
        log_note(into->log, "The file is cut off; its whole entries were read.");
    return ok;
}

static log_result read_file(training_log *into, line_reader *file, const log_options *options)
{
    (void)options;
    text whole = {0};
    history entries = {.log = into};
    log_result result = read_history(file, &whole, &entries.line);
    if (result == LOG_READ) {
        log_add(into, EVENT_START, entries.line)->count = 0;
        result =
            read_entries(&entries, text_of(&whole) + strlen(history_key), lines_name(file)) ? LOG_READ : LOG_FAILED;
    }
    if (result == LOG_READ)
        add_trainer_entries(into, &entries.entries, true);
    free(entries.entries.items);
    text_free(&whole);
    return result;
}

const log_format trainer_state_format = {.name = "Hugging Face", .read_file = read_file};
