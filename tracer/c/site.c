#include "tracer/c/site.h"

#include "schemas/common/intern.h"
#include "tracer/runtime/recorder.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_PLACES = 1 << 16 }; /* bounds memory if a wrapper makes places up */

static bool is_source(const char *path, char found[PATH_MAX])
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && realpath(path, found);
}

/* __FILE__ is relative to where the compiler ran. That is mostly the program's folder or one above it, and failing
 * those the folder in which the program runs. */
static bool find_source(const char *file, char found[PATH_MAX])
{
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (file[0] != '/' && realpath("/proc/self/exe", folder)) {
        for (char *slash; (slash = strrchr(folder, '/'));) {
            *slash = '\0';
            snprintf(path, sizeof path, "%s/%s", folder, file);
            if (is_source(path, found))
                return true;
        }
    }
    return is_source(file, found);
}

/* NULL if there is no such line. The caller frees it. */
static char *read_line(const char *path, int number)
{
    FILE *source = fopen(path, "re");
    if (!source)
        return NULL;
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = -1;
    for (int line = 0; line < number && (length = getline(&text, &capacity, source)) >= 0; line++)
        ;
    fclose(source);
    if (length < 0) {
        free(text);
        return NULL;
    }
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

static int name_site(gs_place place)
{
    char path[PATH_MAX];
    if (!find_source(place.file, path))
        return gs_name_site(&(gs_site_row){.file = place.file, .line = place.line});
    char *text = read_line(path, place.line);
    int site = gs_name_site(
        &(gs_site_row){.file = path, .line = place.line, .source = text ? text + strspn(text, " \t") : NULL});
    free(text);
    return site;
}

int gs_site_of(gs_place place)
{
    static gs_intern_table places;
    static GS_ARRAY(int) sites; /* by place */
    static gs_bytes key;
    if (!place.file)
        return 0;
    key.count = 0;
    gs_bytes_add(&key, &place.line, sizeof place.line);
    gs_bytes_add(&key, place.file, strlen(place.file));
    int id = gs_intern_find(&places, key.items, key.count);
    if (id)
        return sites.items[id];
    if (places.last_id == MOST_PLACES || !GS_RESERVE(sites, (size_t)places.last_id + 2))
        return 0;
    id = gs_intern_add(&places, key.items, key.count);
    return sites.items[id] = name_site(place);
}

gs_call gs_call_at(gs_call_kind kind, gs_place place, uint32_t flags)
{
    return gs_call_of(kind, gs_site_of(place), flags | GS_DIRECT);
}
