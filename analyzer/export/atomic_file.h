/* Files that appear whole or not at all, and scratch folders. Whatever has not been published is removed when the
 * program exits or is interrupted. A function that fails has said why. */
#ifndef ANALYZER_ATOMIC_FILE_H
#define ANALYZER_ATOMIC_FILE_H

#include "analyzer/util/base.h"

typedef struct atomic_file atomic_file;

/* Written beside `path` under a hidden name. NULL on failure. They live as long as the program. */
atomic_file *atomic_file_open(const char *path);

/* A failure is kept for atomic_file_close to report. */
void atomic_file_write(atomic_file *to, const void *bytes, size_t count);

bool atomic_file_close(atomic_file *written);

/* Gives a closed atomic file its name. In a scratch folder, it is still removed at the end. */
bool atomic_file_publish(atomic_file *closed);

/* With its parents. It may be there already. */
bool make_folder(const char *path);

/* The path of a new private folder under $TMPDIR, or NULL. */
const char *scratch_folder(void);

#endif
