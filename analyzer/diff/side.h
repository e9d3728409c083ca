/* One of the two runs of a comparison, read one update at a time while the rules watch. */
#ifndef ANALYZER_DIFF_SIDE_H
#define ANALYZER_DIFF_SIDE_H

#include "analyzer/engine/analysis.h"

enum { KEPT_CALLS = 16 };

/* The calls that act on gradients, weights or the scale, whatever their lines. */
typedef struct {
    uint64_t hash;
    size_t count;
    gs_call_kind kinds[KEPT_CALLS]; /* the first ones */
} call_list;

typedef struct {
    const char *path;
    analysis *analysis;
    bool ended, failed;
    int64_t updates;        /* read so far */
    round_of_records round; /* the update that was read last */
    call_list calls;        /* of its lowest rank, since the update before */

    /* Of the first optimizer on the lowest rank, as in a report's summary. Norms are of applied updates. */
    series true_norms, applied_norms;
    double largest_norm, last_loss;
} side;

/* The attempt and the path stay the caller's. */
side side_of(attempt *run, const char *path);
void side_free(side *unused);

/* Reads on to the next update, or sets `ended`. */
void side_advance(side *of);

/* After the last update. False after saying why the run is unusable. */
bool side_finish(side *of);

/* "backward, unscale, clip, step" */
void call_list_describe(const call_list *calls, text *out);

#endif
