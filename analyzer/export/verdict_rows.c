/* The rows that hold what the analysis made of a run. */
#include "analyzer/engine/batch.h"
#include "analyzer/engine/tally.h"
#include "analyzer/engine/verdict.h"
#include "analyzer/export/rows.h"

#include <time.h>

/* Takes over the text. */
static void write_sentence(csv_writer *to, text *sentence)
{
    put_text_cell(to, sentence->count ? text_of(sentence) : NULL);
    text_free(sentence);
}

/* A line for each row, as in the text report. */
static void add_evidence(text *to, const finding *found, const description *words)
{
    text_add(to, "%-8s %s.", "What", found->rule->summary);
    for (size_t i = 0; i < words->rows.count; i++) {
        text_add(to, "\n%-8s ", words->rows.items[i].label);
        text_add_safely(to, text_of(&words->rows.items[i].body));
    }
}

static void write_batch(csv_writer *to, const finding *found)
{
    int rows[MOST_LISTED_ROWS], more, count = batch_rows(&found->batch, rows, &more);
    text listed = {0};
    for (int i = 0; i < count; i++)
        text_add(&listed, "%s%d", i ? " " : "", rows[i]);
    put_count_cell(to, found->batch.trainer_step ? found->batch.microbatch : -1);
    write_sentence(to, &listed);
    put_text_cell(to, found->capture);
}

static void write_finding(csv_writer *to, const analysis *from, const finding *found)
{
    const place *at = &found->place;
    const finding *cause = reported_cause(found);
    put_count_cell(to, from->attempt->number);
    put_text_cell(to, found->rule->id);
    put_text_cell(to, severity_names[found->severity]);
    put_count_cell(to, found->count);
    put_count_cell(to, found->first_step);
    put_count_cell(to, found->last_step);
    put_count_cell(to, found->ranks.items[0]);
    text ranks = {0};
    for (size_t i = 0; i < found->ranks.count; i++)
        text_add(&ranks, "%s%d", i ? " " : "", found->ranks.items[i]);
    write_sentence(to, &ranks);
    put_text_cell(to, at->layer ? at->layer->model : NULL);
    put_text_cell(to, at->layer ? at->layer->name : NULL);
    put_text_cell(to, at->op);
    write_site(to, at->site);
    put_text_cell(to, cause ? cause->rule->id : NULL);

    description words;
    text sentence = {0};
    describe(from, found, &words);
    put_text_cell(to, text_of(&words.headline));
    description_message(found, &words, &sentence);
    write_sentence(to, &sentence);
    add_evidence(&sentence, found, &words);
    write_sentence(to, &sentence);
    description_fix(&words, &sentence);
    write_sentence(to, &sentence);
    description_free(&words);
    put_count_cell(to, trainer_step_of(found, found->first_step));
    put_count_cell(to, trainer_step_of(found, found->last_step));
    write_batch(to, found);
}

void write_finding_rows(csv_writer *to, const analysis *from)
{
    for (size_t i = 0; i < from->findings.count; i++) {
        if (from->findings.items[i]->shown)
            write_finding(to, from, from->findings.items[i]);
    }
}

/* The trace of a log knows only when it was imported. */
static void write_start(csv_writer *to, const analysis *from)
{
    time_t started = analysis_lead(from)->process->has_calls ? (time_t)from->attempt->start_time : 0;
    struct tm parts;
    word date;
    bool is_known =
        started > 0 && gmtime_r(&started, &parts) && strftime(date.s, sizeof date.s, "%Y-%m-%d %H:%M:%S UTC", &parts);
    put_text_cell(to, is_known ? date.s : NULL);
}

void write_summary_row(csv_writer *to, const analysis *from)
{
    text sentence = {0};
    put_count_cell(to, from->attempt->number);
    verdict_heading(from, &sentence);
    write_sentence(to, &sentence);
    verdict_routine(from, &sentence);
    write_sentence(to, &sentence);

    const observer *lead = analysis_lead(from);
    const tally *counts = analysis_summary(from);
    write_start(to, from);
    put_text_cell(to, lead->process->host);
    put_text_cell(to, verdict_precision(from));
    put_count_cell(to, was_resumed(lead));
    put_count_cell(to, counts ? counts->first_trainer_step : -1);
}

static void write_topic(csv_writer *to, const analysis *from, const char *topic, const char *said)
{
    put_count_cell(to, from->attempt->number);
    put_text_cell(to, topic);
    put_text_cell(to, said);
}

static const char *precision_of(const loop *seen)
{
    if (seen->seen_fp16)
        return seen->seen_bf16 ? "fp16 and bf16" : "fp16";
    if (seen->seen_bf16)
        return "bf16";
    return seen->seen_forward ? "neither fp16 nor bf16 was seen" : "unknown: no forward pass was seen";
}

static word scalers_of(const observer *seen)
{
    int64_t count = 0;
    for (int i = 0; i < seen->scalers.count; i++)
        count += seen->scalers.scalers[i].id >= 0;
    word result = {"none seen"};
    if (count > 0)
        snprintf(result.s, sizeof result.s, "%lld%s", (long long)count, count == MODELLED_SCALERS ? " or more" : "");
    return result;
}

void write_coverage_rows(csv_writer *to, const analysis *from)
{
    const observer *lead = analysis_lead(from);
    text line = {0};
    verdict_line(from, &line);
    write_topic(to, from, "Verdict", text_of(&line));
    text_free(&line);
    if (lead->process->front_end)
        write_topic(to, from, "Source", lead->process->is_c ? "the C API" : lead->process->front_end);
    write_topic(to, from, "Autocast", precision_of(&lead->loop));
    write_topic(to, from, "Scalers", scalers_of(lead).s);
    sentences unseen = verdict_coverage(from);
    for (size_t i = 0; i < unseen.count; i++)
        write_topic(to, from, "Not observed", text_of(&unseen.items[i]));
    if (unseen.count == 0)
        write_topic(to, from, "Not observed", "no gaps were recorded");
    sentences_free(&unseen);
}
