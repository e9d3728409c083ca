/* Which verdict a run gets. verdict.c puts it in words. */
#include "analyzer/engine/tally.h"
#include "analyzer/engine/verdict.h"

const char *const verdict_names[4] = {"faults", "crashed", "unchecked", "ok"};

static void add_crash(const observer *of, text *out)
{
    const launch *by = &of->process->launch;
    if (of->crash)
        text_add(out, "an exception ended the job");
    else if (by->signal)
        text_add(out, "signal %d ended the job", by->signal);
    else if (by->exit_code > 0)
        text_add(out, "the job ended with status %d", by->exit_code);
}

bool ran_without_amp(const observer *of)
{
    bool in_16_bits = of->loop.seen_fp16 || of->loop.seen_bf16;
    return !of->saw_scaler && (of->saw_refused_scaler || (of->saw_disabled_scaler && !in_16_bits));
}

/* A pipe or a launcher may hide the status of a trainer that was killed. */
static bool may_have_been_killed(const process *of)
{
    return of->launch.ended && of->backend && !of->clean_exit;
}

static void add_gap(const observer *of, text *out)
{
    if (of->untraced.count > 0)
        text_add(out, "%s was not traced", of->untraced.items[0]);
    else if (ran_without_amp(of))
        text_add(out, "the scaler was disabled");
    else if (loop_is_blind(&of->loop))
        text_add(out, "calls of the loop went unseen");
    else if (of->unchecked)
        text_add(out, "%s", of->unchecked);
    else if (may_have_been_killed(of->process))
        text_add(out, "the trainer's end was not seen");
}

static const char *gap_in_updates(const analysis *of)
{
    const tally *counts = analysis_summary(of);
    if (!counts || counts->steps == counts->skipped)
        return "no applied update was seen";
    if (was_mostly_idle(counts))
        return "the schedule kept the learning rate at or near 0 for most of the run";
    if (counts->certainty.is_summary && counts->certainty.hides_skips)
        return "the log may hide skipped updates";
    if (counts->certainty.is_summary && ((counts->recent_skips & 1) || counts->last_scale < 1))
        return "the log does not show that the scale recovered";
    return counts->has_norm || !analysis_lead(of)->process->has_calls ? NULL : "no gradient could be read";
}

/* Gives whether it is a crash. */
static bool add_doubt(const analysis *of, text *out)
{
    size_t before = out->count;
    for (size_t i = 0; i < of->observers.count && out->count == before; i++)
        add_crash(of->observers.items[i], out);
    if (out->count > before)
        return true;
    for (size_t i = 0; i < of->observers.count && out->count == before; i++)
        add_gap(of->observers.items[i], out);
    if (out->count == before && gap_in_updates(of))
        text_add(out, "%s", gap_in_updates(of));
    return false;
}

void verdict_doubt(const analysis *of, text *out)
{
    add_doubt(of, out);
}

verdict verdict_of(const analysis *of)
{
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown && of->findings.items[i]->severity >= SEVERITY_WARNING)
            return VERDICT_FAULTS;
    }
    text doubt = {0};
    verdict given = add_doubt(of, &doubt) ? VERDICT_CRASHED : doubt.count > 0 ? VERDICT_UNCHECKED : VERDICT_OK;
    text_free(&doubt);
    return given;
}

/* Where no layer's output was seen, as in a log, only a loss scale speaks for fp16. */
const char *verdict_precision(const analysis *of)
{
    bool fp16 = false, bf16 = false, saw_layers = false;
    for (size_t i = 0; i < of->observers.count; i++) {
        const observer *each = of->observers.items[i];
        fp16 |= each->loop.seen_fp16;
        bf16 |= each->loop.seen_bf16;
        saw_layers |= each->loop.seen_forward;
    }
    const tally *counts = analysis_summary(of);
    return fp16 ? "fp16" : bf16 ? "bf16" : saw_layers ? "fp32" : counts && is_scaled(counts) ? "fp16" : NULL;
}
