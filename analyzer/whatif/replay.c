#include "analyzer/whatif/replay.h"

#include <math.h>
#include <string.h>

static const rerun FRESH_RERUN = {.abort_step = -1, .ruin_step = -1};

scenario scenario_of(const policy *changes)
{
    scenario fresh = {.changes = *changes};
    for (int draw = 0; draw < DRAWS; draw++)
        fresh.reruns[draw] = FRESH_RERUN;
    return fresh;
}

void control_start(control *fresh)
{
    fresh->run = FRESH_RERUN;
    fresh->first_departure = -1;
}

static void take_turns(played_scaler *own, const policy *rule, int turns)
{
    for (int turn = 0; turn < turns && !(own->nan_loss && rule->holds_on_nan_loss); turn++)
        policy_turn(rule, &own->state, own->overflowed && turn == 0);
    own->overflowed = own->nan_loss = false;
}

/* Does to the scaler what the script did before this update. */
static played_scaler *prepare(rerun *run, const policy *rule, const observation *next)
{
    played_scaler *own = &run->scalers[next->scaler_slot];
    const scaler_events *events = &next->before;
    if (events->start == SCALER_IS_NEW || !run->started) {
        *own = (played_scaler){.state = policy_start(rule)};
    } else if (events->start == SCALER_IS_RESTORED && next->scaler_slot != run->last_slot) {
        *own = run->scalers[run->last_slot]; /* the checkpoint is the rerun's own, saved after its last turn */
        take_turns(own, rule, 1);
    }
    if (events->turns > 0 || events->is_set)
        take_turns(own, rule, events->turns);
    if (events->floor > own->state.scale)
        own->state.scale = events->floor;
    if (events->ceiling > 0 && events->ceiling < own->state.scale)
        own->state.scale = events->ceiling;
    run->started = true;
    run->last_slot = next->scaler_slot;
    return own;
}

static void count_update(rerun *run, played_scaler *own, const observation *next, bool skipped)
{
    own->overflowed |= skipped;
    run->skipped[next->lane] += skipped;
    run->underflowed[next->lane] += !skipped && own->state.scale < next->least_scale;
    run->last_scale[next->lane] = own->state.scale;
}

void control_play(control *check, const window *of, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const observation *next = &of->observations[i];
        played_scaler *own = prepare(&check->run, &next->recorded, next);
        double expected = own->state.scale;
        bool departs = islessgreater(expected, next->scale);
        if (departs) {
            own->state.scale = next->scale;
            own->state.clean = 0;
        }
        if (departs && next->has_scaler && check->first_departure < 0)
            check->first_departure = next->step;
        check->departures[i].expected_scale = departs && next->has_scaler ? expected : NAN;
        check->departures[i].found = own->state;
        count_update(&check->run, own, next, next->skipped);
    }
}

/* A skip holds the weights back while the data moves on: the batch is this update's, the trend an earlier one's. */
static double limit_for(const rerun *run, int draw, const window *of, size_t index)
{
    const limits *own = &of->limits[index];
    if (!run->parted)
        return own->exact[draw];
    int lane = of->observations[index].lane;
    const trend *usual = &of->trends[lane];
    int applied = own->applied - run->delay[lane];
    applied = applied < 0 ? 0 : applied > usual->last ? usual->last : applied;
    return own->parted[draw] * (usual->limit[applied] / usual->limit[own->applied]);
}

static void play_update(rerun *run, int draw, const policy *rule, const control *check, const window *of, size_t index)
{
    const observation *next = &of->observations[index];
    played_scaler *own = prepare(run, rule, next);
    if (own->state.aborted) {
        run->abort_step = next->step - (next->step > 0);
        return;
    }
    if (own->state.scale == check->departures[index].expected_scale && policy_moves_alike(rule, &next->recorded))
        own->state = check->departures[index].found;

    bool ruined = run->ruin_step >= 0;
    bool skipped = (ruined && (next->skipped || run->parted)) || !(own->state.scale < limit_for(run, draw, of, index));
    own->nan_loss |= ruined || (next->nan_loss && next->kind == PEAK_INCURABLE);
    if (!skipped && !ruined && own->state.scale <= FATAL_SCALE)
        run->ruin_step = next->step;
    run->parted |= skipped != next->skipped;
    run->delay[next->lane] += skipped - next->skipped;
    count_update(run, own, next, skipped);
}

void scenario_play(scenario *imagined, const control *check, const window *of, size_t count)
{
    /* A window is long enough for the weights to make up for a delay. */
    for (int draw = 0; draw < DRAWS; draw++)
        memset(imagined->reruns[draw].delay, 0, sizeof imagined->reruns[draw].delay);
    for (size_t i = 0; i < count; i++) {
        const observation *next = &of->observations[i];
        policy *rule = &imagined->rules[next->scaler_slot];
        if (next->before.start != SCALER_CONTINUES)
            *rule = policy_changed(next->recorded, &imagined->changes, (int64_t)next->ranks * next->microbatches);
        if (!imagined->reruns[0].started)
            imagined->first = *rule;
        for (int draw = 0; draw < DRAWS; draw++) {
            if (imagined->reruns[draw].abort_step < 0)
                play_update(&imagined->reruns[draw], draw, rule, check, of, i);
        }
    }
}
