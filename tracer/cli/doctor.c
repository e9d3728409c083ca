/* gstrace doctor: what can be traced on this machine, and why not. */
#include "tracer/cli/doctor.h"

#include "tracer/cli/commands.h"
#include "tracer/cli/say.h"
#include "tracer/cli/system.h"
#include "tracer/support/suggest.h"

#include <stdarg.h>
#include <stdio.h>

enum { DEFAULT_LIMIT_S = 60 /* torch can take half of that to load from a cluster's file system */ };
enum { LONGEST_LIMIT_S = 86400, LONGEST_ROW = 1024 };

static const char help[] = "Usage: gstrace doctor [--python PROGRAM] [--timeout SECONDS]\n"
                           "Says what can be traced on this machine, and what to do about each gap.\n"
                           "\n"
                           "  --python PROGRAM    the Python that trains (default: the one on PATH)\n"
                           "  --timeout SECONDS   for each program or driver that it asks (default 60)\n"
                           "\n"
                           "Example:\n"
                           "  gstrace doctor --python .venv/bin/python\n";

typedef struct {
    const char *python;
    long limit_s;
    bool help;
} request;

void doctor_row(const char *subject, const char *format, ...)
{
    char text[LONGEST_ROW];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    mask_controls(text);
    printf("%-11s%s\n", subject, text);
}

void doctor_failure(const char *subject, const char *who, const answer *got)
{
    const char *last_words = answer_last_line(got);
    doctor_row(subject, "%s %s%s%s", who, got->failure[0] ? got->failure : "gave no answer", *last_words ? ": " : "",
               last_words);
}

static void check_own_file(const char *subject, const char *relative, const char *consequence)
{
    char path[PATH_MAX];
    if (beside_program(relative, path)) {
        doctor_row(subject, "%s", path);
    } else {
        doctor_row(subject, "not found, so %s", consequence);
        doctor_advice("Build or install gstrace again. From this program's folder it belongs at ./%s", relative);
    }
}

static void check_backends(bool has_torch, bool has_cuda)
{
    doctor_row("backend", "cpu for host tensors");
    if (has_cuda)
        doctor_row("backend", "cuda for CUDA tensors");
    if (has_torch)
        doctor_row("backend", "torch for PyTorch tensors on any other device%s", has_cuda ? "" : ", CUDA included");
}

static void check_gnuplot(int limit_s)
{
    static answer got;
    inquire_of_program((const char *[]){"gnuplot", "--version", NULL}, limit_s, &got);
    const char *version = got.failure[0] ? NULL : answer_find(&got, "gnuplot ", NULL);
    if (version) {
        doctor_row("gnuplot", "%s", version);
        return;
    }
    if (got.not_found)
        doctor_row("gnuplot", "not found on PATH");
    else
        doctor_failure("gnuplot", "gnuplot", &got);
    doctor_advice("Only `gsanalyze plot` needs it: apt install gnuplot-nox, or conda install -c conda-forge gnuplot.");
}

static bool read_request(int argc, char **argv, request *asked)
{
    static const struct option list[] = {{"python", required_argument, NULL, 'p'},
                                         {"timeout", required_argument, NULL, 't'},
                                         {"help", no_argument, NULL, 'h'},
                                         {0}};
    for (int code; (code = getopt_long(argc, argv, "+:h", list, NULL)) != -1;) {
        if (code == '?' || code == ':') {
            suggest_option("gstrace", code, argv, list);
            return false;
        }
        if (code == 't' && !parse_number(optarg, 1, LONGEST_LIMIT_S, &asked->limit_s))
            return refuse("--timeout takes whole seconds from 1 to %d, not '%s'", LONGEST_LIMIT_S, optarg);
        asked->python = code == 'p' ? optarg : asked->python;
        asked->help |= code == 'h';
    }
    return optind == argc || refuse("doctor takes no argument; for a Python, use --python %s", argv[optind]);
}

int doctor_command(int argc, char **argv)
{
    request asked = {.limit_s = DEFAULT_LIMIT_S};
    if (!read_request(argc, argv, &asked))
        return EXIT_OWN_FAILURE;
    if (asked.help) {
        fputs(help, stdout);
        return 0;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    doctor_row("gstrace", GS_VERSION);
    check_own_file("gsanalyze", "gsanalyze", "traces cannot be read");
    check_own_file("library", "../lib/libgstrace.so.0", "C trainers cannot link to it");
    bool has_torch = doctor_python(asked.python, (int)asked.limit_s);
    bool has_cuda = doctor_cuda((int)asked.limit_s);
    check_backends(has_torch, has_cuda);
    check_gnuplot((int)asked.limit_s);
    return 0;
}
