#include "analyzer/util/progress.h"

#include "analyzer/util/text.h"

#include <unistd.h>

enum { CALLS_PER_LOOK = 1024, QUIET_MS = 500, REDRAW_MS = 100 };

void progress_show(progress *of, int64_t reached)
{
    if (of->calls++ % CALLS_PER_LOOK != 0)
        return;
    int64_t now = monotonic_ms();
    if (of->next_ms == 0)
        of->next_ms = isatty(STDERR_FILENO) ? now + QUIET_MS : INT64_MAX;
    if (now < of->next_ms)
        return;
    fprintf(stderr, "\r%s %s\033[K", of->what, spell_number((double)reached).s);
    of->next_ms = now + REDRAW_MS;
    of->visible = true;
}

void progress_end(progress *of)
{
    if (of->visible)
        fputs("\r\033[K", stderr);
    of->visible = false;
}
