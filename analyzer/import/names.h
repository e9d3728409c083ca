/* What trainers call the numbers that they log: in a line of text, as a CSV column or as a TensorBoard tag. */
#ifndef ANALYZER_IMPORT_NAMES_H
#define ANALYZER_IMPORT_NAMES_H

#include "analyzer/util/base.h"

typedef enum {
    ROLE_STEP,
    ROLE_SCALE,
    ROLE_SKIPS,
    ROLE_LOSS,
    ROLE_NORM,
    ROLE_RATE,
    ROLE_EPOCH,
    NUMBER_ROLES, /* the rest say whose numbers a row of a table holds */
    ROLE_RUN = NUMBER_ROLES,
    ROLE_RANK,
    ROLE_OPTIMIZER,
    ROLES
} role;

enum {
    NAME_IS_VAGUE = 1 << 0, /* other things than a loss scale have it too, so the values must look like one */
    NAME_OF_LOG2 = 1 << 1,  /* the value is the scale's logarithm */
    NAME_IN_TEXT = 1 << 2,  /* it has this meaning only in a line of text */
    NAME_IN_TABLE = 1 << 3  /* or only as a column or a tag */
};

typedef struct {
    const char *name;
    role role;
    unsigned traits;
} known_name;

/* NULL if the name means nothing here, or has one of the `unwanted` traits. Case and punctuation do not count, nor does
 * a prefix such as "my-run - " or "train/". A series of the validation means nothing. */
const known_name *name_meaning(const char *name, unsigned unwanted);

/* Whether `name` is to be preferred to `rival`, which has the same role or is NULL. */
bool name_is_better(const known_name *name, const known_name *rival);

/* "val", "Test", "Evaluating" and the like. */
bool is_validation_word(const char *start, size_t length);

#endif
