/* Boils a trace down to what a replay needs: for each update, what is known of its gradients without their scale,
 * and what the script did to the scaler before it. All ranks' records of an update become one observation. */
#ifndef ANALYZER_WHATIF_HISTORY_H
#define ANALYZER_WHATIF_HISTORY_H

#include "analyzer/model/library.h"
#include "analyzer/model/scaler.h"
#include "analyzer/whatif/policy.h"

/* Each optimizer's gradients are a series of their own. Those that come too late for a lane share the last. */
enum { LANES = 4 };

typedef enum {
    PEAK_MEASURED,
    PEAK_UNKNOWN,    /* applied, but unreadable or zero */
    PEAK_OVERFLOWED, /* so it is only bounded */
    PEAK_INCURABLE,
    PEAK_AFTER_RUIN /* skipped because a vanishing scale had destroyed the weights */
} peak_kind;

typedef enum { SCALER_CONTINUES, SCALER_IS_NEW, SCALER_IS_RESTORED } scaler_start;

/* What happened to a scaler since its last observation, in this order. */
typedef struct {
    int turns;             /* calls of update() that went by the rule */
    bool is_set;           /* update() was given a scale */
    double floor, ceiling; /* the scale that it was raised or lowered to; 0 if it was not */
    scaler_start start;
} scaler_events;

typedef struct {
    int64_t step;
    int lane, scaler_slot;
    scaler_events before;
    policy recorded;
    bool has_scaler; /* else `recorded` is a guess */
    double scale;
    bool skipped, nan_loss;

    peak_kind kind;
    bool in_backward, may_be_incurable;
    double limit;       /* measured: the scale at which the largest gradient that was seen would overflow */
    double least_scale; /* under which some layer's gradients underflow; 0 if unknown */
    int microbatches, ranks;
} observation;

typedef struct {
    int optimizer;
    int64_t updates, skipped, incurable, bounded, after_ruin;
} lane_counts;

/* What the predictions rest on. */
typedef struct {
    lane_counts lanes[LANES];
    int lane_count;
    int first_lane;            /* that of the optimizer which a report's summary describes */
    int64_t updates, skipped;  /* of all lanes */
    int64_t measured, in_fp16; /* updates of any lane that have a peak, and those among them in fp16 */
    bool saw_nan_loss, saw_underflow_sample, saw_gap;
    bool born_of_weights; /* a forward pass or a state failed after updates had been applied */
    bool without_scaler, resumed, misapplied_scale, set_by_hand;
    int microbatches, ranks; /* the most */
    int64_t ruin_step;       /* or -1 */
    const origin *incurable_origin;
    policy recorded; /* of the first update */
    library library;
} evidence;

typedef struct {
    evidence seen;
    process *lead;
    scaler_set scalers;
    scaler_events pending[MODELLED_SCALERS];
    policy policies[MODELLED_SCALERS];
    double last_raise, standing_floor; /* of the scale, by the script */
    uint32_t precisions;               /* GS_IN_FP16 and GS_IN_BF16, of the forward passes so far */
    double sampled_ratio[LANES];       /* of the last sample's largest gradient to the peak that every update records */
    double least_scale;
    bool has_scaled; /* a scaler has scaled a loss */
} history;

history history_of(const attempt *run);

/* False if the round holds no update. */
bool history_observe(history *so_far, const round_of_records *round, observation *out);

#endif
