/* A forecast for a terminal, and as JSON. */
#include "analyzer/output/output.h"
#include "analyzer/whatif/advice.h"

enum { FORECAST_FORMAT_VERSION = 1 };

typedef void speller(const forecast *of, const policy *settings, text *out);

static bool knows_underflow(const forecast *of)
{
    return of->seen.saw_underflow_sample || forecast_needs_no_scaler(of);
}

static word spell_estimate(const estimate *count)
{
    word result = spell_number((double)count->likely);
    if (count->least != count->most)
        snprintf(result.s, sizeof result.s, "%.18s (%.18s to %.18s)", spell_number((double)count->likely).s,
                 spell_number((double)count->least).s, spell_number((double)count->most).s);
    return result;
}

static void print_table(const forecast *of, FILE *out)
{
    fprintf(out, "\n  %-24s %-24s %-11s %s\n", "Skipped", "In underflow", "Last scale", "Settings");
    for (size_t i = 0; i < of->predictions.count; i++) {
        const prediction *each = &of->predictions.items[i];
        text settings = {0};
        advice_settings(&each->settings, &settings);
        fprintf(out, "  %-24s %-24s %-11s %s%s\n", spell_estimate(&each->skipped).s,
                knows_underflow(of) ? spell_estimate(&each->underflowed).s : "unknown", spell_scale(each->last_scale).s,
                text_of(&settings), each->is_recorded ? " (as recorded)" : "");
        text_free(&settings);
    }
}

static void print_code(const forecast *of, const char *heading, speller *spell, FILE *out)
{
    text code = {0};
    spell(of, &of->predictions.items[0].settings, &code);
    if (code.count > 0)
        fprintf(out, "\n%s\n    %s\n", heading, text_of(&code));
    text_free(&code);
}

static void print_advice(const forecast *of, FILE *out)
{
    const prediction *first = &of->predictions.items[0];
    if (of->is_ranking && first->skipped.likely == of->recorded.updates) {
        fputs("\nNo setting of the scaler gets an update through.\n", out);
        return;
    }
    const char *best =
        first->is_recorded ? "Nothing that was tried beats the recorded settings:" : "The best of these:";
    print_code(of, of->is_ranking ? best : "To try it:", advice_code, out);
    print_code(of, "And in place of the scaler's update:", advice_update_code, out);
}

static void print_sentences(const char *label, sentences list, FILE *out)
{
    for (size_t i = 0; i < list.count; i++)
        print_wrapped(out, text_of(&list.items[i]), fprintf(out, "%s%-12s ", i ? "" : "\n", i ? "" : label) - !i);
    sentences_free(&list);
}

void write_text_forecast(const forecast *of, FILE *out)
{
    fprintf(out, "Recorded: %s, %s skipped", spell_count(of->recorded.updates, "update").s,
            spell_number((double)of->recorded.skipped).s);
    if (knows_underflow(of))
        fprintf(out, ", %s in underflow", spell_number((double)of->recorded_underflowed).s);
    fputc('\n', out);
    if (of->predictions.count > 0) {
        print_table(of, out);
        print_advice(of, out);
    }
    print_sentences("Note:", advice_notes(of), out);
    print_sentences("Uncertainty:", advice_uncertainty(of), out);
}

static cJSON *json_settings(const policy *settings)
{
    cJSON *object = cJSON_CreateObject();
    json_add_string(object, "policy", framework_names[settings->framework]);
    json_add_number(object, "init_scale", settings->init_scale);
    json_add_number(object, "growth_interval", (double)settings->growth_interval);
    json_add_number(object, "growth_factor", settings->growth_factor);
    json_add_number(object, "backoff_factor", settings->backoff_factor);
    json_add_number(object, "min_scale", settings->min_scale);
    json_add_number(object, "hysteresis", (double)settings->hysteresis);
    json_add_number(object, "tolerance", settings->tolerance);
    cJSON_AddBoolToObject(object, "no_backoff_on_nan", settings->holds_on_nan_loss);
    return object;
}

static void add_estimate(cJSON *object, const char *name, const char *range_name, const estimate *count)
{
    json_add_number(object, name, count ? (double)count->likely : NAN);
    cJSON_AddItemToObject(object, range_name,
                          count ? cJSON_CreateDoubleArray((double[]){(double)count->least, (double)count->most}, 2)
                                : cJSON_CreateNull());
}

static void add_code(cJSON *object, const char *name, speller *spell, const forecast *of, const prediction *made)
{
    text code = {0};
    if (made)
        spell(of, &made->settings, &code);
    json_add_string(object, name, code.count ? text_of(&code) : NULL);
    text_free(&code);
}

/* Without a prediction, every field is null. */
static cJSON *add_prediction(cJSON *object, const forecast *of, const prediction *made)
{
    add_estimate(object, "predicted_skipped", "skipped_range", made ? &made->skipped : NULL);
    add_estimate(object, "predicted_underflow", "underflow_range",
                 made && knows_underflow(of) ? &made->underflowed : NULL);
    json_add_number(object, "predicted_skipped_by_others", made ? (double)made->other_skipped.likely : NAN);
    json_add_number(object, "last_scale", made ? made->last_scale : NAN);
    json_add_number(object, "aborts_at_step", made && made->abort_step >= 0 ? (double)made->abort_step : NAN);
    json_add_number(object, "ruined_at_step", made && made->ruin_step >= 0 ? (double)made->ruin_step : NAN);
    cJSON_AddItemToObject(object, "settings", made ? json_settings(&made->settings) : cJSON_CreateNull());
    add_code(object, "code", advice_code, of, made);
    add_code(object, "update_code", advice_update_code, of, made);
    return object;
}

static void add_sentences(cJSON *object, const char *name, sentences list)
{
    cJSON *array = cJSON_AddArrayToObject(object, name);
    for (size_t i = 0; i < list.count; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(text_of(&list.items[i])));
    sentences_free(&list);
}

void write_json_forecast(const forecast *of, FILE *out)
{
    cJSON *object = cJSON_CreateObject();
    json_add_number(object, "format_version", FORECAST_FORMAT_VERSION);
    json_add_number(object, "steps", (double)of->recorded.updates);
    json_add_number(object, "recorded_skipped", (double)of->recorded.skipped);
    json_add_number(object, "recorded_underflow", knows_underflow(of) ? (double)of->recorded_underflowed : NAN);
    json_add_number(object, "incurable_skipped", (double)of->recorded.incurable);
    cJSON_AddItemToObject(object, "recorded_settings",
                          of->seen.without_scaler ? cJSON_CreateNull() : json_settings(&of->seen.recorded));
    add_prediction(object, of, of->predictions.count > 0 ? &of->predictions.items[0] : NULL);
    cJSON *ranking = of->is_ranking ? cJSON_AddArrayToObject(object, "ranking") : NULL;
    for (size_t i = 0; ranking && i < of->predictions.count; i++)
        cJSON_AddItemToArray(ranking, add_prediction(cJSON_CreateObject(), of, &of->predictions.items[i]));
    add_sentences(object, "notes", advice_notes(of));
    add_sentences(object, "uncertainty", advice_uncertainty(of));
    json_write(object, false, out);
}
