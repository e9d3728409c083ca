#include "tracer/cli/say.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "gstrace: "

void mask_controls(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (at[0] < ' ' || at[0] == 0x7f)
            at[0] = '?';
    }
}

/* Under `stty tostop` a write from the background would stop the whole job, unless SIGTTOU is blocked. */
static void write_without_stopping(const char *line, size_t length)
{
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &stop, &before);
    ssize_t ignored = write(STDERR_FILENO, line, length);
    (void)ignored;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((format(printf, 1, 0))) static void say_list(const char *format, va_list arguments)
{
    char line[PIPE_BUF] = PREFIX; /* a write of this size is never mixed with the job's output */
    vsnprintf(line + strlen(PREFIX), sizeof line - strlen(PREFIX), format, arguments);
    mask_controls(line);
    size_t length = strlen(line);
    line[length] = '\n';
    write_without_stopping(line, length + 1);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

bool refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    return false;
}
