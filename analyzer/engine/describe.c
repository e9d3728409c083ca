/* The parts of a description that every finding gets, and that draw on the whole analysis. */
#include "analyzer/engine/analysis.h"
#include "analyzer/engine/batch.h"
#include "analyzer/engine/library_advice.h"

#include <stdlib.h>
#include <string.h>

void say_since(description *out, const finding *found, bool from_the_start)
{
    if (from_the_start)
        text_add(&out->headline, "from the first update on");
    else
        text_add(&out->headline, "since step %lld", trainer_step_of(found, found->first_step));
}

void say_how_often(description *out, const finding *found)
{
    const tally *of = analysis_tally(out->analysis, found->process, found->optimizer);
    if (of && found->has_several_optimizers && trainer_step_of(found, found->last_step) > of->last_trainer_step)
        of = NULL; /* they took turns, as for the folds of a cross-validation */
    bool joined_late = of && of->first_trainer_step > observer_of(out, found)->tallies.items[0].last_trainer_step;
    if (found->count == 1)
        text_add(&out->headline, "at step %lld", trainer_step_of(found, found->first_step));
    else if (of && found->count == of->steps && joined_late)
        text_add(&out->headline, "on all %s of its optimizer, from step %lld", spell_count(found->count, "update").s,
                 trainer_step_of(found, found->first_step));
    else if (of && found->count == of->steps)
        text_add(&out->headline, "on all %s", spell_count(found->count, "update").s);
    else if (of && found->count == of->steps - of->skipped && found->rule->group <= GROUP_SET_UP)
        text_add(&out->headline, "on all %s", spell_count(found->count, "applied update").s);
    else if (of && found->count < of->steps)
        text_add(&out->headline, "on %s of %s, from step %lld to %lld", spell_number((double)found->count).s,
                 spell_count(of->steps, "update").s, trainer_step_of(found, found->first_step),
                 trainer_step_of(found, found->last_step));
    else
        text_add(&out->headline, "on %s%s, from step %lld", spell_count(found->count, "update").s,
                 found->has_several_optimizers ? " of several optimizers" : "",
                 trainer_step_of(found, found->first_step));
}

const observer *observer_of(const description *out, const finding *found)
{
    return out->analysis->observers.items[found->process->index];
}

/* From the package's own folder on. */
static const char *path_in_package(const site *at)
{
    const char *path = base_name(at->file);
    size_t length = at->package ? strlen(at->package) : 0;
    for (const char *slash = at->file; length > 0 && (slash = strchr(slash, '/')); slash++)
        path = strncmp(slash + 1, at->package, length) == 0 && slash[length + 1] == '/' ? slash + 1 : path;
    return path;
}

static void say_missing_mark(description *out, const finding *found)
{
    if (found->culprit.kind == GS_CALL_ZERO)
        say(out, "Where",
            "The line is not marked. Put gstrace_mark_zero_grad(optimizer) before each place that clears "
            "the gradients, and the report will name it.");
    else if (found->culprit.kind == GS_CALL_EDIT)
        say(out, "Where",
            "The line is not marked. Put gstrace_begin_edit(optimizer) and gstrace_end_edit(optimizer) "
            "around each place that changes the gradients, and the report will name it.");
}

static void say_place(description *out, const finding *found)
{
    bool is_made_by_an_op = found->origin && found->origin->phase == PHASE_INPUT && found->origin->op;
    const site *at = is_made_by_an_op ? found->origin->site : found->place.site;
    if (found->origin) {
        add_birthplace(say_literally(out, "Where", "%s", ""), found->origin);
        if (at && at->source)
            say_literally(out, "", "%s", at->source);
    } else if (at) {
        say_literally(out, "Where", "%s:%d  %s", base_name(at->file), at->line, at->source ? at->source : "");
        if (found->place.op && found->place.layer)
            add_layer(say_literally(out, "", "%s in ", found->place.op), found->place.layer, NULL);
    } else if (found->place.layer) {
        add_layer(say_literally(out, "Where", "%s", ""), found->place.layer, NULL);
    } else if (is_in_c(found)) {
        say_missing_mark(out, found);
    }
    const layer *named = found->origin ? found->origin->layer : found->place.layer;
    if (named && *named->name && process_has_namesake(found->process, named))
        say_literally(out, "Model", "%s%s", named->model,
                      strchr(named->model, '#') ? " (models of one class are numbered as they first run)" : "");
    const site *definition = definition_for(found);
    if (definition)
        say_literally(out, "Defined", "%s:%d  %s", path_in_package(definition), definition->line,
                      definition->source ? definition->source : "");
    if (at && at->within)
        say_literally(out, "Within", "%s:%d  %s", path_in_package(at->within), at->within->line,
                      at->within->source ? at->within->source : "");
}

