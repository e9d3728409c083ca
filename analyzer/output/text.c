/* The report for a terminal. */
#include "analyzer/output/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 100, LABEL_WIDTH = 8, BODY_COLUMN = 2 + LABEL_WIDTH + 1 };

static const char *const shouted[] = {"NOTE", "WARNING", "ERROR"};

static bool wants_colour(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(fileno(out)) && !(no_colour && *no_colour) && !same_string(getenv("TERM"), "dumb");
}

void print_wrapped(FILE *out, const char *prose, int column)
{
    text safe = {0};
    text_add_safely(&safe, prose);
    int used = column;
    for (const char *at = text_of(&safe); *at;) {
        int length = (int)strcspn(at, " ");
        if (at[length] == ' ' && at[length + 1] == '(' && at[length + 2] >= '0' && at[length + 2] <= '9')
            length += 1 + (int)strcspn(at + length + 1, " "); /* a call stays with its line number */
        if (used > column && used + 1 + length > WIDTH)
            used = fprintf(out, "\n%*s", column, "") - 1;
        used += fprintf(out, "%s%.*s", used > column ? " " : "", length, at);
        at += length + (int)strspn(at + length, " ");
    }
    fputc('\n', out);
    text_free(&safe);
}

static void print_row(FILE *out, const char *label, row_kind kind, const char *body)
{
    if (!*body) {
        fprintf(out, "  %s\n", label);
        return;
    }
    fprintf(out, "  %-*s ", LABEL_WIDTH, label);
    if (kind == ROW_PROSE)
        print_wrapped(out, body, BODY_COLUMN);
    else
        print_line_safely(out, body);
}

/* Sibling layers, as those of a transformer's blocks, have one fix between them. */
static bool repeats_a_fix(const analysis *of, const finding *found, const description *words)
{
    text own = {0};
    description_fix(words, &own);
    bool repeats = false;
    for (size_t i = 0; found->place.layer && !repeats && i < of->findings.count && of->findings.items[i] != found;
         i++) {
        const finding *each = of->findings.items[i];
        if (!each->shown || each->rule != found->rule)
            continue;
        description earlier;
        text fix = {0};
        describe(of, each, &earlier);
        description_fix(&earlier, &fix);
        repeats = same_string(text_of(&fix), text_of(&own));
        text_free(&fix);
        description_free(&earlier);
    }
    text_free(&own);
    return repeats;
}

static void print_fix(const analysis *of, const finding *found, const description *words, FILE *out)
{
    bool repeats = repeats_a_fix(of, found, words);
    print_row(out, "Do", ROW_PROSE, repeats ? "The fix above is for this layer too." : text_of(&words->fix));
    for (size_t i = 0; !repeats && i < words->code.count; i++) {
        fprintf(out, "%*s  ", BODY_COLUMN, "");
        print_line_safely(out, text_of(&words->code.items[i]));
    }
}

void write_text_finding(const analysis *of, const finding *found, FILE *out)
{
    static const char *const colours[] = {"\033[1;36m", "\033[1;33m", "\033[1;31m"};
    description words;
    describe(of, found, &words);
    bool colour = wants_colour(out);
    severity level = found->severity;
    fprintf(out, "%s%s %s%s: ", colour ? colours[level] : "", shouted[level], found->rule->id, colour ? "\033[0m" : "");
    print_line_safely(out, text_of(&words.headline));

    text what = {0};
    text_add(&what, "%s.", found->rule->summary);
    if (found->cause && found->rule->group != GROUP_DYNAMICS)
        text_add(&what, " This follows from %s.", reported_cause(found)->rule->id);
    print_row(out, "What", ROW_PROSE, text_of(&what));
    text_free(&what);
    for (size_t i = 0; i < words.rows.count; i++)
        print_row(out, words.rows.items[i].label, words.rows.items[i].kind, text_of(&words.rows.items[i].body));
    print_fix(of, found, &words, out);
    description_free(&words);
}

void add_short_place(text *to, const finding *found)
{
    if (found->place.layer && *found->place.layer->name) {
        text_add(to, " in ");
        add_layer_name(to, found->place.layer);
    }
    if (found->place.site)
        text_add(to, " at %s:%d", base_name(found->place.site->file), found->place.site->line);
}

void finding_alert(const analysis *of, const finding *found, text *out)
{
    text line = {0};
    text_add(&line, "%s %s", shouted[found->severity], found->rule->id);
    add_short_place(&line, found);
    if (of->attempt->world_size > 1 && found->ranks.count == 1)
        text_add(&line, " on rank %d", found->ranks.items[0]);
    text_add(&line, ", step %lld: %s.", trainer_step_of(found, found->first_step), found->rule->summary);
    text_add_safely(out, text_of(&line));
    text_free(&line);
}

static void print_sentence(FILE *out, const analysis *of, void (*compose)(const analysis *, text *))
{
    text sentence = {0};
    compose(of, &sentence);
    if (sentence.count > 0)
        print_line_safely(out, text_of(&sentence));
    text_free(&sentence);
}

void write_text_report(const analysis *of, FILE *out)
{
    bool found_something = verdict_worst(of) != SEVERITY_NEVER;
    print_sentence(out, of, verdict_line);
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown) {
            fputc('\n', out);
            write_text_finding(of, of->findings.items[i], out);
        }
    }
    if (found_something) {
        fputc('\n', out);
        print_sentence(out, of, verdict_routine);
    }
    sentences coverage = verdict_coverage(of);
    for (size_t i = 0; i < coverage.count; i++)
        print_wrapped(out, text_of(&coverage.items[i]), fprintf(out, "%-9s ", i ? "" : "Coverage:"));
    sentences_free(&coverage);
    print_sentence(out, of, verdict_totals);
}
