/* What a trace does not show, in words. */
#include "analyzer/engine/tally.h"
#include "analyzer/engine/verdict.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_PASSES = 8 };

/* Takes over the sentence. Ranks mostly say the same. */
static void add_once(sentences *to, text *sentence)
{
    bool is_new = sentence->count > 0;
    for (size_t i = 0; is_new && i < to->count; i++)
        is_new = strcmp(text_of(&to->items[i]), text_of(sentence)) != 0;
    if (is_new)
        *LIST_PUSH(*to) = *sentence;
    else
        text_free(sentence);
    *sentence = (text){0};
}

static void describe_ending(const observer *of, text *out)
{
    const launch *by = &of->process->launch;
    if (of->crash) {
        text_add(out, "The run ended with %s", of->crash);
        if (of->crash_site)
            text_add(out, " (%s:%d)", base_name(of->crash_site->file), of->crash_site->line);
    } else if (by->stopped_by) {
        text_add(out, "gstrace signalled the job on %s, as --stop-on asked", by->stopped_by);
    } else if (by->signal) {
        text_add(out, "The run was ended by signal %d (%s)", by->signal, strsignal(by->signal));
    } else if (!by->ended) {
        text_add(out, "The run's end is not in the trace: it is still going, or gstrace was killed or could not write");
    } else if (by->exit_code > 0) {
        text_add(out, "The run ended with exit status %d", by->exit_code);
    } else if (!of->process->clean_exit && of->process->backend) {
        text_add(out, "The trainer ended without running its exit handlers, as through _exit");
    }
    if (out->count > 0)
        text_add(out, "%s.", by->ended && !of->process->clean_exit ? "; the step in flight was lost" : "");
}

static void describe_blindness(const observer *of, text *out)
{
    for (int kind = 0; kind < GS_CALL_KINDS; kind++) {
        if ((of->loop.blind & GS_KIND_BIT(kind)) && kind != GS_CALL_BLIND && kind != GS_CALL_GET_SCALE)
            text_add(out, "%s%s", out->count ? ", " : "Calls that were compiled or could not be traced went unseen: ",
                     call_name((gs_call_kind)kind, 0));
    }
    if (out->count > 0)
        text_add(out, ".%s", loop_is_blind(&of->loop) ? " " : "");
    if (loop_is_blind(&of->loop))
        text_add(out, "The order of the loop's calls was not judged.%s",
                 of->loop.blind & (GS_KIND_BIT(GS_CALL_BLIND)) ? ""
                                                               : " `gstrace run --no-compile` shows compiled calls.");
}

static void describe_untraced(const observer *of, text *out)
{
    for (size_t i = 0; i < of->untraced.count; i++)
        text_add(out, "%s%s", i ? "; " : "Not traced, and so not judged: ", of->untraced.items[i]);
    if (of->stray_step_site)
        text_add(out,
                 ". That call, at %s:%d, goes past the library's unscale and clip: call the library's own step, as "
                 "engine.step().",
                 base_name(of->stray_step_site->file), of->stray_step_site->line);
    else if (out->count > 0)
        text_add(out, ". If the trainer logs its scale, `gsanalyze import` can judge how that moves.");
}

/* A run may well end within a group of microbatches, or with a few passes for a saliency map. */
static bool are_many_for_one_update(const observer *of, int64_t passes)
{
    return of->tallies.count > 0 && passes > 2 * of->most_passes_before_a_step + FEW_PASSES;
}

static void describe_last_passes(const observer *of, text *out)
{
    if (are_many_for_one_update(of, of->passes_since_step))
        text_add(out,
                 "%s backward passes came after the last update, and no optimizer used them. If they were meant to "
                 "train, see why the loop stopped stepping.",
                 spell_number((double)of->passes_since_step).s);
}

static bool may_have_missed_calls(const observer *of)
{
    return loop_is_blind(&of->loop) || of->loop.after_gap || of->untraced.count > 0;
}

/* No finding, since the run may have ended before its turn, as before a discriminator's. */
static void describe_idle_optimizer(const observer *of, text *out)
{
    const loop *seen = &of->loop;
    if (may_have_missed_calls(of))
        return;
    for (const gradients *each = seen->optimizers; each < seen->optimizers + seen->optimizer_count; each++) {
        if (each->steps > 0 || each->is_shared || !are_many_for_one_update(of, each->passes))
            continue;
        text_add(
            out,
            "Optimizer %lld, in the order in which they were made, got gradients from %s and was never stepped. If "
            "its parameters are meant to learn and no other optimizer has them, its step is missing.",
            each->id + 1LL, spell_count(each->passes, "backward pass").s);
        return;
    }
}

