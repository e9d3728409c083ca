#include "analyzer/rules/causes.h"

void ballot_add(ballot *to, const origin *born)
{
    int slot = 0;
    for (int i = 0; born && i < CANDIDATE_ORIGINS; i++) {
        const origin *known = to->origins[i];
        if (known && (known == born || known == born->replaces)) {
            slot = i;
            break;
        }
        slot = to->votes[i] < to->votes[slot] ? i : slot;
    }
    if (born) {
        to->origins[slot] = born;
        to->votes[slot]++;
    }
}

const origin *ballot_winner(const ballot *of)
{
    enum { INCURABLE_WEIGHT = 3 };
    const origin *winner = NULL;
    int64_t most = 0;
    for (int i = 0; i < CANDIDATE_ORIGINS; i++) {
        int64_t votes = of->votes[i] * (is_incurable(of->origins[i]) ? INCURABLE_WEIGHT : 1);
        if (votes > most) {
            most = votes;
            winner = of->origins[i];
        }
    }
    return winner;
}

void say_cause(description *out, const finding *found)
{
    const finding *cause = found->cause;
    const origin *born = cause ? cause->origin : found->cause_origin;
    if (!cause && (!born || !born->layer || is_incurable(born)))
        return;
    text *row = say(out, "Cause", "%s", cause ? cause->rule->id : "Large gradients, which first overflow");
    if (born) {
        text_add(row, " %s ", born->op && born->phase != PHASE_INPUT ? "at" : "in");
        add_birthplace(row, born);
    } else if (cause->place.site) {
        text_add(row, " at %s:%d", base_name(cause->place.site->file), cause->place.site->line);
    }
    if (cause)
        text_add(row, ", first at step %lld", trainer_step_of(cause, cause->first_step));
    if (cause && reported_cause(found) != cause)
        text_add(row, ", which follows from %s", reported_cause(found)->rule->id);
}

bool borrow_fix(description *out, const finding *found)
{
    const finding *cause = reported_cause(found);
    if (cause)
        text_add(&out->fix, "Fix the %s that is reported here.", cause->rule->id);
    return cause;
}

static bool has_grown(const runaway *loss)
{
    return fabs(loss->to) > 2 * fabs(loss->from);
}

void advise_on_runaway(description *out, const finding *found)
{
    text_add(&out->fix, "The loss had reached %s by then", spell_number(found->runaway.to).s);
    if (has_grown(&found->runaway))
        text_add(&out->fix, ", from %s", spell_number(found->runaway.from).s);
    text_add(&out->fix,
             ", so a wider type will not help. If it grew over several steps, lower the learning rate or the "
             "weight of its largest term, or clip the gradients. Else look for huge inputs or targets.");
}

bool advise_resuming_before_runaway(description *out, const finding *found)
{
    const finding *root = reported_cause(found) ? reported_cause(found) : found;
    bool has_risen = root->runaway.happened && has_grown(&root->runaway);
    if (has_risen)
        text_add(&out->fix, " Resume from before the loss rose.");
    return has_risen;
}

void advise_from_log(description *out, const finding *found, int64_t last_good_step)
{
    text_add(&out->fix,
             "A log does not show where the inf or NaN is born. Most often the run is diverging, and a lower "
             "learning rate or a longer warm-up helps; else look for bad samples, or train in bf16. To get "
             "the layer and the line, repeat the run under `gstrace run`.");
    if (last_good_step >= 0)
        text_add(&out->fix, " Resume from step %lld or before.", trainer_step_of(found, last_good_step));
}
