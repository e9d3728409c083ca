#include "analyzer/output/repository.h"

#include "analyzer/util/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In a worktree or a submodule, `.git` is a file. */
static bool is_a_root(const char *folder)
{
    text marker = {0};
    text_add(&marker, "%s/.git", folder);
    bool found = access(text_of(&marker), F_OK) == 0;
    text_free(&marker);
    return found;
}

char *repository_around(const char *path)
{
    char *folder = realpath(path, NULL);
    for (char *slash; folder && (slash = strrchr(folder, '/')); *slash = '\0') {
        if (is_a_root(folder))
            return folder;
    }
    free(folder);
    return NULL;
}

static const char *below(const char *root, const char *path)
{
    size_t length = root && path ? strlen(root) : 0;
    return length > 1 && strncmp(path, root, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

/* A script may have been started through a link to the repository, or be a link that leads out of it. */
char *repository_path(const char *root, const char *file)
{
    char *real = realpath(file, NULL);
    const char *inside = below(root, real) ? below(root, real) : below(root, file);
    char *path = copy_string(inside ? inside : real && *file != '/' ? real : file);
    free(real);
    return path;
}