/* Likewise, since its part of the model may not have been in use yet. */
static void describe_starved_optimizer(const observer *of, text *out)
{
    const loop *seen = &of->loop;
    if (may_have_missed_calls(of))
        return;
    bool another_learns = false;
    const gradients *starved = NULL;
    for (const gradients *each = seen->optimizers; each < seen->optimizers + seen->optimizer_count; each++) {
        another_learns |= each->passes > 0;
        bool found_nothing = (each->last_step.flags & (GS_EMPTY | GS_FROZEN)) == GS_EMPTY;
        starved = !starved && each->passes == 0 && each->steps > FEW_PASSES && found_nothing ? each : starved;
    }
    if (starved && another_learns)
        text_add(out,
                 "Optimizer %lld, in the order in which they were made, was stepped %s and never had a gradient, so "
                 "those updates changed nothing. If its parameters are meant to learn, see whether the loss uses a "
                 "copy of them.",
                 starved->id + 1LL, spell_count(starved->steps, "time").s);
}

static void describe_losses(const attempt *of, text *out)
{
    int64_t records = 0, rows = 0;
    for (size_t i = 0; i < of->processes.count; i++) {
        const process *each = of->processes.items[i];
        records += each->dropped_records > each->missing_records ? each->dropped_records : each->missing_records;
        rows += each->dropped_layer_rows;
    }
    if (records + rows > 0)
        text_add(out,
                 "%s and %s were dropped, because the trace could not be written fast enough. Nothing was judged "
                 "across a gap.",
                 spell_count(records, "step").s, spell_count(rows, "layer row").s);
}

/* A finding may name the cause better. */
static void describe_faded_rate(const analysis *of, text *out)
{
    const tally *counts = analysis_summary(of);
    if (counts && counts->peak_rate > 0 && was_mostly_idle(counts) && verdict_of(of) != VERDICT_FAULTS)
        text_add(out,
                 "The schedule took the learning rate from %s to all but 0, and the last %s learnt nothing. See "
                 "whether it is sized in epochs and stepped after every batch, or is too short for the run.",
                 spell_number(counts->peak_rate).s, spell_count(counts->idle_updates, "update").s);
}

static void describe_disabled_scaler(const observer *of, text *out)
{
    if (!ran_without_amp(of))
        return;
    if (of->saw_refused_scaler)
        text_add(out, "The scaler was disabled, so the handling of the scale was not checked. If that was not meant: "
                      "PyTorch turns a \"cuda\" scaler and autocast off where there is no GPU: run on one, or give "
                      "both the device type \"cpu\".");
    else
        text_add(out, "The scaler was disabled and nothing ran in 16 bits, so mixed precision was not checked. If that "
                      "was not meant, see what the script passes as `enabled`.");
}

sentences verdict_coverage(const analysis *of)
{
    sentences all = {0};
    text next = {0};
    const attempt *run = of->attempt;
    describe_faded_rate(of, &next);
    add_once(&all, &next);
    for (size_t i = 0; i < of->observers.count; i++) {
        const observer *each = of->observers.items[i];
        describe_ending(each, &next);
        add_once(&all, &next);
        describe_blindness(each, &next);
        add_once(&all, &next);
        describe_untraced(each, &next);
        add_once(&all, &next);
        describe_last_passes(each, &next);
        add_once(&all, &next);
        describe_idle_optimizer(each, &next);
        add_once(&all, &next);
        describe_starved_optimizer(each, &next);
        add_once(&all, &next);
        describe_disabled_scaler(each, &next);
        add_once(&all, &next);
        for (size_t j = 0; j < each->process->notes.count; j++) {
            text_add(&next, "%s", each->process->notes.items[j]);
            add_once(&all, &next);
        }
        for (size_t j = 0; j < each->process->passed_over.count; j++) {
            text_add(&next, "%s", each->process->passed_over.items[j]);
            add_once(&all, &next);
        }
        for (size_t j = 0; j < each->unjudged.count; j++) {
            text_add(&next, "%s", each->unjudged.items[j]);
            add_once(&all, &next);
        }
    }
    describe_losses(run, &next);
    add_once(&all, &next);
    if (run->processes.count < (size_t)run->world_size)
        text_add(&next,
                 "Only %zu of %d ranks are here; give the traces of all nodes to one command. A sharded model's "
                 "norms cover only their own rank.",
                 run->processes.count, run->world_size);
    add_once(&all, &next);
    if (run->files_without_it > 0)
        text_add(&next, "This run has no part in %s.", spell_count(run->files_without_it, "given trace").s);
    add_once(&all, &next);
    const observer *lead = analysis_lead(of);
    if (lead && lead->tallies.count > 0 && was_resumed(lead) && lead->tallies.items[0].first_trainer_step == 1)
        text_add(&next, "The restored optimizer keeps no count, so steps are numbered from this run's start. "
                        "`gstrace run --first-step N` numbers them as your logs do.");
    add_once(&all, &next);
    if (lead && lead->tallies.count == 0 && !lead->crash && !loop_is_blind(&lead->loop))
        text_add(&next, "No optimizer step was seen, so updates were not judged. Weights that are updated by hand "
                        "cannot be followed.");
    add_once(&all, &next);
    return all;
}

void sentences_free(sentences *unused)
{
    for (size_t i = 0; i < unused->count; i++)
        text_free(&unused->items[i]);
    free(unused->items);
}