/* In words, since a number would be taken for the optimizer's id. */
static word spell_place(int earlier, int count)
{
    word spelt = earlier == 0 ? (word){"first"} : (word){"last"};
    if (earlier > 0 && earlier + 1 < count)
        snprintf(spelt.s, sizeof spelt.s, "after %d of the others", earlier);
    return spelt;
}

/* With several, the order may show the very call that the advice asks for, made for another. */
static void say_optimizer(description *out, const finding *found)
{
    const loop *seen = &observer_of(out, found)->loop;
    const gradients *own = loop_optimizer(seen, found->optimizer);
    if (!own || found->has_several_optimizers || found->rule->group >= GROUP_SET_UP || !own->last_step.site)
        return;
    int others = 0, on_its_line = 1, earlier = 0;
    for (const gradients *each = seen->optimizers; each < seen->optimizers + seen->optimizer_count; each++) {
        bool shares_the_line = each != own && each->last_step.site == own->last_step.site;
        others += each != own && each->steps > 0;
        on_its_line += shares_the_line;
        earlier += shares_the_line && each->id < own->id;
    }
    word line = spell_line(found, own->last_step.site);
    if (on_its_line > 1)
        say(out, "Which", "Of the %d optimizers that are stepped at %s, the one that was made %s.", on_its_line, line.s,
            spell_place(earlier, on_its_line).s);
    else if (others > 0 && (own->last_step.site != found->culprit.site || found->culprit.kind == GS_CALL_BACKWARD))
        say(out, "Which", "The optimizer that is stepped at %s.", line.s);
}

static void say_ranks(description *out, const finding *found)
{
    enum { LISTED_RANKS = 8 };
    int world_size = out->analysis->attempt->world_size;
    if (world_size < 2)
        return;
    text *ranks = say(out, found->ranks.count > 1 ? "Ranks" : "Rank", "%s", "");
    if (found->ranks.count == (size_t)world_size) {
        text_add(ranks, "all %d", world_size);
        return;
    }
    for (size_t i = 0; i < found->ranks.count && i < LISTED_RANKS; i++)
        text_add(ranks, "%s%d", i ? ", " : "", found->ranks.items[i]);
    if (found->ranks.count > LISTED_RANKS)
        text_add(ranks, " and %zu more", found->ranks.count - LISTED_RANKS);
}

static bool is_first_to_suggest(const analysis *of, const finding *found)
{
    for (size_t i = 0; i < of->findings.count; i++) {
        if (of->findings.items[i]->shown && of->findings.items[i]->rule->may_be_rounding)
            return of->findings.items[i] == found;
    }
    return false;
}

static void suggest_precision(description *out, const finding *found)
{
    const observer *run = observer_of(out, found);
    if (is_first_to_suggest(out->analysis, found) && (run->loop.seen_fp16 || run->loop.seen_bf16) &&
        !run->checked_precision && !is_in_c(found))
        say(out, "Next",
            "16 bits can also lose values without any NaN. A short run under `gstrace run --precision` may show "
            "where.");
}

void describe(const analysis *of, const finding *found, description *out)
{
    *out = (description){.analysis = of};
    say_place(out, found);
    say_optimizer(out, found);
    say_ranks(out, found);
    if (found->order.count)
        say(out, "Order", "%s", text_of(&found->order));
    if (found->error)
        say(out, "Raised", "%s", found->error);
    found->rule->describe(found, out);
    say_batch(out, found);
    suggest_precision(out, found);
    if (found->assumption)
        say(out, "Assumed", "%s", found->assumption);
    if (out->headline.count == 0)
        say_how_often(out, found);
    if (out->fix.count == 0)
        text_add(&out->fix, "%s", found->rule->fix);
    advise_for_library(&observer_of(out, found)->loop, found, out);
}
