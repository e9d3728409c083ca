/* The JSON report; schemas/report.schema.json describes it. */
#include "analyzer/engine/batch.h"
#include "analyzer/engine/tally.h"
#include "analyzer/output/output.h"

enum { REPORT_FORMAT_VERSION = 1 };

void json_add_string(cJSON *object, const char *name, const char *value)
{
    cJSON_AddItemToObject(object, name, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

void json_add_number(cJSON *object, const char *name, double value)
{
    cJSON_AddItemToObject(object, name, isfinite(value) ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

void json_write(cJSON *value, bool on_one_line, FILE *out)
{
    char *written = on_one_line ? cJSON_PrintUnformatted(value) : cJSON_Print(value);
    fprintf(out, "%s\n", written ? written : "null");
    cJSON_free(written);
    cJSON_Delete(value);
}

static void add_words(cJSON *object, const analysis *of, const finding *found)
{
    description words;
    describe(of, found, &words);
    text message = {0}, fix = {0};
    description_message(found, &words, &message);
    description_fix(&words, &fix);
    json_add_string(object, "message", text_of(&message));
    json_add_string(object, "fix", text_of(&fix));
    cJSON *evidence = cJSON_AddArrayToObject(object, "evidence");
    for (size_t i = 0; i < words.rows.count; i++) {
        cJSON *row = cJSON_CreateObject();
        json_add_string(row, "label", words.rows.items[i].label);
        json_add_string(row, "text", text_of(&words.rows.items[i].body));
        cJSON_AddItemToArray(evidence, row);
    }
    text_free(&message);
    text_free(&fix);
    description_free(&words);
}

static void add_site(cJSON *object, const char *file_key, const char *line_key, const site *at)
{
    json_add_string(object, file_key, at ? at->file : NULL);
    json_add_number(object, line_key, at ? (double)at->line : NAN);
}

static void add_lines(cJSON *object, const finding *found)
{
    const site *at = found->place.site, *within = at ? at->within : NULL, *definition = definition_for(found);
    add_site(object, "file", "line", at || !definition || definition->package ? at : definition);
    add_site(object, "library_file", "library_line", definition && definition->package ? definition : within);
}

static void add_batch(cJSON *object, const finding *found)
{
    const guilty_batch *batch = &found->batch;
    int rows[MOST_LISTED_ROWS], more, count = batch_rows(batch, rows, &more);
    json_add_number(object, "batch_trainer_step", batch->trainer_step ? (double)batch->trainer_step : NAN);
    json_add_number(object, "microbatch",
                    batch->trainer_step && batch->microbatch >= 0 ? (double)batch->microbatch : NAN);
    cJSON_AddItemToObject(object, "rows", count > 0 ? cJSON_CreateIntArray(rows, count) : cJSON_CreateNull());
    json_add_string(object, "capture", found->capture);
}

cJSON *json_finding(const analysis *of, const finding *found)
{
    const place *at = &found->place;
    const finding *cause = reported_cause(found);
    cJSON *object = cJSON_CreateObject();
    json_add_string(object, "id", found->rule->id);
    json_add_string(object, "severity", severity_names[found->severity]);
    add_words(object, of, found);
    json_add_number(object, "count", (double)found->count);
    json_add_number(object, "first_step", (double)found->first_step);
    json_add_number(object, "last_step", (double)found->last_step);
    json_add_number(object, "first_trainer_step", (double)trainer_step_of(found, found->first_step));
    json_add_number(object, "last_trainer_step", (double)trainer_step_of(found, found->last_step));
    json_add_number(object, "rank", found->ranks.items[0]);
    cJSON_AddItemToObject(object, "ranks", cJSON_CreateIntArray(found->ranks.items, (int)found->ranks.count));
    json_add_string(object, "model", at->layer ? at->layer->model : NULL);
    json_add_string(object, "layer", at->layer ? at->layer->name : NULL);
    json_add_string(object, "op", at->op);
    add_lines(object, found);
    add_batch(object, found);
    json_add_string(object, "caused_by", cause ? cause->rule->id : NULL);
    return object;
}

static cJSON *json_tally(const tally *counts)
{
    const tally none = {.first_scale = NAN, .last_scale = NAN};
    counts = counts ? counts : &none;
    cJSON *object = cJSON_CreateObject();
    json_add_number(object, "steps", (double)counts->steps);
    json_add_number(object, "applied", (double)(counts->steps - counts->skipped));
    json_add_number(object, "skipped", (double)counts->skipped);
    json_add_number(object, "first_trainer_step", counts->steps ? (double)counts->first_trainer_step : NAN);
    json_add_number(object, "last_trainer_step", counts->steps ? (double)counts->last_trainer_step : NAN);
    json_add_number(object, "first_scale", counts->first_scale);
    json_add_number(object, "last_scale", counts->last_scale);
    return object;
}

cJSON *json_summary(const analysis *of)
{
    const observer *lead = analysis_lead(of);
    cJSON *summary = json_tally(analysis_summary(of));
    json_add_string(summary, "backend", lead ? lead->process->backend : NULL);
    cJSON_AddBoolToObject(summary, "resumed", lead && was_resumed(lead));
    return summary;
}

static void add_breakdown(cJSON *report, const analysis *of)
{
    cJSON *rows = cJSON_CreateArray();
    for (size_t i = 0; i < of->observers.count; i++) {
        const observer *each = of->observers.items[i];
        for (size_t j = 0; j < each->tallies.count; j++) {
            cJSON *row = json_tally(&each->tallies.items[j]);
            json_add_number(row, "rank", each->process->rank);
            json_add_number(row, "optimizer", each->tallies.items[j].optimizer);
            cJSON_AddItemToArray(rows, row);
        }
    }
    if (cJSON_GetArraySize(rows) > 1)
        cJSON_AddItemToObject(report, "breakdown", rows);
    else
        cJSON_Delete(rows);
}

void json_add_verdict(cJSON *object, const analysis *of)
{
    json_add_string(object, "verdict", verdict_names[analysis_saw_training(of) ? verdict_of(of) : VERDICT_UNCHECKED]);
    json_add_string(object, "precision", verdict_precision(of));
}

void write_json_report(const analysis *of, FILE *out)
{
    cJSON *report = cJSON_CreateObject();
    text line = {0};
    verdict_line(of, &line);
    json_add_number(report, "format_version", REPORT_FORMAT_VERSION);
    json_add_number(report, "run", of->attempt->number);
    json_add_string(report, "verdict", text_of(&line));
    text_free(&line);
    cJSON *summary = json_summary(of);
    json_add_verdict(summary, of);
    cJSON_AddItemToObject(report, "summary", summary);
    add_breakdown(report, of);

    cJSON *findings = cJSON_AddArrayToObject(report, "findings");
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown)
            cJSON_AddItemToArray(findings, json_finding(of, of->findings.items[i]));
    }
    cJSON *list = cJSON_AddArrayToObject(report, "coverage");
    sentences coverage = verdict_coverage(of);
    for (size_t i = 0; i < coverage.count; i++)
        cJSON_AddItemToArray(list, cJSON_CreateString(text_of(&coverage.items[i])));
    sentences_free(&coverage);
    json_write(report, false, out);
}
