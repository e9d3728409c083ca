#include "analyzer/tensorboard/board.h"

#include "analyzer/output/output.h"
#include "analyzer/tensorboard/curves.h"

#include <stdlib.h>
#include <string.h>

enum { FLUSHED_BYTES = 1 << 16 };

typedef struct {
    const finding *finding;
    char *words;
} told_finding;

struct board {
    const analysis *analysis;
    event_file file;
    event_encoder events;
    curves curves;
    LIST(told_finding) told;
};

board *board_open(const analysis *of, const char *folder, write_mode mode)
{
    board *made = allocate(1, sizeof *made);
    double start = of->attempt->start_time;
    *made = (board){.analysis = of, .curves = {.run_start = start, .latest.wall_time = start}};
    events_begin(&made->events, start);
    if (event_file_open(&made->file, folder, start, of->attempt->number, mode))
        return made;
    board_close(made, false);
    return NULL;
}

void board_flush(board *to)
{
    event_file_write(&to->file, &to->events.records);
}

void board_add_round(board *to, const round_of_records *fed)
{
    curves_add_round(&to->curves, fed, &to->events);
    if (to->events.records.count >= FLUSHED_BYTES)
        board_flush(to);
}

/* TensorBoard reads text as Markdown, in which indented lines are shown as they are. */
static void add_as_written(board *to, const char *tag, int64_t step, const char *lines)
{
    text indented = {0};
    for (const char *at = lines; *at;) {
        size_t length = strcspn(at, "\n");
        text_add(&indented, "    %.*s\n", (int)length, at);
        at += length + (at[length] != '\0');
    }
    events_add_text(&to->events, tag, text_of(&indented));
    events_end_summary(&to->events, (event_time){to->curves.latest.wall_time, step > 0 ? step : 0});
    text_free(&indented);
}

/* NULL without memory. */
static char *words_of(const analysis *of, const finding *found)
{
    char *words = NULL;
    size_t size;
    FILE *stream = open_memstream(&words, &size);
    if (!stream)
        return NULL;
    write_text_finding(of, found, stream);
    fclose(stream);
    return words;
}

/* Each finding has a tag of its own, since TensorBoard drops a tag's entries from the step at which another comes. */
void board_add_finding(board *to, const finding *found)
{
    size_t i = 0, of_its_rule = 1;
    for (; i < to->told.count && to->told.items[i].finding != found; i++)
        of_its_rule += to->told.items[i].finding->rule == found->rule;
    if (i == to->told.count)
        *LIST_PUSH(to->told) = (told_finding){found, NULL};
    char *words = words_of(to->analysis, found);
    text tag = {0};
    text_add(&tag, "gstrace/findings/%s", found->rule->id);
    if (of_its_rule > 1)
        text_add(&tag, "/%zu", of_its_rule);
    if (words && !same_string(words, to->told.items[i].words))
        add_as_written(to, text_of(&tag), trainer_step_of(found, found->first_step), words);
    free(to->told.items[i].words);
    to->told.items[i].words = words;
    text_free(&tag);
}

void board_conclude(board *to)
{
    const analysis *of = to->analysis;
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown)
            board_add_finding(to, of->findings.items[i]);
    }
    text said = {0}, safe = {0};
    (analysis_saw_training(of) ? verdict_line : analysis_explain_no_training)(of, &said);
    text_add_safely(&safe, text_of(&said));
    add_as_written(to, "gstrace/verdict", to->curves.latest.step, text_of(&safe));
    text_free(&said);
    text_free(&safe);
}

bool board_close(board *written, bool is_complete)
{
    board_flush(written);
    bool ok = event_file_close(&written->file, is_complete);
    for (size_t i = 0; i < written->told.count; i++)
        free(written->told.items[i].words);
    free(written->told.items);
    events_free(&written->events);
    free(written);
    return ok;
}

static void export_round(void *listener, const round_of_records *fed)
{
    board_add_round(listener, fed);
}

static bool export_analysis(analysis *whole, const char *folder)
{
    board *to = board_open(whole, folder, WRITE_WHOLE);
    if (!to)
        return false;
    whole->after_round = export_round;
    whole->listener = to;
    bool ok = analysis_run(whole);
    if (ok)
        board_conclude(to);
    return board_close(to, ok) && ok;
}

bool board_export(const export_request *request)
{
    job *files = job_open(request->traces, request->trace_count);
    attempt *run = files ? attempt_open(files, request->run) : NULL;
    analysis *whole = run ? analysis_new(run) : NULL;
    bool ok = whole && export_analysis(whole, request->folder);
    analysis_free(whole);
    attempt_close(run);
    job_close(files);
    return ok;
}
