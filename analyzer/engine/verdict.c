#include "analyzer/engine/verdict.h"

#include "analyzer/engine/tally.h"

static const char *script_name(const analysis *of)
{
    const observer *lead = analysis_lead(of);
    const char *script = lead ? lead->process->script : NULL, *program = of->attempt->launch.program;
    return base_name(script && *script && *script != '-' ? script : program ? program : "the run");
}

static void add_scope(const analysis *of, text *out)
{
    const observer *lead = analysis_lead(of);
    const tally *first = analysis_summary(of);
    int64_t made_by_others = -first->steps, skipped_by_others = -first->skipped;
    bool goes_on_without_it = false;
    for (size_t i = 0; i < lead->tallies.count; i++) {
        goes_on_without_it |= lead->tallies.items[i].first_trainer_step > first->last_trainer_step;
        made_by_others += lead->tallies.items[i].steps;
        skipped_by_others += lead->tallies.items[i].skipped;
    }
    if (lead->tallies.count > 1) {
        text_add(out, " (first of %zu optimizers", lead->tallies.count);
        if (made_by_others > first->steps || skipped_by_others > 0 || goes_on_without_it)
            text_add(out, "; the other%s applied %s of %s", lead->tallies.count > 2 ? "s" : "",
                     spell_number((double)(made_by_others - skipped_by_others)).s,
                     spell_number((double)made_by_others).s);
        text_add(out, ")");
    }
    if (of->attempt->processes.count > 1)
        text_add(out, " on %zu ranks", of->attempt->processes.count);
}

/* No more is claimed than the records show. */
static void add_counts(const analysis *of, const tally *counts, text *out)
{
    int64_t applied = counts->steps - counts->skipped;
    bool uncounted = counts->certainty.placement == UNCOUNTED;
    if (uncounted && applied == 0) {
        text_add(out, "%s skipped, and no count of the others", spell_count(counts->skipped, "update").s);
        return;
    }
    text_add(out, "%s%s", uncounted ? "at least " : "", spell_count(counts->steps, "update").s);
    add_scope(of, out);
    if (counts->certainty.hides_skips)
        text_add(out, ", %s seen to be skipped", spell_number((double)counts->skipped).s);
    else
        text_add(out, ", %s applied, %s skipped", spell_number((double)applied).s,
                 spell_number((double)counts->skipped).s);
}

void verdict_heading(const analysis *of, text *out)
{
    const tally *counts = analysis_summary(of);
    text_add(out, "%s: ", script_name(of));
    if (!counts) {
        text_add(out, "no update was seen");
        return;
    }
    add_counts(of, counts, out);
    if (is_scaled(counts))
        text_add(out, "; scale %s -> %s", spell_scale(counts->first_scale).s, spell_scale(counts->last_scale).s);
}

severity verdict_worst(const analysis *of)
{
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown)
            return of->findings.items[i]->severity;
    }
    return SEVERITY_NEVER;
}

void verdict_totals(const analysis *of, text *out)
{
    const char *separator = "";
    for (int level = SEVERITY_ERROR; level >= SEVERITY_NOTE; level--) {
        int64_t count = 0;
        for (size_t i = 0; i < of->findings.count; i++)
            count += of->findings.items[i]->shown && (int)of->findings.items[i]->severity == level;
        if (count > 0) {
            text_add(out, "%s%s", separator, spell_count(count, severity_names[level]).s);
            separator = ", ";
        }
    }
}

static const char *state_of_scale(const tally *counts)
{
    if (counts->last_change == 0 && counts->skipped == 0 && !counts->certainty.is_summary)
        return "stayed at";
    return counts->last_change < 0 && counts->steady_updates >= SETTLING_UPDATES ? "settled at" : "is at";
}

static void add_all_is_well(const analysis *of, const tally *counts, text *out)
{
    const observer *lead = analysis_lead(of);
    text_add(out, "%s of %s applied", spell_number((double)(counts->steps - counts->skipped)).s,
             spell_count(counts->steps, "update").s);
    add_scope(of, out);
    const char *whose = lead->tallies.count > 1 ? " in all" : "";
    if (lead->start_up.count > 0)
        text_add(out, "; %s%s", spell_count(lead->start_up.count, "start-up overflow").s, whose);
    if (lead->routine.count > 0)
        text_add(out, "; %s%s", spell_count(lead->routine.count, "routine overflow").s, whose);
    if (counts->recent_skips & 1)
        text_add(out, "; the last one was skipped");
    if (is_scaled(counts))
        text_add(out, "; scale %s %s", state_of_scale(counts), spell_scale(counts->last_scale).s);
}

