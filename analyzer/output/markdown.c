/* The report for pasting into an issue. Whatever may be a user's text is escaped, or in an indented code block. */
#include "analyzer/output/output.h"

#include <string.h>
#include <strings.h>

/* Forges make mentions and links of these even behind a backslash. */
static bool makes_a_link(const char *start, const char *at)
{
    bool follows_www = at - start >= 3 && strncasecmp(at - 3, "www", 3) == 0;
    return *at == '@' || *at == '#' || (*at == ':' && at[1] == '/') || (*at == '.' && follows_www);
}

static void print_escaped(FILE *out, const char *prose)
{
    text safe = {0};
    text_add_safely(&safe, prose);
    for (const char *at = text_of(&safe); *at; at++) {
        if (makes_a_link(text_of(&safe), at))
            fprintf(out, "\\%c&#8288;", *at); /* a word joiner breaks it up */
        else if (*at == '<' || *at == '>' || *at == '&')
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
        else
            fprintf(out, "%s%c", strchr("\\`*_[]|~!$", *at) ? "\\" : "", *at);
    }
    text_free(&safe);
}

static void print_paragraph(FILE *out, const char *label, const char *prose)
{
    fputc('\n', out);
    if (*label)
        fprintf(out, "**%s**%s", label, *prose ? " " : "");
    print_escaped(out, prose);
    fputc('\n', out);
}

static void print_code(FILE *out, const char *line, bool is_first)
{
    fputs(is_first ? "\n    " : "    ", out);
    print_line_safely(out, line);
}

static void write_finding(const analysis *of, const finding *found, FILE *out)
{
    description words;
    describe(of, found, &words);
    fprintf(out, "\n### %s `%s`: ", severity_names[found->severity], found->rule->id);
    print_escaped(out, text_of(&words.headline));
    fputs("\n\n", out);
    print_escaped(out, found->rule->summary);
    fputs(".", out);
    if (found->cause)
        fprintf(out, " This follows from `%s`.", reported_cause(found)->rule->id);
    fputc('\n', out);

    bool in_code = false;
    for (size_t i = 0; i < words.rows.count; i++) {
        const description_row *row = &words.rows.items[i];
        bool is_code = row->kind == ROW_LITERAL && row->body.count > 0;
        if (!is_code || *row->label)
            print_paragraph(out, row->label, is_code ? "" : text_of(&row->body));
        if (is_code)
            print_code(out, text_of(&row->body), !in_code || *row->label);
        in_code = is_code;
    }
    print_paragraph(out, "Do", text_of(&words.fix));
    for (size_t i = 0; i < words.code.count; i++)
        print_code(out, text_of(&words.code.items[i]), i == 0);
    description_free(&words);
}

void write_markdown_report(const analysis *of, FILE *out)
{
    text line = {0};
    verdict_line(of, &line);
    fputs("## ", out);
    print_escaped(out, text_of(&line));
    fputc('\n', out);
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown)
            write_finding(of, of->findings.items[i], out);
    }
    line.count = 0;
    verdict_routine(of, &line);
    if (line.count > 0 && verdict_worst(of) != SEVERITY_NEVER)
        print_paragraph(out, "", text_of(&line));
    text_free(&line);

    sentences coverage = verdict_coverage(of);
    for (size_t i = 0; i < coverage.count; i++) {
        fputs(i ? "- " : "\n### Coverage\n\n- ", out);
        print_escaped(out, text_of(&coverage.items[i]));
        fputc('\n', out);
    }
    sentences_free(&coverage);
}
