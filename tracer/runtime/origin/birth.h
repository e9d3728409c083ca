/* The first inf or NaN of an incident, as far as it is known. */
#ifndef GS_BIRTH_H
#define GS_BIRTH_H

#include "schemas/fp16.h"
#include "tracer/runtime/recorder.h"

/* How much is known of a birth in a gs_derivative. */
typedef enum { GS_NO_DERIVATIVE, GS_DERIVATIVE_CALL, GS_DERIVATIVE_NODE } gs_derivative_part;

/* One with GS_PHASE_NONE is none. */
typedef struct {
    gs_origin origin;
    gs_ticket ticket;
    double input_peak;
    double weight_peak; /* of the parameters among a watched op's arguments; else 0 */
    double leap_peak;   /* see backward_search.h; else 0 */
    uint64_t inf_count, nan_count;
    int pass;           /* of its update, counted from 1; 0 if unknown */
    int earlier_module; /* the first that overflowed before it in the pass, and may have a part in the loss too; or 0 */
    int unlinked_in;    /* an input's NaN: the module whose own code is only assumed to have passed it on; or 0 */
    int beside_input;   /* else: an argument of the model that held NaN too, and did not lead to this; or 0 */
    struct {
        int user;  /* the module whose code used it as it was */
        int taker; /* the first layer with weights that it spoilt, or 0 */
    } gaps;        /* of an input that holds NaN on healthy steps too; else {0} */
    gs_derivative_part derivative;
    bool after_model;     /* an input that was first seen after a model had run, so the loss's code may have made it */
    bool without_weights; /* made by an op from values that depend on no parameter */
    bool after_health;    /* earlier updates have gone without it, and were sound */
    bool is_wide;         /* an op gave it in another type than fp16 */
    bool of_nothing;      /* its op or module was given a tensor with no elements, and no other number than 0 */
    bool of_minus_inf;    /* its op was given -inf, and no other value that is not finite; or see GS_OF_MINUS_INF */
    bool only_by_inf;     /* an input's NaN is there on healthy steps too, and its inf is not */
    bool maybe_mask;      /* it is -inf alone, or follows from that: a mask, or else a fault such as log(0) */
} gs_birth;

/* The last layer with weights that took inf, or a number that is inf in fp16, and gave inf; and where that was born.
 * A tanh or a clamp may make it finite again. */
typedef struct {
    gs_birth birth;
    int module;
} gs_buried_inf;

#endif
