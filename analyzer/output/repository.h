/* Paths as a forge knows them: from the root of the repository. */
#ifndef ANALYZER_REPOSITORY_H
#define ANALYZER_REPOSITORY_H

/* The nearest folder that has a `.git`, at or above the absolute path; or NULL. The caller frees it. */
char *repository_around(const char *path);

/* The path from `root` if the file lies below it, and otherwise the absolute one. `root` may be NULL. The caller frees
 * the result. */
char *repository_path(const char *root, const char *file);

#endif
