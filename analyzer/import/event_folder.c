#include "analyzer/import/event_folder.h"

#include "analyzer/util/text.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

enum { DEEPEST_RUN = 3 /* folders down, as in OUTPUT/lightning_logs/version_0 */ };

/* Finds the event files that lie least deep. */
static bool find_files(const char *folder, glob_t *found)
{
    text pattern = {0};
    for (const char *at = folder; *at; at++)
        text_add(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    int status = GLOB_NOMATCH;
    for (int depth = 0; depth <= DEEPEST_RUN && status == GLOB_NOMATCH; depth++) {
        text files = {0};
        text_add(&files, "%s/*tfevents*", text_of(&pattern));
        status = glob(text_of(&files), 0, NULL, found);
        text_free(&files);
        text_add(&pattern, "/*");
    }
    text_free(&pattern);
    return status == 0 || complain("%s is a folder with no TensorBoard event file; give the log file itself", folder);
}

static bool are_of_one_run(const char *folder, const glob_t *found)
{
    const char *first = found->gl_pathv[0], *last = found->gl_pathv[found->gl_pathc - 1];
    int length = (int)(base_name(first) - first), last_length = (int)(base_name(last) - last);
    return (length == last_length && memcmp(first, last, (size_t)length) == 0) ||
           complain("%s holds several runs; give one, such as %.*s", folder, last_length - 1, last);
}

static bool append(FILE *to, const char *path)
{
    FILE *from = fopen(path, "rbe");
    char chunk[BUFSIZ];
    size_t length = sizeof chunk;
    while (from && length == sizeof chunk)
        length = fwrite(chunk, 1, fread(chunk, 1, sizeof chunk, from), to);
    bool copied = (from && !ferror(from) && fflush(to) == 0 && !ferror(to)) ||
                  complain("cannot read %s: %s", path, strerror(errno));
    if (from)
        fclose(from);
    return copied;
}

static FILE *join(const glob_t *found)
{
    FILE *joined = tmpfile();
    if (!joined)
        complain("cannot make a temporary file: %s", strerror(errno));
    for (size_t i = 0; joined && i < found->gl_pathc; i++) {
        if (!append(joined, found->gl_pathv[i])) {
            fclose(joined);
            return NULL;
        }
    }
    return joined;
}

line_reader *log_open(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return lines_open(path);
    glob_t found = {0};
    FILE *joined = find_files(path, &found) && are_of_one_run(path, &found) ? join(&found) : NULL;
    globfree(&found);
    text name = {0};
    text_add(&name, "%s", path);
    while (name.count > 1 && name.items[name.count - 1] == '/')
        name.items[--name.count] = '\0';
    line_reader *lines = joined ? lines_of_file(joined, text_of(&name)) : NULL;
    text_free(&name);
    return lines;
}
