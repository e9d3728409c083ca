/* Decides what to look at more closely. The live side obeys.
 *
 * A healthy step takes the fewest probes that give its numbers. Audits check now and then that this misses nothing,
 * and an incident arms op-level watching where it was seen, until that has given its answer. */
#ifndef GS_PLAN_H
#define GS_PLAN_H

#include "tracer/runtime/origin/birth.h"
#include "tracer/runtime/send/step_clock.h"

typedef struct gs_planner gs_planner;

/* What the user has asked for. */
typedef struct {
    bool probe_layers, check_precision, keep_batches;
    int64_t first_watched, last_watched; /* the trainer's steps; 0 for none */
} gs_orders;

gs_planner *gs_planner_new(const gs_orders *orders);

const gs_requests *gs_plan_requests(const gs_planner *self);

/* Arms or disarms for this birth, and gives the id of the most exact origin known for it. */
int gs_plan_origin(gs_planner *self, const gs_birth *birth, double scale);

/* Whether a scaled gradient of this size needs a scale that the rest of the training could not live with. */
bool gs_plan_is_beyond_backing_off(const gs_planner *self, double peak, double scale);

/* NaN if unknown. */
void gs_plan_healthy_gradients(gs_planner *self, double unscaled_peak);

void gs_plan_end_update(gs_planner *self, bool incident, bool new_pattern);

/* Whenever the clock has moved. */
void gs_plan_follow_clock(gs_planner *self, const gs_step_clock *clock);

/* Whether watched steps may begin or end before results that are still on a device have come. */
bool gs_plan_is_near_watched_steps(const gs_planner *self, int64_t next_step);

/* A model without a graph has given out inf or NaN. */
void gs_plan_watch_evaluation(gs_planner *self);

/* Such an output has been seen to matter. */
void gs_plan_settle_evaluation(gs_planner *self);

/* Whether there has been just one, which came too late to see what became of it. */
bool gs_plan_missed_an_evaluation(const gs_planner *self);

/* In a long streak of incidents the state is scanned ever more rarely. */
bool gs_plan_scan_is_due(gs_planner *self);

/* After each of the next few healthy updates. */
void gs_plan_audit_state(gs_planner *self);

/* Each of these lasts for good. */
void gs_plan_check_edits(gs_planner *self);
void gs_plan_hash_weights(gs_planner *self);

void gs_plan_count_edit_without_line(gs_planner *self);
void gs_plan_want_scan(gs_planner *self, bool wanted);
void gs_plan_want_sample(gs_planner *self, bool wanted);

#endif
