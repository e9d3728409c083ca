/* What forward.c has found out in a pass, from which blame.c answers. */
#ifndef GS_FORWARD_STATE_H
#define GS_FORWARD_STATE_H

#include "tracer/runtime/origin/birth.h"
#include "tracer/runtime/origin/habits.h"
#include "tracer/runtime/send/layer_rows.h"

enum {
    REMEMBERED_VALUES = 512, /* a link to an older value falls back on the scope's last bad one */
    MOST_CARRIED = 4
};

enum { MINUS_INF = 1, PLUS_INF = 2, NOT_A_NUMBER = 4 };

typedef enum { CLEAN, HARMLESS, MAYBE_MASK, HARMFUL } concern;

typedef struct {
    concern concern;
    gs_birth birth;
} taint;

typedef struct {
    gs_ticket ticket;
    double peak;
    unsigned kinds;
    bool is_prediction; /* a trained model gave it without a graph, or ops made it from such a value */
} known_value;

typedef struct {
    gs_scope scope;
    double input_peak, weight_peak;
    unsigned input_kinds;
    taint last_bad;
    gs_ticket last_bad_ticket;
    gs_ticket opened_after; /* the newest value that is older than the scope */
    bool has_input, took_a_prediction;
    bool took_parents_bad, has_computed_input, has_empty_input, has_clean_output, has_bad_output;
} open_scope;

/* A model's bad outputs. One that comes back as an input of the next pass, as a recurrent state does, is known by
 * its counts. */
typedef struct {
    struct {
        uint64_t inf_count, nan_count;
        gs_birth birth;
    } items[MOST_CARRIED];
    int count;
} bad_outputs;

typedef struct gs_forward gs_forward;

struct gs_forward {
    gs_layer_rows *rows;
    const gs_requests *plan;

    known_value values[REMEMBERED_VALUES];
    struct {
        gs_ticket ticket;
        taint taint;
    } taints[REMEMBERED_VALUES]; /* beside the values, so that clean ones neither touch this memory nor displace one */
    bad_outputs given, given_before;
    GS_ARRAY(open_scope) scopes;
    open_scope top; /* code outside any module */
    uint64_t returns;
    gs_ticket newest;

    gs_habits habits;
    bool had_healthy_update;

    struct {
        gs_ticket latest;     /* the birth of the last bad output of a model without a graph */
        gs_birth consequence; /* the first that mattered */
    } evaluation;

    struct {
        bool ended, ran_a_model, evaluated_a_model;
        int unread_input;     /* of the outermost module that is running */
        int input_with_nan;   /* likewise */
        gs_ticket last_batch; /* the newest value that is older than the last call of a model on a batch */
        int bad_root;         /* the outermost module that gave top.last_bad */
        int64_t bad_reruns;   /* of that module, each after a bad output */
        bool bad_root_reran, bad_root_no_grad, bad_root_has_nan;
        gs_birth first_bad_output; /* of a model with a graph */
        gs_birth buried_nan, bad_output_grad;
        gs_buried_inf buried_inf;
        int last_clean_output_grad;
    } pass;
};

static inline open_scope *scope_at(gs_forward *self, size_t levels_up)
{
    return levels_up < self->scopes.count ? &self->scopes.items[self->scopes.count - 1 - levels_up] : &self->top;
}

static inline taint taint_of(gs_forward *self, gs_ticket producer)
{
    size_t slot = producer % REMEMBERED_VALUES;
    return producer && self->taints[slot].ticket == producer ? self->taints[slot].taint : (taint){0};
}

/* A bad value that nothing explains. `tensor` is 0 unless it is the output of the scope. */
taint gs_taint_born_in(gs_forward *self, const open_scope *place, const known_value *seen, int tensor);

/* Whether a value of these kinds is explained by the taint, which is adjusted to it. */
bool gs_taint_explains(taint *from, unsigned kinds);

#endif
