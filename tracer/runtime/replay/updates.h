/* Keeps an account of each optimizer's gradients, and turns it into calls and updates. */
#ifndef GS_UPDATES_H
#define GS_UPDATES_H

#include "tracer/runtime/origin/incident.h"
#include "tracer/runtime/replay/loss.h"

typedef struct gs_updates gs_updates;

gs_updates *gs_updates_new(const gs_origins *origins, gs_layer_rows *rows);

typedef struct {
    gs_ticket ticket;
    int slot, tensor;
    float share;
    bool present;
    double factor; /* of a gradient that an optimizer is given, or of a term */
} gs_probed;

typedef enum {
    GS_MEASURE_BACKWARD, /* the first look after a backward pass */
    GS_MEASURE_LIBRARY,  /* after a call whose effect cannot be derived */
    GS_MEASURE_BY_HAND,
    GS_MEASURE_CHECK,    /* nothing should have changed */
    GS_MEASURE_LEFTOVERS /* an optimizer may change or clear gradients as it uses them; only clearing counts */
} gs_measure_reason;

typedef struct {
    gs_call call;
    int slot;
    gs_measure_reason reason;
    gs_ticket tickets[3];
    uint64_t serial;
    /* For a call that may end an update. */
    bool sampled, sharded;
    int64_t collective, elapsed_ms;
} gs_loop_event;

void gs_updates_gradient(gs_updates *self, const gs_probed *probed);
void gs_updates_begin_weights(gs_updates *self, int slot);
void gs_updates_weight(gs_updates *self, const gs_probed *probed);

void gs_updates_added_term(gs_updates *self, const gs_probed *probed);
void gs_updates_addition(gs_updates *self, const gs_call *call, uint32_t slots);

void gs_updates_backward(gs_updates *self, const gs_backward *pass, const gs_loss *loss);

void gs_updates_open(gs_updates *self, const gs_loop_event *event);
void gs_updates_measured(gs_updates *self, const gs_loop_event *event);
void gs_updates_call(gs_updates *self, const gs_loop_event *event);
void gs_updates_hooked(gs_updates *self, const gs_loop_event *event);
void gs_updates_unscale(gs_updates *self, const gs_loop_event *event);
void gs_updates_begin_clip(gs_updates *self, const gs_loop_event *event);
void gs_updates_end_clip(gs_updates *self, const gs_loop_event *event);
void gs_updates_given_gradient(gs_updates *self, const gs_probed *probed);
void gs_updates_managed(gs_updates *self, const gs_loop_event *event);
void gs_updates_zero(gs_updates *self, const gs_loop_event *event);
void gs_updates_step(gs_updates *self, const gs_loop_event *event);
void gs_updates_end(gs_updates *self, const gs_loop_event *event);

bool gs_updates_has_incident(const gs_updates *self, int slot);
bool gs_updates_have_begun(const gs_updates *self);

/* Records the origins that no update has taken. */
void gs_updates_finish(gs_updates *self);

#endif
