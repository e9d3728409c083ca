#include "analyzer/diff/side.h"

#include "analyzer/engine/tally.h"
#include "schemas/logged.h"

/* The rest only read, or tell of the tracer, or depend on how much it was asked to record. */
static const uint64_t ACTING_CALLS = CALL(SCALE) | CALL(BACKWARD) | CALL(UNSCALE) | CALL(CLIP) | CALL(EDIT) |
                                     CALL(ZERO) | CALL(CLOSURE) | CALL(STEP) | CALL(UPDATE) | CALL(SCHEDULER) |
                                     CALL(SCALER_LOAD) | CALL(OPTIMIZER_LOAD);

side side_of(attempt *run, const char *path)
{
    return (side){.path = path, .analysis = analysis_new(run), .largest_norm = NAN, .last_loss = NAN};
}

void side_free(side *unused)
{
    analysis_free(unused->analysis);
}

static void add_calls(call_list *to, const record *next)
{
    for (size_t i = 0; i < next->call_count; i++) {
        gs_call_kind kind = next->calls[i].kind;
        if (!(ACTING_CALLS >> kind & 1) || (next->calls[i].flags & GS_SAME_CALL))
            continue;
        if (to->count < KEPT_CALLS)
            to->kinds[to->count] = kind;
        to->count++;
        to->hash = (to->hash ^ kind) * 0x100000001b3; /* FNV-1a */
    }
}

static void add_figures(side *to, const record *update)
{
    const tally *summary = analysis_summary(to->analysis);
    if (!summary || summary->optimizer != update->optimizer)
        return;
    if (update->certainty.placement == PLACED || !isnan(update->loss)) /* a log has none for such a skip */
        to->last_loss = update->loss;
    if (update->skipped)
        return;
    series_add(&to->true_norms, update->step, update->norm_post_unscale);
    series_add(&to->applied_norms, update->step, update->norm_applied);
    to->largest_norm = fmax(to->largest_norm, update->norm_post_unscale);
}

void side_advance(side *of)
{
    of->calls = (call_list){0};
    while (!of->ended) {
        int status = attempt_next(of->analysis->attempt, READ_ALL, &of->round);
        of->failed = status < 0;
        of->ended = status <= 0;
        if (of->ended)
            break;
        analysis_feed(of->analysis, &of->round);
        const record *first = of->round.records[0];
        bool leads = first->process == analysis_lead(of->analysis)->process;
        if (leads)
            add_calls(&of->calls, first);
        if (first->optimizer == GS_NONE)
            continue;
        if (leads)
            add_figures(of, first);
        /* The first update after a resume has the loading among its calls, and lacks those that end the one before. */
        if (of->updates++ == 0 && was_resumed(analysis_lead(of->analysis)))
            of->calls = (call_list){0};
        return;
    }
}

bool side_finish(side *of)
{
    if (of->failed)
        return false;
    analysis_finish(of->analysis);
    if (analysis_saw_training(of->analysis))
        return true;
    text why = {0};
    analysis_explain_no_training(of->analysis, &why);
    complain("%s: %s", of->path, text_of(&why));
    text_free(&why);
    return false;
}

void call_list_describe(const call_list *calls, text *out)
{
    for (size_t i = 0; i < calls->count && i < KEPT_CALLS; i++)
        text_add(out, "%s%s", i ? ", " : "", gs_call_layouts[calls->kinds[i]].name);
    if (calls->count > KEPT_CALLS)
        text_add(out, " and %zu more", calls->count - KEPT_CALLS);
}
