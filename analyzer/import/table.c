#include "analyzer/import/formats.h"

#include "analyzer/import/fields.h"
#include "analyzer/import/ranks.h"

#include <string.h>

/* The first that recognises a file has it, so a trainer comes before the libraries whose lines its log may hold. */
static const log_format *const formats[] = {&tensorboard_format,   &notebook_format,  &fairseq_format,
                                            &megatron_format,      &deepspeed_format, &apex_format,
                                            &trainer_state_format, &csv_format,       &progress_format};

static log_result read_lines(training_log *into, line_reader *file)
{
    text_line line;
    bool is_recognised = false;
    int status = 0, rank_of_bar = -1; /* a launcher labels a line once, however often it is redrawn */
    while (!into->too_long && (status = lines_next(file, &line)) > 0) {
        size_t first = into->events.count;
        make_plain(&line);
        is_recognised |= into->format->read_line(into, &line);
        int rank = into->events.count > first || line.redrawn ? rank_of_line(line.text) : -1;
        rank = rank < 0 ? rank_of_bar : rank;
        rank_of_bar = line.redrawn ? rank : -1;
        for (size_t i = first; i < into->events.count; i++)
            into->events.items[i].rank = rank;
    }
    if (status < 0 || !is_recognised)
        return status < 0 ? LOG_FAILED : LOG_IS_OTHER;

    merge_ranks(into);
    if (into->format->is_a_library && !add_scripts_progress(into, file))
        return LOG_FAILED;
    bool prints_skips = false;
    for (size_t i = 0; i < into->events.count; i++)
        prints_skips |= into->events.items[i].kind == EVENT_SKIP;
    for (size_t i = 0; i < into->events.count; i++)
        if (into->events.items[i].kind == EVENT_PROGRESS)
            into->events.items[i].shows_all_skips = prints_skips;
    return LOG_READ;
}

/* Pieces of a log may show through such a file, and would be read as the whole. False after saying what it is. */
static bool may_be_a_log(line_reader *file)
{
    static const char *const others[][2] = {
        {"\x1f\x8b", "is compressed; pipe it through zcat, and give -"},
        {"BZh9", "is compressed; pipe it through bzcat, and give -"},
        {"\3757zXZ", "is compressed; pipe it through xzcat, and give -"},
        {"\x28\xb5\x2f\xfd", "is compressed; pipe it through zstdcat, and give -"},
        {"PK\3\4", "is a zip archive or a spreadsheet; unpack it, or save it as CSV"},
        {"\x89PNG", "is a picture; give the log or the TensorBoard event file that it was drawn from"},
        {":W&B", "is a Weights & Biases run; give its files/output.log, or export a chart as CSV"},
        {"SQLite format 3", "is a database, not a log; `gsanalyze report` reads a trace as it is"}};
    text_line first;
    lines_rewind(file);
    int status = lines_next(file, &first);
    if (status <= 0)
        return status == 0 && complain("%s is empty", lines_name(file));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strncmp(first.text, others[i][0], strlen(others[i][0])) == 0)
            return complain("%s %s", lines_name(file), others[i][1]);
    return true;
}

static log_result read_any(training_log *into, line_reader *file, const log_options *options, bool may_be_wrapped)
{
    log_result result = LOG_IS_OTHER;
    for (size_t i = 0; i < COUNT_OF(formats) && result == LOG_IS_OTHER; i++) {
        if (formats[i]->wraps_a_log && !may_be_wrapped)
            continue;
        log_free(into);
        into->format = formats[i];
        lines_rewind(file);
        result = formats[i]->read_line ? read_lines(into, file) : formats[i]->read_file(into, file, options);
    }
    return result;
}

log_result log_read_wrapped(training_log *into, line_reader *inner, const log_options *options)
{
    return read_any(into, inner, options, false);
}

bool log_read(training_log *into, line_reader *file, const log_options *options)
{
    log_result result = may_be_a_log(file) ? read_any(into, file, options, true) : LOG_FAILED;
    if (result != LOG_IS_OTHER)
        return result == LOG_READ;
    return complain("%s has no progress or overflow line; give the trainer's own output, with lines such as \"step 10 "
                    "loss 2.5 grad_norm 0.8\", a trainer_state.json, a TensorBoard event file, or a CSV file with a "
                    "step column, or else trace the run with `gstrace run`",
                    lines_name(file));
}
