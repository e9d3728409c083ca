/* What is known of each layer that an export names, found by its model and name. */
#ifndef ANALYZER_PLACES_H
#define ANALYZER_PLACES_H

#include "analyzer/csv/csv.h"
#include "analyzer/plot/bins.h"
#include "analyzer/trace/trace.h"

enum { PHASE_UNKNOWN = COUNT_OF(phase_names), PHASES };

typedef enum { FORWARD, BACKWARD, DIRECTIONS } direction;

typedef struct {
    bins peaks, overflows; /* of the tensors that were finite, and of those that were not */
    bool has_earlier;      /* a sample before the steps that are wanted; the last one is kept */
    int64_t earlier_step;
    double earlier_peak; /* inf if it overflowed */
} tensor_history;

/* The gradients of a layer's parameters in one update on one rank, while its rows are read. */
typedef struct {
    bool is_open, is_in_zoom;
    int64_t rank, optimizer, step, drawn_step;
    double squares; /* inf if one of them overflowed */
} norm_sum;

typedef struct {
    char *model, *name; /* both empty outside any module */
    bool computes_in_fp16;
    tensor_history tensors[DIRECTIONS];
    tensor_history norms; /* its `peaks` are the norms of all its parameters' gradients together */
    norm_sum sum;
    bins births[PHASES];
    char *ops[PHASES]; /* the first that was named, or NULL */
} layer_history;

/* Starts as {0}. */
typedef struct {
    LIST(layer_history *) list; /* as they were first met */
    layer_history **slots;
} places;

/* Finds or adds it. NULL after saying that the row names one layer too many. */
layer_history *places_find(places *in, const char *model, const char *name, const csv *row);

void tensor_history_free(tensor_history *unused);
void places_free(places *unused);

#endif
