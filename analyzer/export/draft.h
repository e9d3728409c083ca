/* Files that appear whole or not at all, and scratch folders. Whatever has not been published is removed when the
 * program exits or is interrupted. A function that fails has said why. */
#ifndef ANALYZER_DRAFT_H
#define ANALYZER_DRAFT_H

#include "analyzer/util/base.h"

typedef struct draft draft;

/* Written beside `path` under a hidden name. NULL on failure. Drafts live as long as the program. */
draft *draft_open(const char *path);

/* A failure is kept for draft_close to report. */
void draft_write(draft *to, const void *bytes, size_t count);

bool draft_close(draft *written);

/* Gives a closed draft its name. In a scratch folder, it is still removed at the end. */
bool draft_publish(draft *closed);

/* The path of a new private folder under $TMPDIR, or NULL. */
const char *scratch_folder(void);

#endif
