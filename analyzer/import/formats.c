#include "analyzer/import/formats.h"

#include "analyzer/import/ranks.h"

#include <string.h>

/* The first that recognises a file has it, so a trainer comes before the libraries whose lines its log may hold. */
static const log_format *const formats[] = {&fairseq_format, &megatron_format,      &deepspeed_format,
                                            &apex_format,    &trainer_state_format, &csv_format};

/* Removes colour codes, and the no-break spaces of a log that was copied from a web page. */
static void make_plain(text_line *line)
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

static log_result read_lines(training_log *into, line_reader *file)
{
    text_line line;
    bool is_recognised = false;
    int status = 0;
    while (!into->too_long && (status = lines_next(file, &line)) > 0) {
        size_t first = into->events.count;
        make_plain(&line);
        is_recognised |= into->format->read_line(into, &line);
        int rank = into->events.count > first ? rank_of_line(line.text) : -1;
        for (size_t i = first; i < into->events.count; i++)
            into->events.items[i].rank = rank;
    }
    if (status < 0 || !is_recognised)
        return status < 0 ? LOG_FAILED : LOG_IS_OTHER;

    merge_ranks(into);
    bool prints_skips = false;
    for (size_t i = 0; i < into->events.count; i++)
        prints_skips |= into->events.items[i].kind == EVENT_SKIP;
    for (size_t i = 0; i < into->events.count; i++)
        if (into->events.items[i].kind == EVENT_PROGRESS)
            into->events.items[i].shows_all_skips = prints_skips;
    return LOG_READ;
}

bool log_read(training_log *into, line_reader *file, const log_options *options)
{
    log_result result = LOG_IS_OTHER;
    for (size_t i = 0; i < COUNT_OF(formats) && result == LOG_IS_OTHER; i++) {
        log_free(into);
        into->format = formats[i];
        lines_rewind(file);
        result = formats[i]->read_line ? read_lines(into, file) : formats[i]->read_file(into, file, options);
    }
    if (result != LOG_IS_OTHER)
        return result == LOG_READ;
    text_line first;
    lines_rewind(file);
    if (lines_next(file, &first) == 0)
        return complain("%s is empty", lines_name(file));
    return complain("%s has no progress or overflow line of fairseq, Megatron, DeepSpeed or apex, and is neither a "
                    "trainer_state.json nor a CSV file with step and scale columns",
                    lines_name(file));
}
