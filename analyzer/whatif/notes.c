/* What a forecast cannot change, and what it cannot know. */
#include "analyzer/whatif/advice.h"

#include "analyzer/whatif/limits.h"

static text *sentence(sentences *to)
{
    return LIST_PUSH(*to);
}

static long long named_step(const forecast *of, int64_t step)
{
    return numbering_look_up(&of->lead->steps, of->recorded.optimizer, step);
}

static void note_no_peaks(const forecast *of, sentences *notes)
{
    text_add(sentence(notes),
             "No prediction: this trace holds no gradient peaks, %s. Skips alone cannot say what another scaler would "
             "do. Record a few applied updates with `gstrace run`.",
             of->seen.skipped == of->seen.updates ? "since every update overflowed"
                                                  : "as when it is an imported log, or all gradients are zero");
}

static void note_incurable(const forecast *of, sentences *notes)
{
    const origin *born = of->seen.incurable_origin;
    text *note = sentence(notes);
    text_add(note,
             "No scale cures %s of the recorded skips, so they stay skips under any setting. "
             "The first is a nonfinite-%s: ",
             spell_number((double)of->recorded.incurable).s, phase_names[born->phase]);
    add_birthplace(note, born);
    text_add(note, ". `gsanalyze report` has the fix.");
}

static void note_outcome(const forecast *of, const prediction *first, sentences *notes)
{
    if (first->abort_step >= 0)
        text_add(sentence(notes),
                 "%s would end the run at step %lld, on reaching its lowest scale. The counts stop there.",
                 framework_names[first->settings.framework], named_step(of, first->abort_step));
    if (first->settings.framework == PYTORCH && first->settings.hysteresis > 1 && !trains_in_c(of))
        text_add(sentence(notes), "PyTorch's GradScaler has no hysteresis; Megatron's and DeepSpeed's scalers do.");
    if (first->ruin_step >= 0)
        text_add(sentence(notes),
                 "At step %lld the scale would be so low that 1/scale is inf. That update destroys the weights.",
                 named_step(of, first->ruin_step));
    else if (first->abort_step < 0 && first->last_scale < 1 && first->last_scale < first->settings.init_scale)
        text_add(sentence(notes),
                 "The scale would still fall to %s, and below 1 small gradients underflow. A floor (--min-scale) "
                 "holds it up, at the price of skipping the updates that overflow there.",
                 spell_scale(first->last_scale).s);
    if (first->settings.holds_on_nan_loss && !of->seen.saw_nan_loss)
        text_add(sentence(notes), "No skipped update had a NaN loss, so not backing off on one changes nothing here.");
    else if (first->settings.holds_on_nan_loss && (of->seen.ranks > 1 || of->seen.microbatches > 1))
        text_add(sentence(notes), "The loss that is tested must be the sum over all microbatches and ranks.");
    if (of->seen.lane_count > 1)
        text_add(sentence(notes),
                 "The counts are of the first optimizer. The others skipped %s of %s, and would skip %s.",
                 spell_number((double)(of->seen.skipped - of->recorded.skipped)).s,
                 spell_count(of->seen.updates - of->recorded.updates, "update").s,
                 spell_number((double)first->other_skipped.likely).s);
}

static void note_recorded_scaler(const forecast *of, sentences *notes)
{
    if (of->seen.without_scaler)
        text_add(sentence(notes),
                 "The run had no scaler whose settings were seen, so the replay starts from PyTorch's.");
    if (of->seen.resumed)
        text_add(sentence(notes), "The scaler was restored from a checkpoint, which overrides the settings that it is "
                                  "made with. The replay takes them as set after that.");
    if (of->seen.misapplied_scale)
        text_add(sentence(notes), "Some gradients did not carry the scaler's own scale. Mend that first, as "
                                  "`gsanalyze report` says: the replay takes them to grow in step with it.");
}

sentences advice_notes(const forecast *of)
{
    sentences notes = {0};
    if (forecast_needs_no_scaler(of))
        text_add(sentence(&notes),
                 "This run computes nothing in fp16, so it needs no loss scale. A scale overflows only "
                 "at the end of fp32's range.");
    else if (of->predictions.count == 0)
        note_no_peaks(of, &notes);
    if (of->recorded.incurable > 0)
        note_incurable(of, &notes);
    if (of->predictions.count > 0) {
        note_outcome(of, &of->predictions.items[0], &notes);
        note_recorded_scaler(of, &notes);
    }
    return notes;
}

sentences advice_uncertainty(const forecast *of)
{
    sentences reasons = {0};
    const evidence *seen = &of->seen;
    if (of->predictions.count == 0)
        return reasons;
    if (of->predictions.items[0].is_recorded) {
        text_add(sentence(&reasons), "None: these are the recorded settings.");
        return reasons;
    }
    text_add(sentence(&reasons),
             "The range spans %d replays. A rerun's weights part from the recorded ones at the first skip that "
             "differs; the replays take its gradients to stay alike in size.",
             DRAWS);
    if (of->recorded.bounded > 0)
        text_add(sentence(&reasons), "The peak of %s is only bounded, and is drawn from the other updates.",
                 spell_count(of->recorded.bounded, "overflowed update").s);
    if (seen->microbatches > 1 || seen->ranks > 1)
        text_add(sentence(&reasons),
                 "Peaks were recorded after %s were added up, and it is a single pass that overflows.",
                 seen->microbatches > 1 ? "microbatches" : "the ranks' gradients");
    if (of->recorded.after_ruin > 0)
        text_add(sentence(&reasons),
                 "The recorded weights were destroyed at step %lld, so nothing is known of %s after it.",
                 named_step(of, seen->ruin_step), spell_count(of->recorded.after_ruin, "update").s);
    if (seen->born_of_weights)
        text_add(sentence(&reasons),
                 "Inf or NaN that was born in the model is kept at its recorded steps. If the weights are to blame, it "
                 "may come sooner, later or never, which the range does not cover.");
    if (seen->lane_count > 1)
        text_add(sentence(&reasons),
                 "Optimizers are replayed apart. Where one's skips change another's gradients, as in "
                 "a GAN, the truth may lie outside the range.");
    if (seen->set_by_hand)
        text_add(sentence(&reasons),
                 "The script sets the scale itself. The replay takes a raise for a floor, and a cut "
                 "for a ceiling.");
    if (of->first_departure >= 0)
        text_add(sentence(&reasons), "At step %lld the recorded scale left its policy, by a change that was not seen.",
                 named_step(of, of->first_departure));
    if (seen->saw_gap)
        text_add(sentence(&reasons), "Some updates are missing from the trace, and from the replay.");
    if (!seen->saw_underflow_sample && seen->in_fp16 > 0)
        text_add(sentence(&reasons), "No activation's gradient was recorded. They may overflow first, and underflow "
                                     "cannot be judged.");
    return reasons;
}
