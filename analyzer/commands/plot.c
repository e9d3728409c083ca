#include "analyzer/commands/commands.h"
#include "analyzer/export/export.h"
#include "analyzer/plot/glyphs.h"
#include "analyzer/plot/gnuplot.h"
#include "analyzer/plot/html.h"
#include "analyzer/plot/panels.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static const char help[] = "Usage: gsanalyze plot TRACE...|DIR -o FILE [options]\n"
                           "Draws a run's dashboard with gnuplot. DIR is what `gsanalyze export` wrote.\n"
                           "Several traces are the nodes of one job.\n"
                           "\n"
                           "  -o, --output FILE    a .png, an .svg, or a self-contained .html page\n"
                           "  --trainer-steps A:B  only steps A to B, as the trainer and the axes number\n"
                           "                       them; either end may be left out\n"
                           "  --steps A:B          the same by `step`, which counts from 0 in each run\n"
                           "  --run N              an earlier run, counted from 1 (default: the latest)\n"
                           "  --theme THEME        light (the default) or dark; a page follows its reader\n"
                           "  --script FILE        also keep the gnuplot script and its data, to edit\n"
                           "\n"
                           "Example:\n"
                           "  gsanalyze plot db.sqlite -o dashboard.html --trainer-steps 100:200\n";

typedef struct {
    const char *output, *script;
    picture_format format;
    bool as_page;
    int theme;
    int64_t run;
    zoom wanted;
} settings;

/* Leaves `step` as it is if there are no digits. */
static const char *parse_step(const char *at, int64_t *step)
{
    char *end = NULL;
    if (isdigit((unsigned char)*at))
        *step = strtoll(at, &end, 10);
    return end ? end : at;
}

static bool parse_steps(const char *option, const char *value, step_range *into)
{
    const char *colon = parse_step(value, &into->first);
    return (*colon == ':' && !*parse_step(colon + 1, &into->last) && into->first <= into->last) ||
           complain("%s needs a first and a last step, as in 100:200, 100: or :200, not '%s'", option, value);
}

static bool choose_format(settings *of)
{
    const char *dot = strrchr(base_name(of->output), '.'), *ending = dot ? dot : "";
    of->as_page = strcasecmp(ending, ".html") == 0 || strcasecmp(ending, ".htm") == 0;
    of->format = strcasecmp(ending, ".png") == 0 ? PICTURE_PNG : PICTURE_SVG;
    return of->as_page || of->format == PICTURE_PNG || strcasecmp(ending, ".svg") == 0 ||
           complain("%s must end in .png, .svg or .html", of->output);
}

static bool parse(int argc, char **argv, settings *into)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"steps", required_argument, NULL, 's'},
                                            {"trainer-steps", required_argument, NULL, 'n'},
                                            {"run", required_argument, NULL, 'r'},
                                            {"theme", required_argument, NULL, 't'},
                                            {"script", required_argument, NULL, 'k'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool ok = true;
    for (int option; ok && (option = next_option(argc, argv, ":ho:", options, help)) != OPTIONS_END;) {
        if (option == 'o')
            into->output = optarg;
        else if (option == 'k')
            into->script = optarg;
        else if (option == 's')
            ok = parse_steps("--steps", optarg, &into->wanted.steps);
        else if (option == 'n')
            ok = parse_steps("--trainer-steps", optarg, &into->wanted.trainer_steps);
        else if (option == 't')
            ok = parse_choice("theme", optarg, theme_names, THEMES, &into->theme);
        else
            ok = option == 'r' && parse_count("--run", optarg, 1, INT_MAX, &into->run);
    }
    if (ok && (optind == argc || !into->output))
        return complain("plot needs a trace and a file, as in: gsanalyze plot gstrace.sqlite -o dashboard.png");
    return ok && choose_format(into);
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return a && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool spares_the_input(const settings *chosen, char *const *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (is_same_file(chosen->output, inputs[i]) || is_same_file(chosen->script, inputs[i]))
            return complain("%s is the input, and would be overwritten", inputs[i]);
    }
    return !same_string(chosen->output, chosen->script) || complain("the picture and the script need different names");
}

/* The folder with the CSV files, which for traces are written first; NULL after saying why not. */
static const char *folder_of(char *const *inputs, size_t count, int64_t run)
{
    struct stat status;
    if (count == 1 && stat(inputs[0], &status) == 0 && S_ISDIR(status.st_mode))
        return inputs[0];
    export_request request = {inputs, count, (int)run, scratch_folder(), .only_plotted = true};
    return request.folder && export_run(&request) ? request.folder : NULL;
}

static bool save(atomic_file *file, const text *content)
{
    atomic_file_write(file, content->items, content->count);
    return atomic_file_close(file) && atomic_file_publish(file);
}

/* The script is kept even if gnuplot fails, since it then shows why. */
static bool render(const page *drawn, picture_format format, theme colouring, atomic_file *kept_script, text *picture)
{
    text script = {0};
    page_script(drawn, format, colouring, &script);
    if (format == PICTURE_PNG)
        replace_missing_glyphs(&script);
    bool ok = (!kept_script || save(kept_script, &script)) && gnuplot_run(&script, picture);
    text_free(&script);
    return ok;
}

static bool draw(const run_data *data, const settings *chosen, atomic_file *output, atomic_file *kept_script)
{
    page drawn = {.with_words = !chosen->as_page};
    text pictures[THEMES] = {0}, html = {0};
    draw_dashboard(&drawn, data);
    bool ok = true;
    for (int each = 0; ok && each < THEMES; each++) {
        if (chosen->as_page || each == chosen->theme)
            ok = render(&drawn, chosen->format, each, each == chosen->theme ? kept_script : NULL, &pictures[each]);
    }
    if (ok && chosen->as_page)
        html_page(data, &drawn, pictures, &html);
    ok = ok && save(output, chosen->as_page ? &html : &pictures[chosen->theme]);
    for (int each = 0; each < THEMES; each++)
        text_free(&pictures[each]);
    text_free(&html);
    page_free(&drawn);
    return ok;
}

int command_plot(int argc, char **argv)
{
    settings chosen = {.wanted = {{0, INT64_MAX}, {0, INT64_MAX}}};
    if (!parse(argc, argv, &chosen))
        return EXIT_UNUSABLE;
    char *const *inputs = argv + optind;
    size_t count = (size_t)(argc - optind);

    /* What can fail at once does so before a long trace is read. */
    atomic_file *output =
        spares_the_input(&chosen, inputs, count) && gnuplot_is_there() ? atomic_file_open(chosen.output) : NULL;
    atomic_file *script = output && chosen.script ? atomic_file_open(chosen.script) : NULL;
    const char *folder = output && (script || !chosen.script) ? folder_of(inputs, count, chosen.run) : NULL;
    run_data data = {0};
    bool ok = folder && run_read(&data, folder, chosen.run, chosen.wanted) && draw(&data, &chosen, output, script);
    run_free(&data);
    return ok ? EXIT_CLEAN : EXIT_UNUSABLE;
}
