/* A comparison for a terminal, and as JSON. */
#include "analyzer/diff/comparison.h"
#include "analyzer/engine/tally.h"
#include "analyzer/output/output.h"

#include <string.h>

enum { COMPARISON_FORMAT_VERSION = 1, MOST_DIGITS = 9 };

typedef enum { GONE, NEW, REMAINING, FATES } fate;

static const struct {
    const char *name, *words;
} fates[FATES] = {{"gone", "Gone"}, {"new", "New"}, {"remaining", "Still there"}};

enum { FIGURES = 9 };

typedef struct {
    const char *name; /* NULL if a report's summary has it */
    const char *words;
    word (*spell)(double value);
    double value;
} figure;

static fate fate_of(const finding_pair *pair)
{
    return !pair->after ? GONE : !pair->before ? NEW : REMAINING;
}

/* NaN if there is no other optimizer. */
static double skipped_by_others(const side *of, const tally *first)
{
    const observer *lead = analysis_lead(of->analysis);
    int64_t skipped = -first->skipped;
    for (size_t i = 0; i < lead->tallies.count; i++)
        skipped += lead->tallies.items[i].skipped;
    return lead->tallies.count > 1 ? (double)skipped : NAN;
}

static void list_figures(const side *of, figure out[FIGURES])
{
    const tally none = {.first_scale = NAN, .last_scale = NAN}, *counts = analysis_summary(of->analysis);
    counts = counts ? counts : &none;
    const figure all[FIGURES] = {
        {NULL, "Updates", spell_number, (double)counts->steps},
        {NULL, "Skipped", spell_number, (double)counts->skipped},
        {"skipped_by_others", "Skipped by others", spell_number, skipped_by_others(of, counts)},
        {NULL, "First scale", spell_scale, counts->first_scale},
        {NULL, "Last scale", spell_scale, counts->last_scale},
        {"median_norm", "Median unscaled norm", spell_number, series_median(&of->true_norms)},
        {"largest_norm", "Largest unscaled norm", spell_number, of->largest_norm},
        {"median_norm_applied", "Median applied norm", spell_number, series_median(&of->applied_norms)},
        {"last_loss", "Last loss", spell_number, of->last_loss},
    };
    memcpy(out, all, sizeof all);
}

/* Takes over the text. */
static void print_line(text *line, FILE *out)
{
    print_line_safely(out, text_of(line));
    text_free(line);
}

static void print_heading(const char *label, const side *of, FILE *out)
{
    text line = {0};
    text_add(&line, "%-7s %s, run %d. ", label, of->path, of->analysis->attempt->number);
    verdict_heading(of->analysis, &line);
    print_line(&line, out);

    const tally *counts = analysis_summary(of->analysis);
    if (counts && was_resumed(analysis_lead(of->analysis))) {
        text_add(&line, "%-7s It was resumed, and has steps %lld to %lld.", "", (long long)counts->first_trainer_step,
                 (long long)counts->last_trainer_step);
        print_line(&line, out);
    }

    /* A run that died early has lost its findings for no good reason. */
    const char *crash = analysis_lead(of->analysis)->crash;
    if (crash) {
        text_add(&line, "%-7s It crashed: %s", "", crash);
        print_line(&line, out);
    }
}

static void print_pair(const finding_pair *pair, FILE *out)
{
    const finding *latest = pair->after ? pair->after : pair->before;
    text line = {0}, old_place = {0}, new_place = {0};
    add_short_place(&new_place, latest);
    text_add(&line, "%-12s %s %s%s, on %s", fates[fate_of(pair)].words, severity_names[latest->severity],
             latest->rule->id, text_of(&new_place), spell_count(latest->count, "step").s);
    if (fate_of(pair) == REMAINING) {
        add_short_place(&old_place, pair->before);
        bool moved = !same_string(text_of(&old_place), text_of(&new_place));
        if (moved || pair->before->count != latest->count)
            text_add(&line, " (was%s on %s)", moved ? text_of(&old_place) : "",
                     spell_number((double)pair->before->count).s);
    }
    print_line(&line, out);
    text_free(&old_place);
    text_free(&new_place);
}

static void print_findings(const comparison *of, FILE *out)
{
    fputs(of->findings.count ? "\n" : "\nNeither run has a finding.\n", out);
    for (fate wanted = GONE; wanted < FATES; wanted++) {
        for (size_t i = 0; i < of->findings.count; i++) {
            if (fate_of(&of->findings.items[i]) == wanted)
                print_pair(&of->findings.items[i], out);
        }
    }
}

static void print_figures(const comparison *of, FILE *out)
{
    figure before[FIGURES], after[FIGURES];
    list_figures(&of->sides[0], before);
    list_figures(&of->sides[1], after);
    fprintf(out, "\n  %-20s %12s %12s\n", "", "Before", "After");
    for (int i = 0; i < FIGURES; i++) {
        if (!isnan(before[i].value) || !isnan(after[i].value))
            fprintf(out, "  %-20s %12s %12s\n", before[i].words, before[i].spell(before[i].value).s,
                    after[i].spell(after[i].value).s);
    }
}

static word spell_value(aspect in, double value, int digits)
{
    int whole_digits = fabs(value) >= 1 && fabs(value) < 1e9 ? (int)log10(fabs(value)) + 1 : 0;
    word result;
    if (in == IN_SKIPPED)
        snprintf(result.s, sizeof result.s, "%s", value > 0 ? "skipped" : "applied");
    else if (isnan(value))
        snprintf(result.s, sizeof result.s, "inf or NaN");
    else
        snprintf(result.s, sizeof result.s, "%.*g", digits > whole_digits ? digits : whole_digits, value);
    return result;
}

