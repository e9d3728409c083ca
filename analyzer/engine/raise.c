/* How a rule raises a finding, and takes one back. */
#include "analyzer/engine/analysis.h"

finding *raise_at(context *now, const place *where)
{
    finding *found = findings_at(&now->analysis->findings, now->rule, where);
    bool is_new = found->count == 0 || found->withdrawn;
    finding_count(found, now->process, now->step);
    found->last_counter = now->record ? now->record->optimizer : found->last_counter;
    if (is_new) {
        found->first_counter = found->last_counter;
        found->checkpoint = now->analysis->observers.items[now->process->index]->checkpoint;
    }
    if (found->optimizer == GS_NONE && now->gradients)
        found->optimizer = now->gradients->id;
    found->has_several_optimizers |= now->gradients && now->gradients->id != found->optimizer;
    return found;
}

static bool makes_a_call(const context *now, const site *at, gs_call_kind kind)
{
    for (size_t i = 0; now->record && i < now->record->call_count; i++) {
        const gs_call *each = &now->record->calls[i];
        if (each->kind == kind && same_site(at, process_site(now->process, each->site)))
            return true;
    }
    return false;
}

/* The one line of the script also runs backward. Or the library calls the script back for that, and does the rest. */
static bool is_in_trainers_loop(const context *now, const gs_call *call)
{
    const pass *last = loop_pass(now->loop, now->loop->pass_count);
    const site *at = process_site(now->process, call->site);
    if (!last || !at || !at->within)
        return false;
    if (call->kind == GS_CALL_BACKWARD)
        return makes_a_call(now, at, GS_CALL_STEP);
    return same_site(at, process_site(now->process, last->call.site)) ||
           (library_called_at(at) == NO_LIBRARY && makes_a_call(now, at, GS_CALL_ZERO) &&
            makes_a_call(now, at, GS_CALL_STEP));
}

finding *raise_on(context *now, const gs_call *culprit)
{
    place where = {.site = process_site(now->process, culprit->site)};
    where.is_coarse = !where.site || (culprit->flags & GS_APPROXIMATE_LINE);
    finding *found = raise_at(now, &where);
    bool is_sharper = found->process == now->process && culprit->site != found->culprit.site && !where.is_coarse &&
                      found->place.site == where.site;
    if ((found->order.count == 0 && !found->wants_order && found->process == now->process) || is_sharper) {
        found->culprit = *culprit;
        found->is_trainers_call = is_in_trainers_loop(now, culprit);
        found->wants_order = now->rule->updates_in_order > 0;
        now->analysis->orders_wanted |= found->wants_order;
    }
    return found;
}

finding *raise_on_step(const context *now, const gs_call *culprit, int64_t step)
{
    context then = *now;
    then.step = step;
    return raise_on(&then, culprit);
}

void leave_unjudged(context *now, const char *sentence)
{
    observer *of = now->analysis->observers.items[now->process->index];
    for (size_t i = 0; i < of->unjudged.count; i++) {
        if (of->unjudged.items[i] == sentence)
            return;
    }
    *LIST_PUSH(of->unjudged) = sentence;
}

void leave_unchecked(context *now, const char *clause, const char *sentence)
{
    observer *of = now->analysis->observers.items[now->process->index];
    of->unchecked = of->unchecked ? of->unchecked : clause;
    leave_unjudged(now, sentence);
}

void rest_on(finding *found, const char *assumption)
{
    found->is_proved |= !assumption;
    found->assumption = found->is_proved ? NULL : assumption;
    severity own = found->rule->severity;
    found->severity = found->assumption && own > SEVERITY_WARNING ? SEVERITY_WARNING : own;
}

void attach_error(context *now, finding *found, const gs_call *call)
{
    if (!(call->flags & GS_FAILED) || found->error)
        return;
    found->error = process_text(now->process, call->detail);
    found->wants_order = now->rule->updates_in_order > 0 && found->process == now->process;
    now->analysis->orders_wanted = true;
}

static place place_of(const origin *born)
{
    return (place){born->site, born->layer, born->op, .is_coarse = !origin_is_exact(born)};
}

/* The finding that the coarser origin had is the same fault, now seen more exactly. It stays where it is if
 * the exact place has a finding of its own. */
static void take_over(finding_list *all, const rule *heir, const origin *exact)
{
    place where = place_of(exact);
    for (size_t i = 0; i < all->count; i++) {
        finding *each = all->items[i];
        if (each->origin != exact->replaces || each->withdrawn)
            continue;
        if (each->rule != heir)
            each->withdrawn = true;
        else if (!findings_have_another_at(all, each, &where))
            each->place = where;
    }
}

finding *raise_at_origin(context *now, const origin *born)
{
    place where = place_of(born);
    if (born->phase == PHASE_INPUT)
        where = (place){.is_coarse = true};
    if (born->replaces)
        take_over(&now->analysis->findings, now->rule, born);
    finding *found = raise_at(now, &where);
    if (!found->origin || (origin_is_exact(born) && !origin_is_exact(found->origin)))
        found->origin = born;
    return found;
}

void withdraw_tentative(context *now)
{
    for (size_t i = 0; i < now->analysis->findings.count; i++) {
        finding *each = now->analysis->findings.items[i];
        each->withdrawn |= each->rule == now->rule && each->tentative && each->process == now->process;
    }
}
