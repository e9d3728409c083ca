/* A Jupyter notebook holds a log in the outputs of its cells. In a notebook, Hugging Face's Trainer shows a table
 * in place of its lines. */
#include "analyzer/import/formats.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_FILE = 1 << 30,
    MOST_METADATA_LINES = 200 /* that some editors write before the cells */
};

static log_result read_whole(line_reader *file, text *into)
{
    text_line line;
    bool is_notebook = false;
    int status;
    while ((status = lines_next(file, &line)) > 0 && into->count < LARGEST_FILE) {
        const char *start = line.text + strspn(line.text, " \t");
        if ((into->count == 0 && *start && *start != '{') || (!is_notebook && line.number > MOST_METADATA_LINES))
            return LOG_IS_OTHER;
        is_notebook = is_notebook || strstr(start, "\"nbformat\":") || strstr(start, "\"cell_type\":");
        text_add(into, "%s", into->count == 0 ? start : line.text);
    }
    if (status > 0 && is_notebook)
        complain("%s is larger than the limit of 1 GiB", lines_name(file));
    return status < 0 ? LOG_FAILED : !is_notebook ? LOG_IS_OTHER : status > 0 ? LOG_FAILED : LOG_READ;
}

static const cJSON *member(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

/* A notebook's text is a string, or a list of them. */
static void add_strings(text *to, const cJSON *strings, const char *after_each)
{
    if (cJSON_IsString(strings))
        text_add(to, "%s%s", strings->valuestring, after_each);
    for (const cJSON *each = cJSON_IsArray(strings) ? strings->child : NULL; each; each = each->next)
        if (cJSON_IsString(each))
            text_add(to, "%s%s", each->valuestring, after_each);
}

/* Writes each row of Trainer's table as a line. Its first two columns are the step or the epoch, and the loss. */
static void add_trainers_table(text *to, const cJSON *strings)
{
    text html = {0};
    add_strings(&html, strings, "");
    const char *at = strstr(text_of(&html), "<th>Training Loss</th>");
    const char *unit = strstr(text_of(&html), "<th>Step</th>") ? "step" : "epoch";
    while (at && (at = strstr(at + 1, "<tr>"))) {
        char count[32], loss[32], row[128];
        snprintf(row, sizeof row, "%.*s", (int)sizeof row - 1, at);
        if (sscanf(row, "<tr> <td>%31[^<]</td> <td>%31[^<]", count, loss) == 2)
            text_add(to, "\n%s %s loss %s\n", unit, count, loss);
    }
    text_free(&html);
}

static void add_outputs(text *to, const cJSON *cell)
{
    const cJSON *outputs = member(cell, "outputs");
    for (const cJSON *each = outputs ? outputs->child : NULL; each; each = each->next) {
        add_strings(to, member(each, "text"), "");
        add_strings(to, member(each, "traceback"), "\n");
        add_trainers_table(to, member(member(each, "data"), "text/html"));
    }
    text_add(to, "\n");
}

static log_result read_outputs(training_log *into, text *outputs, const char *name, const log_options *options)
{
    text label = {0};
    text_add(&label, "the output in %s", name);
    FILE *memory = fmemopen(outputs->items, outputs->count, "rb");
    line_reader *lines = memory ? lines_of_file(memory, text_of(&label)) : NULL;
    if (!lines)
        complain("cannot read %s: %s", name, strerror(errno));
    log_result result = lines ? log_read_wrapped(into, lines, options) : LOG_FAILED;
    if (result == LOG_IS_OTHER)
        complain("%s is a notebook whose outputs have no progress or overflow line; save it after the training cell "
                 "has run, or give the run's trainer_state.json or TensorBoard event file",
                 name);
    log_note(into, "The outputs of the notebook's cells were read as one log, and line numbers count those alone.");
    lines_close(lines);
    text_free(&label);
    return result == LOG_READ ? LOG_READ : LOG_FAILED;
}

static log_result read_file(training_log *into, line_reader *file, const log_options *options)
{
    text whole = {0}, outputs = {0};
    log_result result = read_whole(file, &whole);
    cJSON *notebook = result == LOG_READ ? cJSON_Parse(text_of(&whole)) : NULL;
    const cJSON *cells = member(notebook, "cells");
    text_free(&whole);
    if (result == LOG_READ && !notebook) {
        complain("%s is a notebook that is cut off or not valid JSON; save it again, or copy the training cell's "
                 "output into a text file",
                 lines_name(file));
        result = LOG_FAILED;
    } else if (result == LOG_READ && !cJSON_IsArray(cells)) {
        result = LOG_IS_OTHER;
    } else if (result == LOG_READ) {
        for (const cJSON *cell = cells->child; cell; cell = cell->next)
            add_outputs(&outputs, cell);
        text_add(&outputs, "\n");
        result = read_outputs(into, &outputs, lines_name(file), options);
    }
    cJSON_Delete(notebook);
    text_free(&outputs);
    return result;
}

const log_format notebook_format = {.name = "notebook", .wraps_a_log = true, .read_file = read_file};