static void add_change(text *to, const divergence *parted, const difference *found)
{
    if (found->aspect == IN_CALLS) {
        call_list_describe(&parted->calls[0], to);
        text_add(to, " -> ");
        call_list_describe(&parted->calls[1], to);
    } else if (found->aspect == IN_LENGTH) {
        text_add(to, "the %s run has ended", found->values[0] > 0 ? "second" : "first");
    } else {
        /* With as many digits as it takes to see the difference. */
        word old, new;
        int digits = 3;
        do {
            old = spell_value(found->aspect, found->values[0], digits);
            new = spell_value(found->aspect, found->values[1], digits);
        } while (same_string(old.s, new.s) && ++digits <= MOST_DIGITS);
        text_add(to, "%s -> %s", old.s, new.s);
    }
}

static void print_divergence(const divergence *parted, FILE *out)
{
    if (parted->count == 0) {
        fprintf(out, "\nThe runs never part in what their updates record.\n");
        return;
    }
    if (parted->compared == 0) {
        fprintf(out, "\nThe runs have no step in common.\n");
        return;
    }
    fprintf(out, "\nThe runs part at step %lld, in the %s. First differences:\n",
            (long long)parted->first[0].trainer_step, aspect_names[parted->first[0].aspect].words);
    for (size_t i = 0; i < parted->count; i++) {
        const difference *each = &parted->first[i];
        text line = {0};
        text_add(&line, "  step %-7lld %-15s ", (long long)each->trainer_step, aspect_names[each->aspect].words);
        add_change(&line, parted, each);
        if (each->optimizer > 0)
            text_add(&line, " for optimizer %d", each->optimizer);
        if (each->rank > 0)
            text_add(&line, " on rank %d", each->rank);
        print_line(&line, out);
    }
}

static void print_doubt_of_numbers(const comparison *of, FILE *out)
{
    const tally *before = analysis_summary(of->sides[0].analysis), *after = analysis_summary(of->sides[1].analysis);
    const observer *second = analysis_lead(of->sides[1].analysis);
    if (before && after && before->skipped > 0 && was_resumed(second) && second->loop.trainer == NO_LIBRARY &&
        of->divergence.count > 0 && of->divergence.first[0].trainer_step == after->first_trainer_step)
        fputs("\nThe steps may be out of line: a restored optimizer's count leaves out skipped updates.\n"
              "`gstrace run --first-step N` numbers a resumed run as its script does.\n",
              out);
}

void write_text_comparison(const comparison *of, FILE *out)
{
    print_heading("Before:", &of->sides[0], out);
    print_heading("After:", &of->sides[1], out);
    print_findings(of, out);
    if (comparison_is_identical(of)) {
        fprintf(out, "\nThe runs are identical: the calls, scale, loss, norms and outcome agree on %s.\n",
                spell_count(of->divergence.compared, "update").s);
        return;
    }
    print_figures(of, out);
    print_divergence(&of->divergence, out);
    print_doubt_of_numbers(of, out);
}

static cJSON *json_side(const side *of)
{
    cJSON *object = json_summary(of->analysis);
    figure figures[FIGURES];
    list_figures(of, figures);
    json_add_number(object, "run", of->analysis->attempt->number);
    json_add_string(object, "crash", analysis_lead(of->analysis)->crash);
    for (int i = 0; i < FIGURES; i++) {
        if (figures[i].name)
            json_add_number(object, figures[i].name, figures[i].value);
    }
    return object;
}

static cJSON *json_pair(const comparison *of, const finding_pair *pair)
{
    cJSON *before = pair->before ? json_finding(of->sides[0].analysis, pair->before) : NULL;
    cJSON *after = pair->after ? json_finding(of->sides[1].analysis, pair->after) : NULL;
    if (before && after)
        cJSON_AddItemToObject(after, "before", before);
    return after ? after : before;
}

static cJSON *json_difference(const divergence *parted, const difference *found)
{
    cJSON *object = cJSON_CreateObject();
    text change = {0};
    add_change(&change, parted, found);
    json_add_number(object, "step", (double)found->step);
    json_add_number(object, "trainer_step", (double)found->trainer_step);
    json_add_string(object, "in", aspect_names[found->aspect].name);
    json_add_number(object, "rank", found->rank);
    json_add_number(object, "optimizer", found->optimizer);
    json_add_number(object, "before", found->values[0]);
    json_add_number(object, "after", found->values[1]);
    json_add_string(object, "text", text_of(&change));
    text_free(&change);
    return object;
}

void write_json_comparison(const comparison *of, FILE *out)
{
    const divergence *parted = &of->divergence;
    cJSON *object = cJSON_CreateObject();
    json_add_number(object, "format_version", COMPARISON_FORMAT_VERSION);
    cJSON_AddBoolToObject(object, "identical", comparison_is_identical(of));
    cJSON_AddItemToObject(object, "before", json_side(&of->sides[0]));
    cJSON_AddItemToObject(object, "after", json_side(&of->sides[1]));
    for (fate wanted = GONE; wanted < FATES; wanted++) {
        cJSON *list = cJSON_AddArrayToObject(object, fates[wanted].name);
        for (size_t i = 0; i < of->findings.count; i++) {
            if (fate_of(&of->findings.items[i]) == wanted)
                cJSON_AddItemToArray(list, json_pair(of, &of->findings.items[i]));
        }
    }
    json_add_number(object, "parts_at_step", parted->count ? (double)parted->first[0].step : NAN);
    json_add_number(object, "parts_at_trainer_step", parted->count ? (double)parted->first[0].trainer_step : NAN);
    cJSON *list = cJSON_AddArrayToObject(object, "first_differences");
    for (size_t i = 0; i < parted->count; i++)
        cJSON_AddItemToArray(list, json_difference(parted, &parted->first[i]));
    json_write(object, false, out);
}
