#include "analyzer/export/atomic_file.h"

#include "analyzer/util/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct atomic_file {
    char *path, *hidden_path;
    FILE *stream;
    int error;
    bool in_scratch;
    atomic_file *older;
};

static atomic_file *volatile newest;
static char *volatile scratch;

static void remove_leftovers(void)
{
    for (const atomic_file *each = newest; each; each = each->older) {
        unlink(each->hidden_path);
        if (each->in_scratch)
            unlink(each->path);
    }
    if (scratch)
        rmdir(scratch);
}

static void remove_and_die(int signal_number)
{
    remove_leftovers();
    raise(signal_number);
}

static void arrange_removal(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    if (newest || scratch)
        return;
    atexit(remove_leftovers);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and is reported */
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction inherited, ours = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND};
        if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(fatal[i], &ours, NULL);
    }
}

static bool cannot_write(const char *path, int error)
{
    return complain("cannot write %s: %s", path, strerror(error));
}

atomic_file *atomic_file_open(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        complain("cannot write %s: it is %s", path, S_ISDIR(status.st_mode) ? "a folder" : "a special file");
        return NULL;
    }
    text hidden = {0};
    const char *name = base_name(path);
    text_add(&hidden, "%.*s.%s.%d.part", (int)(name - path), path, name, (int)getpid());
    atomic_file *made = allocate(1, sizeof *made);
    *made = (atomic_file){.path = copy_string(path),
                          .hidden_path = hidden.items,
                          .in_scratch = scratch && strncmp(path, scratch, strlen(scratch)) == 0,
                          .older = newest};
    arrange_removal();
    newest = made;
    made->stream = fopen(made->hidden_path, "wxe");
    return made->stream || cannot_write(path, errno) ? made : NULL;
}

void atomic_file_write(atomic_file *to, const void *bytes, size_t count)
{
    if (!to->error && count > 0 && fwrite(bytes, 1, count, to->stream) != count)
        to->error = errno;
}

bool atomic_file_close(atomic_file *written)
{
    if (fclose(written->stream) != 0 && !written->error)
        written->error = errno;
    written->stream = NULL;
    return !written->error || cannot_write(written->path, written->error);
}

bool atomic_file_publish(atomic_file *closed)
{
    return rename(closed->hidden_path, closed->path) == 0 || cannot_write(closed->path, errno);
}

bool make_folder(const char *path)
{
    text part = {0};
    bool ok = true;
    for (const char *end = path; ok && *end;) {
        end = strchrnul(end + 1, '/');
        part.count = 0;
        text_add(&part, "%.*s", (int)(end - path), path);
        ok = access(text_of(&part), F_OK) == 0 || mkdir(text_of(&part), 0777) == 0 ||
             complain("cannot make the folder %s: %s", text_of(&part), strerror(errno));
    }
    text_free(&part);
    return ok;
}

const char *scratch_folder(void)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    text path = {0};
    text_add(&path, "%s/gsanalyze-XXXXXX", parent);
    arrange_removal();
    if (mkdtemp(path.items))
        return scratch = path.items;
    complain("cannot make a scratch folder in %s: %s; set TMPDIR to another place", parent, strerror(errno));
    text_free(&path);
    return NULL;
}
