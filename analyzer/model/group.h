/* The microbatches of an update: the passes that compute one loss, from one place, each on a batch of its own. */
#ifndef ANALYZER_GROUP_H
#define ANALYZER_GROUP_H

#include "analyzer/model/loop.h"

typedef struct {
    const gs_call *first; /* NULL if the gradients are not a plain sum of known passes */
    int size;
    bool all_means;
    bool one_value; /* as when each pass takes one chunk's part of a contrastive loss over the whole batch */
    double weight;  /* of each, with any division by hand; NaN if they differ or are unknown */
    double least_count, most_count; /* of the elements that each is a mean of; NaN if unknown */
    double most_weight;             /* `weight`, or an upper bound where a clamp may hide a division */
} group;

/* The largest group in the gradients. */
group group_in(const loop *model, const gradients *of);

/* The step itself; or for the end of a closure, the step that it ran in. NULL if that step was not recorded. */
const gs_call *step_of_use(const record *in, const gs_call *use);

#endif
