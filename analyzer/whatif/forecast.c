#include "analyzer/whatif/forecast.h"

#include "analyzer/util/progress.h"
#include "analyzer/util/series.h"
#include "analyzer/whatif/candidates.h"
#include "analyzer/whatif/replay.h"

#include <stdlib.h>
#include <string.h>

/* The end of a full window is played with the next, so that the last window is never too short to judge. */
enum { OVERLAP = WINDOW / 8 };

typedef struct {
    history history;
    window window;
    control control;
    LIST(scenario) scenarios;
} workshop;

static void play(workshop *work, size_t count)
{
    window *updates = &work->window;
    limits_estimate(updates);
    if (work->scenarios.count == 0) {
        policy candidates[MOST_CANDIDATES];
        for (size_t i = 0, found = candidates_for(updates, candidates); i < found; i++)
            *LIST_PUSH(work->scenarios) = scenario_of(&candidates[i]);
    }
    control_play(&work->control, updates, count);
    for (size_t i = 0; i < work->scenarios.count; i++)
        scenario_play(&work->scenarios.items[i], &work->control, updates, count);
    updates->count -= count;
    memmove(updates->observations, updates->observations + count, updates->count * sizeof(observation));
}

static bool play_all(workshop *work, attempt *run)
{
    window *updates = &work->window;
    progress shown = {.what = "Replaying step"};
    round_of_records next;
    int status;
    while ((status = attempt_next(run, READ_ALL, &next)) > 0) {
        updates->count += history_observe(&work->history, &next, &updates->observations[updates->count]);
        if (updates->count == WINDOW)
            play(work, WINDOW - OVERLAP);
        progress_show(&shown, next.records[0]->step);
    }
    progress_end(&shown);
    if (status == 0 && updates->count == 0)
        return complain("run %d holds no update to replay", run->number);
    if (status == 0)
        play(work, updates->count);
    return status == 0;
}

static estimate estimate_of(double counts[DRAWS])
{
    double likely = median_of(counts, DRAWS);
    return (estimate){(int64_t)likely, (int64_t)counts[0], (int64_t)counts[DRAWS - 1]};
}

static prediction prediction_of(const scenario *played, const evidence *seen)
{
    double skipped[DRAWS], other_skipped[DRAWS] = {0}, underflowed[DRAWS];
    int first = seen->first_lane;
    for (int draw = 0; draw < DRAWS; draw++) {
        const rerun *each = &played->reruns[draw];
        skipped[draw] = (double)each->skipped[first];
        underflowed[draw] = (double)each->underflowed[first];
        for (int lane = 0; lane < LANES; lane++)
            other_skipped[draw] += lane == first ? 0 : (double)each->skipped[lane];
    }
    prediction made = {.settings = played->first,
                       .is_recorded = !seen->without_scaler && played->first.init_scale == seen->recorded.init_scale &&
                                      policy_moves_alike(&played->first, &seen->recorded),
                       .skipped = estimate_of(skipped),
                       .other_skipped = estimate_of(other_skipped),
                       .underflowed = estimate_of(underflowed)};
    const rerun *typical = played->reruns;
    while (typical->skipped[first] != made.skipped.likely)
        typical++;
    made.abort_step = typical->abort_step;
    made.ruin_step = typical->ruin_step;
    made.last_scale = typical->last_scale[first];
    return made;
}

bool forecast_needs_no_scaler(const forecast *of)
{
    return of->seen.measured > 0 && of->seen.in_fp16 == 0;
}

bool forecast_make(attempt *run, const policy *changes, forecast *out)
{
    workshop *work = allocate(1, sizeof *work);
    work->history = history_of(run);
    control_start(&work->control);
    if (changes)
        *LIST_PUSH(work->scenarios) = scenario_of(changes);
    bool ok = play_all(work, run);

    const evidence *seen = &work->history.seen;
    *out = (forecast){.lead = work->history.lead,
                      .seen = *seen,
                      .recorded = seen->lanes[seen->first_lane],
                      .recorded_underflowed = work->control.run.underflowed[seen->first_lane],
                      .first_departure = work->control.first_departure,
                      .is_ranking = !changes};
    bool can_predict = seen->measured > 0 || (seen->skipped == seen->updates && out->recorded.incurable > 0);
    can_predict &= !(out->is_ranking && forecast_needs_no_scaler(out));
    for (size_t i = 0; ok && can_predict && i < work->scenarios.count; i++)
        *LIST_PUSH(out->predictions) = prediction_of(&work->scenarios.items[i], seen);
    if (out->is_ranking)
        out->predictions.count = candidates_rank(out->predictions.items, out->predictions.count);
    free(work->scenarios.items);
    free(work);
    return ok;
}

void forecast_free(forecast *unused)
{
    free(unused->predictions.items);
}
