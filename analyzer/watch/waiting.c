#include "analyzer/watch/waiting.h"

#include "schemas/storage.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    QUICK_POLL_MS = 100,
    SLOW_POLL_MS = 500, /* a queue may take hours, and the file system is often shared */
    QUIET_MS = 1000,    /* a job that was started at the same moment needs no word */
    PATIENCE_MS = 3000  /* for a trace that such a job has yet to create, or to give its tables */
};

int writer_of(const launch *last)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return same_string(last->host, host) ? last->pid : 0;
}

bool writer_is_gone(int pid)
{
    return pid > 0 && kill(pid, 0) != 0 && errno == ESRCH;
}

/* Any other trouble with the path will not pass, and is left for the reader to name. */
static bool is_yet_to_come(const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 ? errno == ENOENT : S_ISREG(status.st_mode) && status.st_size == 0;
}

bool wait_for_trace(const char *path, bool is_patient)
{
    int waited = 0;
    while (is_yet_to_come(path) && (is_patient || waited < PATIENCE_MS)) {
        if (is_patient && waited == QUIET_MS)
            complain("waiting for a job to create %s; Ctrl-C ends the wait", path);
        poll(NULL, 0, waited < PATIENCE_MS ? QUICK_POLL_MS : SLOW_POLL_MS);
        waited += waited < PATIENCE_MS ? QUICK_POLL_MS : 0;
    }
    for (int more = 0; waited > 0 && more < PATIENCE_MS && !is_yet_to_come(path) && !looks_like_a_trace(path);
         more += QUICK_POLL_MS)
        poll(NULL, 0, QUICK_POLL_MS);
    return waited > 0;
}

typedef struct {
    double start; /* by which it is told from any other, also in a new file */
    bool is_over;
} launch_state;

/* The trace is not held open, so that the next gstrace finds it unused. */
static bool look_at_last_launch(char *path, launch_state *seen)
{
    *seen = (launch_state){0};
    job *files = job_open(&path, 1);
    bool ok = files && job_catch_up(files, false, &seen->start) != TRACE_UNREADABLE;
    launch last;
    int64_t id;
    seen->is_over = ok && job_last_launch(files, &last, &id) && (last.ended || writer_is_gone(writer_of(&last)));
    job_close(files);
    return ok;
}

/* Changes when a launch is added. Opening a trace may mean copying it, which is too much for every poll. */
typedef struct {
    struct timespec changed;
    off_t log_size;
} file_stamp;

static file_stamp stamp_of(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return (file_stamp){status.st_mtim, gs_part_size(path, GS_PART_WAL)};
}

static bool is_same_stamp(file_stamp a, file_stamp b)
{
    return a.changed.tv_sec == b.changed.tv_sec && a.changed.tv_nsec == b.changed.tv_nsec && a.log_size == b.log_size;
}

bool wait_for_next_launch(char *path)
{
    file_stamp known = stamp_of(path);
    launch_state first;
    if (!look_at_last_launch(path, &first))
        return false;
    if (first.is_over)
        complain("the latest launch in %s has ended; waiting for the next", path);
    for (launch_state now = first; now.is_over && now.start == first.start;) {
        poll(NULL, 0, SLOW_POLL_MS);
        file_stamp stamp = stamp_of(path);
        bool may_have_changed = stamp.log_size > 0 || !is_same_stamp(stamp, known);
        known = stamp;
        if (may_have_changed && looks_like_a_trace(path) && !look_at_last_launch(path, &now))
            return false;
    }
    return true;
}
