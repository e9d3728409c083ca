#include "analyzer/commands/commands.h"
#include "analyzer/output/output.h"

#include <string.h>

static const char help[] = "Usage: gsanalyze explain [FINDING] [--format text|markdown|table]\n"
                           "Says what a finding means, why it matters and how to fix it.\n"
                           "Without one, lists them all: in full as markdown, or in a line each.\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze explain clip-before-unscale\n";

static const char *const group_names[] = {"Order of operations",
                                          "Accumulation",
                                          "Set-up",
                                          "Scale dynamics",
                                          "Where inf or NaN is born",
                                          "What 16 bits lose without a NaN"};

static bool opens_a_group(size_t index)
{
    return index == 0 || rules[index]->group != rules[index - 1]->group;
}

static void list_findings(void)
{
    for (size_t i = 0; i < rule_count; i++) {
        if (opens_a_group(i))
            printf("%s%s\n", i ? "\n" : "", group_names[rules[i]->group]);
        print_wrapped(stdout, rules[i]->summary,
                      printf("  %-30s %-8s ", rules[i]->id, severity_names[rules[i]->severity]));
    }
}

static void explain_in_text(const rule *asked)
{
    printf("%s (%s)\n", asked->id, severity_names[asked->severity]);
    printf("  %-9s %s.\n", "What", asked->summary);
    print_wrapped(stdout, asked->harm, printf("  %-9s ", "Why"));
    print_wrapped(stdout, asked->fix, printf("  %-9s ", "Do"));
    print_wrapped(stdout, asked->quiet_on, printf("  %-9s ", "Quiet on"));
}

static void explain_in_markdown(const rule *asked)
{
    printf("\n### `%s` (%s)\n\n%s. %s\n\n- **Do:** %s\n- **Quiet on:** %s\n", asked->id,
           severity_names[asked->severity], asked->summary, asked->harm, asked->fix, asked->quiet_on);
}

static void explain_in_a_row(const rule *asked)
{
    printf("| `%s` | %s | %s |\n", asked->id, severity_names[asked->severity], asked->summary);
}

static void explain_all_in_markdown(void)
{
    puts("# Findings");
    for (size_t i = 0; i < rule_count; i++) {
        if (opens_a_group(i))
            printf("\n## %s\n", group_names[rules[i]->group]);
        explain_in_markdown(rules[i]);
    }
}

static void write_manual_page(void)
{
    puts("# Findings\n\n`gsanalyze explain ID` says why each matters, how to fix it, and which correct code it leaves "
         "alone.");
    for (size_t i = 0; i < rule_count; i++) {
        if (opens_a_group(i))
            printf("\n## %s\n\n| Finding | Severity | Meaning |\n|---|---|---|\n", group_names[rules[i]->group]);
        explain_in_a_row(rules[i]);
    }
}

int command_explain(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, 'h'}, {0}};
    static const char *const formats[] = {"text", "markdown", "table"};
    static void (*const explain_all[])(void) = {list_findings, explain_all_in_markdown, write_manual_page};
    static void (*const explain_one[])(const rule *) = {explain_in_text, explain_in_markdown, explain_in_a_row};
    int format = 0;
    for (int option; (option = next_option(argc, argv, ":h", options, help)) != OPTIONS_END;) {
        if (option != 'f' || !parse_choice("format", optarg, formats, COUNT_OF(formats), &format))
            return EXIT_UNUSABLE;
    }
    if (optind == argc)
        explain_all[format]();
    for (int i = optind; i < argc; i++) {
        const rule *asked = rule_named(argv[i]);
        if (!asked)
            return EXIT_UNUSABLE;
        explain_one[format](asked);
    }
    return EXIT_CLEAN;
}
