#include "analyzer/watch/followed.h"

#include "analyzer/export/rows.h"
#include "schemas/common/system.h"

enum {
    STRAGGLER_MS = 700, /* how long the other ranks' records wait for one that is behind */
    ROUNDS_PER_POLL = 1 << 16
};

bool followed_open(followed *run, job *files, int number, const char *board_folder)
{
    *run = (followed){.attempt = attempt_open(files, number), .loss.value = NAN, .norm.value = NAN};
    if (!run->attempt)
        return false;
    run->analysis = analysis_new(run->attempt);
    run->board = board_folder ? board_open(run->analysis, board_folder, WRITE_LIVE) : NULL;
    if (run->board || !board_folder)
        return true;
    followed_close(run);
    return false;
}

bool followed_close(followed *run)
{
    bool ok = !run->board || board_close(run->board, true);
    analysis_free(run->analysis);
    attempt_close(run->attempt);
    return ok;
}

static void take_readings(followed *run, const round_of_records *fed)
{
    const observer *lead = analysis_lead(run->analysis);
    const tally *counts = lead ? analysis_tally(run->analysis, lead->process, GS_NONE) : NULL;
    for (size_t i = 0; counts && i < fed->count; i++) {
        const record *each = fed->records[i];
        if (each->process != lead->process || each->optimizer != counts->optimizer)
            continue;
        run->loss = (reading){each->loss, had_nonfinite_loss(each)};
        run->norm = (reading){isnan(each->norm_post_unscale) ? each->norm_applied : each->norm_post_unscale,
                              each->inf_count > 0 || each->nan_count > 0};
    }
}

static void feed(followed *run, const round_of_records *next)
{
    analysis_feed(run->analysis, next);
    take_readings(run, next);
    if (run->board)
        board_add_round(run->board, next);
}

/* Ranks begin to train together, so those that are still missing after a moment are on other nodes. */
static bool expects_more_ranks(followed *run)
{
    size_t count = run->attempt->processes.count;
    if (count != run->ranks_seen)
        run->last_arrival_ms = monotonic_ms();
    run->ranks_seen = count;
    return count < (size_t)run->attempt->world_size && monotonic_ms() - run->last_arrival_ms <= STRAGGLER_MS;
}

bool followed_catch_up(followed *run, bool at_the_end)
{
    if (!attempt_refresh(run->attempt))
        return false;
    if (!at_the_end && expects_more_ranks(run))
        return true;
    bool waited = run->held_since_ms && monotonic_ms() - run->held_since_ms > STRAGGLER_MS;
    round_of_records next;
    int status = attempt_next(run->attempt, at_the_end ? READ_ALL : READ_IN_STEP, &next), rounds = 0;
    read_mode mode = at_the_end || (waited && status == 0) ? READ_ALL : READ_IN_STEP;
    if (status == 0)
        status = attempt_next(run->attempt, mode, &next);
    for (; status > 0; status = attempt_next(run->attempt, mode, &next)) {
        feed(run, &next);
        if (++rounds == ROUNDS_PER_POLL && !at_the_end)
            break;
    }
    attempt_pause(run->attempt);
    run->has_backlog = status > 0;
    if (!attempt_holds_records(run->attempt))
        run->held_since_ms = 0;
    else if (rounds > 0 || !run->held_since_ms)
        run->held_since_ms = monotonic_ms();
    return status >= 0;
}
