#include "analyzer/export/update.h"

#include "analyzer/export/rows.h"

#include <stdlib.h>

enum { MOST_CALLS = 16384 }; /* a loop that never steps is one endless update */

/* The gravest mistake in the loop that is blamed on this call, or NULL. A finding whose culprit is of the kind FORWARD
 * has none. Until the end, findings are not resolved, and a tentative one may yet be taken back. */
static const finding *blame(const analysis *in, const update_calls *update, const gs_call *call, bool at_end)
{
    const finding *gravest = NULL;
    for (size_t i = 0; call->kind != GS_CALL_NONE && i < in->findings.count; i++) {
        const finding *each = in->findings.items[i];
        if (each->culprit.kind == call->kind && each->culprit.site == call->site && each->process == update->process &&
            each->first_step <= update->step && update->step <= each->last_step &&
            (at_end ? each->shown : !each->tentative && !each->withdrawn) &&
            (!gravest || each->severity > gravest->severity))
            gravest = each;
    }
    return gravest;
}

/* A mistake outweighs being applied, which outweighs being past step 0 with its calls that set things up. */
static int interest_of(const update_calls *update, const analysis *in, bool at_end)
{
    int gravity = 0;
    for (size_t i = 0; in->findings.count > 0 && i < update->calls.count; i++) {
        const finding *found = blame(in, update, &update->calls.items[i], at_end);
        if (found && (int)found->severity >= gravity)
            gravity = (int)found->severity + 1;
    }
    return update->calls.count ? 1 + (update->step > 0) + 2 * update->applied + 4 * gravity : 0;
}

static void close_update(update_choice *choice, update_calls *update, const analysis *in, bool at_end)
{
    int interest = interest_of(update, in, at_end);
    if (interest > choice->best_interest) {
        update_calls beaten = choice->best;
        choice->best = *update;
        choice->best_interest = interest;
        update->calls = beaten.calls;
    }
    update->calls.count = 0;
    update->applied = false;
}

void update_consider(update_choice *choice, const analysis *so_far, const record *next)
{
    while (choice->open.count <= next->process->index)
        LIST_PUSH(choice->open)->process = NULL;
    update_calls *update = &choice->open.items[next->process->index];
    update->process = next->process;
    if (next->after_gap)
        update->calls.count = 0;
    for (size_t i = 0; i < next->call_count; i++) {
        int64_t step = step_of_call(next, i);
        if (step != update->step)
            close_update(choice, update, so_far, false);
        update->step = step;
        if (step == next->step || update->calls.count == 0)
            update->trainer_step = next->trainer_step - (next->step - step);
        if (update->calls.count < MOST_CALLS)
            *LIST_PUSH(update->calls) = next->calls[i];
    }
    update->applied |= next->optimizer != GS_NONE && !next->skipped;
}

/* Scale, weight, loss, threshold and norm. The trace keeps them as floats. */
static void write_operands(csv_writer *to, const gs_call *call)
{
    struct {
        double scale, weight, loss, threshold, norm;
    } cells = {NAN, NAN, NAN, NAN, NAN};
    if (call->kind == GS_CALL_BACKWARD)
        cells.scale = call->backward.scale, cells.weight = call->backward.weight, cells.loss = call->backward.loss;
    else if (call->kind == GS_CALL_UNSCALE)
        cells.scale = call->unscale.scale, cells.norm = call->unscale.norm;
    else if (call->kind == GS_CALL_CLIP)
        cells.threshold = call->clip.threshold, cells.norm = call->clip.seen;
    else if (call->kind == GS_CALL_EDIT)
        cells.weight = call->edit.ratio, cells.threshold = call->edit.bound, cells.norm = call->edit.before;
    else if (call->kind == GS_CALL_STEP)
        cells.norm = call->step.norm;
    else if (call->kind == GS_CALL_UPDATE)
        cells.scale = call->update.after;
    put_number_cell(to, cells.scale);
    put_number_cell(to, cells.weight);
    put_number_cell(to, cells.loss);
    put_number_cell(to, cells.threshold);
    put_number_cell(to, cells.norm);
}

static const char *outcome_of(const gs_call *call)
{
    if (call->flags & GS_FAILED)
        return "raised";
    if (call->flags & GS_SKIPPED)
        return "skipped";
    return call->flags & GS_NONFINITE ? "inf or NaN" : NULL;
}

void update_write(update_choice *choice, const analysis *finished, csv_writer *to)
{
    for (size_t i = 0; i < choice->open.count; i++)
        close_update(choice, &choice->open.items[i], finished, true);
    const update_calls *best = &choice->best;
    for (size_t i = 0; i < best->calls.count; i++) {
        const gs_call *call = &best->calls.items[i];
        const finding *found = blame(finished, best, call, true);
        if ((call->flags & GS_SAME_CALL) && !found)
            continue;
        put_count_cell(to, finished->attempt->number);
        put_count_cell(to, best->process->rank);
        put_count_cell(to, best->step);
        put_text_cell(to, gs_call_layouts[call->kind].name);
        put_count_cell(to, call->optimizer);
        write_site(to, process_site(best->process, call->site));
        write_operands(to, call);
        put_text_cell(to, outcome_of(call));
        put_text_cell(to, found ? found->rule->id : NULL);
        put_count_cell(to, best->trainer_step);
    }
}

void update_free(update_choice *unused)
{
    for (size_t i = 0; i < unused->open.count; i++)
        free(unused->open.items[i].calls.items);
    free(unused->open.items);
    free(unused->best.calls.items);
}
