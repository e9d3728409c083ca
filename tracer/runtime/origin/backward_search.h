/* After a backward overflow: finds the node whose inf or NaN reaches a parameter, and whether any scale cures it.
 *
 * A node that makes a bad result from finite gradients is a birth, which is carried along the graph's edges.
 * So is a leap, which is still finite in fp32 and becomes inf where the graph returns to fp16. */
#ifndef GS_BACKWARD_SEARCH_H
#define GS_BACKWARD_SEARCH_H

#include "tracer/runtime/origin/birth.h"

typedef struct gs_search gs_search;

/* A node that ran so near a pole that it has multiplied the gradient a millionfold, as a division by an epsilon does.
 */
typedef struct {
    gs_origin origin; /* with GS_PHASE_NONE there is none */
    double given_peak;
    double peak; /* the last that was finite */
} gs_leap;

typedef struct {
    gs_origin origin;
    gs_leap leap; /* on the way to it */
} gs_found_birth;

/* The first gs_derivative of a pass that was not finite, although its root was. */
typedef struct {
    gs_birth call; /* with GS_PHASE_NONE if there was none */
    gs_found_birth node;
    bool is_scaled;
} gs_bad_derivative;

gs_search *gs_search_new(void);

typedef struct {
    gs_ticket ticket;
    gs_singularity singularity;
    int id;
} gs_probed_argument;

/* What a front end has reported. */
void gs_search_see_argument(gs_search *self, const gs_probed_argument *seen);
void gs_search_see_node(gs_search *self, const gs_search_node *added);
void gs_search_see_value(gs_search *self, const gs_search_value *value);
void gs_search_see_derivative(gs_search *self, const gs_derivative *taken);

/* Gives it once. */
gs_bad_derivative gs_search_take_derivative(gs_search *self);

/* The worst birth that has reached a parameter, or one with GS_PHASE_NONE. Forgets the nodes. */
gs_found_birth gs_search_finish(gs_search *self);

#endif