static void add_outcome(const analysis *of, verdict given, text *out)
{
    bool found_nothing = verdict_worst(of) == SEVERITY_NEVER, hid_something = false;
    for (size_t i = 0; found_nothing && i < of->findings.count; i++)
        hid_something |= !of->findings.items[i]->withdrawn;
    if (given == VERDICT_OK && found_nothing && !hid_something)
        return;
    text_add(out, "; %s", !found_nothing ? "" : hid_something ? "no findings but those ignored" : "no findings");
    verdict_totals(of, out);
    if (given == VERDICT_CRASHED || given == VERDICT_UNCHECKED) {
        text_add(out, ", but ");
        verdict_doubt(of, out);
    }
}

static void add_resumption(const analysis *of, text *out)
{
    const observer *lead = analysis_lead(of);
    int64_t first = lead && lead->tallies.count > 0 ? lead->tallies.items[0].first_trainer_step : 0;
    if (lead && was_resumed(lead))
        text_add(out, first > 1 ? "; resumed at step %lld" : "; resumed", (long long)first);
}

void verdict_line(const analysis *of, text *out)
{
    static const char *const shouted[] = {"FAULTS", "CRASHED", "UNCHECKED", "OK"};
    verdict given = verdict_of(of);
    text_add(out, "%s: ", shouted[given]);
    if (given == VERDICT_OK)
        add_all_is_well(of, analysis_summary(of), out);
    else
        verdict_heading(of, out);
    add_resumption(of, out);
    if (verdict_precision(of))
        text_add(out, "; in %s", verdict_precision(of));
    add_outcome(of, given, out);
    text_add(out, ".");
}

static void add_steps(const observer *lead, const overflow_list *list, text *out)
{
    int64_t listed = list->count < LISTED_OVERFLOWS ? list->count : LISTED_OVERFLOWS;
    text_add(out, " (step%s ", list->count > 1 ? "s" : "");
    for (int64_t i = 0; i < listed; i++)
        text_add(out, "%s%lld",
                 i == 0                 ? ""
                 : i + 1 == list->count ? " and "
                                        : ", ",
                 (long long)numbering_look_up(&lead->process->steps, list->optimizers[i], list->steps[i]));
    text_add(out, "%s)", listed < list->count ? " and so on" : "");
}

/* An overflow that no scale cures looks routine until it has been watched. Beside one, only opening skips are cleared.
 */
static overflow_list cleared(const analysis *of, overflow_list list)
{
    for (size_t i = 0; i < of->findings.count; i++) {
        const finding *each = of->findings.items[i];
        bool is_backward = each->shown && each->origin && each->origin->phase == PHASE_BACKWARD;
        for (int64_t j = 0; is_backward && j < list.count && j < LISTED_OVERFLOWS; j++)
            list.count = list.steps[j] >= each->first_step || list.steps[j] != j ? j : list.count;
    }
    return list;
}

void verdict_routine(const analysis *of, text *out)
{
    const observer *lead = analysis_lead(of);
    bool collapsed = false, skips_are_the_fault = false;
    for (size_t i = 0; i < of->findings.count; i++) {
        const finding *each = of->findings.items[i];
        collapsed |= each->shown && each->severity == SEVERITY_ERROR && each->rule->group >= GROUP_DYNAMICS;
        skips_are_the_fault |= each->shown && (each->rule->faults_the_skips || each->runaway.happened);
    }
    overflow_list start_up = cleared(of, lead->start_up), later = cleared(of, lead->routine);
    int64_t routine = later.count;
    const tally *counts = analysis_summary(of);
    bool are_placed = !counts || counts->certainty.placement == PLACED;
    if (start_up.count + routine == 0 || skips_are_the_fault || !are_placed)
        return;
    text_add(out, "%s: ", collapsed ? "Not the cause" : "Normal");
    if (start_up.count > 0) {
        text_add(out, "%s", spell_count(start_up.count, "start-up overflow").s);
        add_steps(lead, &start_up, out);
        text_add(out, " while the scale settled%s", routine ? ", and " : "");
    }
    if (routine > 0) {
        text_add(out, "%s", spell_count(routine, "routine overflow").s);
        add_steps(lead, &later, out);
        text_add(out, ", %scured by backing off", routine > 1 ? "each " : "");
    }
    text_add(out, ".");
}
