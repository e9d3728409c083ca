/* What a run would have done under other scaler settings: one pass over the trace, in fixed memory. */
#ifndef ANALYZER_WHATIF_FORECAST_H
#define ANALYZER_WHATIF_FORECAST_H

#include "analyzer/whatif/candidates.h"

typedef struct {
    const process *lead;
    evidence seen;
    lane_counts recorded; /* of the first optimizer */
    int64_t recorded_underflowed;
    int64_t first_departure; /* the step at which the recorded scale leaves the recorded policy, or -1 */
    bool is_ranking;
    LIST(prediction) predictions; /* best first; none if the trace has no peaks */
} forecast;

/* With NULL for `changes`, it ranks settings of its own choice. False after saying why the trace is unusable. */
bool forecast_make(attempt *run, const policy *changes, forecast *out);
void forecast_free(forecast *unused);

/* Whether nothing was computed in fp16. No settings are ranked then. */
bool forecast_needs_no_scaler(const forecast *of);

#endif
