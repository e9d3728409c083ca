/* All that an analysis keeps about one process. */
#ifndef ANALYZER_OBSERVER_H
#define ANALYZER_OBSERVER_H

#include "analyzer/engine/finding.h"
#include "analyzer/engine/rule.h"
#include "analyzer/model/loss.h"
#include "analyzer/model/order.h"

enum { TALLIED_OPTIMIZERS = 64, LISTED_OVERFLOWS = 6 };

enum { STATE_SCOPES = PER_SCALER + 1, STATE_SLOTS = LOOP_OPTIMIZERS };
_Static_assert((int)MODELLED_SCALERS <= STATE_SLOTS, "each scaler needs a slot for the rules' states");

/* A scale that has lasted for so many applied updates in a row has found its level. */
enum { SETTLING_UPDATES = 10 };

/* One optimizer's updates on one rank. */
typedef struct {
    int optimizer, scaler;
    int64_t steps, skipped, last_step;
    int64_t first_trainer_step, last_trainer_step;
    double first_scale, last_scale; /* the last is the one that the next update would carry */
    uint64_t recent_skips;          /* a bit for each of the last 64 updates */
    int64_t steady_updates;         /* applied in a row at the last scale */
    int last_change;                /* of the scale: 1 up, -1 down, or 0 if there was none */
    bool has_norm;                  /* of any update's gradients */
    int64_t idle_updates; /* applied at a rate that their schedule had set to all but 0, since the last that was not */
    double peak_rate;
    certainty certainty; /* the least of all its records: only the placement, the summary and hidden skips */
} tally;

/* Overflows that backing off cured. */
typedef struct {
    int64_t count;
    int64_t steps[LISTED_OVERFLOWS];
    int optimizers[LISTED_OVERFLOWS]; /* whose steps they are */
} overflow_list;

typedef struct observer {
    process *process;
    loss_model losses;
    growth growth;
    LIST(tally) tallies;
    overflow_list start_up, routine;
    int64_t clean_ticks; /* in a row */
    int64_t passes_since_step, most_passes_before_a_step;
    bool is_past_start_up;
    bool saw_training, saw_scaler, saw_disabled_scaler, saw_refused_scaler, saw_layer_rows;
    LIST(const char *) unjudged; /* what rules have said under coverage */
    const char *unchecked;       /* the first such gap that decides the verdict, as a clause */
    LIST(const char *) untraced; /* what the tracer has recognised and cannot follow */
    LIST(gs_call) lost_guards;
    LIST(const layer *) outputs; /* in the order in which they ran on the first update that has rows */
    const site *stray_step_site; /* where the script itself steps an optimizer that a library has wrapped */
    bool checked_precision;      /* it ran under --precision */
    checkpoint checkpoint;
    bool restored_an_optimizer; /* before its first update */
    const char *crash;
    const site *crash_site;

    /* The large parts come last, so that the rest shares a few cache lines. */
    unsigned char *rule_states[STATE_SLOTS][STATE_SCOPES]; /* made when a slot is first used */
    scaler_set scalers;
    loop loop;
    call_order order;
} observer;

#endif
