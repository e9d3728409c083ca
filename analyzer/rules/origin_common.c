#include "analyzer/rules/origin_common.h"

#include "analyzer/engine/analysis.h"
#include "analyzer/engine/batch.h"
#include "analyzer/rules/fp32_advice.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { LISTED_KERNELS = 12, LONGEST_SYMBOL = 1024, LONGEST_SHOWN = 200 };

const origin *origin_of_phase(context *now, const gs_call *call, phase wanted)
{
    const origin *born = process_origin(now->process, call->detail);
    bool was_handed_on = now->is_downstream && (wanted == PHASE_INPUT || wanted == PHASE_FORWARD);
    return born && born->phase == wanted && !was_handed_on ? born : NULL;
}

/* The finding of another rule that this origin is about to take the place of. */
static const finding *mistaken_for(const context *now, const origin *born)
{
    for (size_t i = 0; born->replaces && i < now->analysis->findings.count; i++) {
        const finding *each = now->analysis->findings.items[i];
        if (each->origin == born->replaces && !each->withdrawn && each->rule != now->rule)
            return each;
    }
    return NULL;
}

static void inherit_counts(finding *heir, const finding *earlier)
{
    outcomes *seen = heir->evidence;
    const outcomes *before = earlier->evidence;
    if (earlier->first_step < heir->first_step)
        heir->first_step = earlier->first_step;
    heir->count += earlier->count;
    seen->skipped += before->skipped;
    seen->applied += before->applied;
    seen->dropped += before->dropped;
    seen->evaluations += before->evaluations;
}

finding *raise_birth(context *now, const gs_call *call, const origin *born)
{
    const finding *earlier = mistaken_for(now, born);
    finding *found = raise_at_origin(now, born);
    outcomes *seen = found->evidence;
    batch_note(now, found, call, born);
    if (earlier && earlier->last_step < now->step && (found->count == 1 || found->process == earlier->process))
        inherit_counts(found, earlier);
    /* One loss may have terms for several optimizers. What counts is what became of the one that got the NaN. */
    bool is_unharmed = now->record->inf_count == 0 && now->record->nan_count == 0;
    bool is_evaluation = call->flags & GS_IN_EVALUATION, is_counted = seen->counted_at[is_evaluation] >= found->count;
    seen->counted_at[is_evaluation] = found->count;
    if (is_evaluation) {
        seen->evaluations += !is_counted;
        return found;
    }
    if (is_counted && !(seen->last_was_unharmed && !is_unharmed))
        return found;
    seen->applied -= is_counted;
    seen->last_was_unharmed = is_unharmed && !(call->flags & GS_DROPPED) && !now->record->skipped;
    ++*(call->flags & GS_DROPPED ? &seen->dropped : now->record->skipped ? &seen->skipped : &seen->applied);
    return found;
}

void say_outcomes(description *out, const finding *found)
{
    const outcomes *seen = found->evidence;
    int64_t batches = seen->skipped + seen->applied + seen->dropped;
    if (seen->evaluations > 0 && found->count > 1 && out->headline.count == 0)
        text_add(&out->headline, "in %s%s%s, from step %lld", batches ? spell_count(batches, "training batch").s : "",
                 batches ? " and " : "", spell_count(seen->evaluations, "evaluation").s,
                 trainer_step_of(found, found->first_step));
    else if (seen->dropped == batches && batches > 1 && out->headline.count == 0)
        text_add(&out->headline, "in %s, from step %lld", spell_count(batches, "dropped batch").s,
                 trainer_step_of(found, found->first_step));
    text *row = say(out, "Effect", "%s", "");
    if (seen->skipped > 0)
        text_add(row, "%s skipped. ", spell_count(seen->skipped, "update").s);
    if (seen->applied > 0)
        text_add(row, "%s applied all the same. ", spell_count(seen->applied, "update").s);
    if (seen->dropped > 0)
        text_add(row, "%s reached no update. ", spell_count(seen->dropped, "batch").s);
    if (seen->evaluations > 0)
        text_add(row, "%s spoilt, which no scaler looks at. ", spell_count(seen->evaluations, "evaluation").s);
    row->count -= row->count > 0;
    if (row->items)
        row->items[row->count] = '\0';
}

/* The C++ runtime is there wherever CUDA is, but gsanalyze must not need it. */
static char *demangled(const char *symbol)
{
    static void *runtime;
    char *(*demangle)(const char *, char *, size_t *, int *) = NULL;
    runtime = runtime ? runtime : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (runtime)
        *(void **)&demangle = dlsym(runtime, "__cxa_demangle");
    bool is_mangled = strncmp(symbol, "_Z", 2) == 0 && strlen(symbol) <= LONGEST_SYMBOL;
    char *name = demangle && is_mangled ? demangle(symbol, NULL, NULL, NULL) : NULL;
    return name ? name : copy_string(symbol);
}

void say_kernels(description *out, const origin *born)
{
    char *names = copy_string(born->kernels), *rest = names;
    int count = 0;
    for (const char *symbol; (symbol = strsep(&rest, "\n"));) {
        if (!*symbol || count++ >= LISTED_KERNELS)
            continue;
        char *name = demangled(symbol);
        say_literally(out, count == 1 ? "Kernels" : "", "%.*s%s", LONGEST_SHOWN, name,
                      strlen(name) > LONGEST_SHOWN ? "..." : "");
        free(name);
    }
    if (count > LISTED_KERNELS)
        say_literally(out, "", "and %d more", count - LISTED_KERNELS);
    free(names);
}

static const gs_call *guard_of(const observer *in, const origin *born)
{
    static const char *const singular[] = {"log", "div", "sqrt", "reciprocal", "pow",
                                           "cos", "sin", "atan", "norm",       "dist"};
    bool needs_one = false;
    for (size_t i = 0; born->op && i < COUNT_OF(singular); i++)
        needs_one |= strstr(born->op, singular[i]) != NULL;
    for (size_t i = 0; needs_one && born->site && i < in->lost_guards.count; i++) {
        const site *at = process_site(in->process, in->lost_guards.items[i].site);
        if (same_site(at, born->site) && same_site(at->within, born->site->within))
            return &in->lost_guards.items[i];
    }
    return NULL;
}

bool explain_lost_guard(description *out, const finding *found)
{
    const gs_call *guard = guard_of(observer_of(out, found), found->origin);
    if (!guard)
        return false;
    bool in_fp16 = guard->flags & GS_IN_FP16, is_bound = guard->flags & GS_BESIDE_ONE;
    double number = guard->guard.number;
    text *row = say(out, "Guard", "The argument of %s is guarded by ", found->origin->op);
    if (is_bound)
        text_add(row, "1 %c %.2g", number < 0 ? '-' : '+', fabs(number));
    else
        text_add(row, "%.2g", number);
    word line = spell_line(found, guard->detail);
    const site *at = process_site(found->process, guard->detail), *inside = at ? at->within : NULL;
    if (inside)
        text_add(row, " at %s:%d, which is called", base_name(inside->file), inside->line);
    text_add(row, " at %s, but %s rounds that to %d: the epsilon is lost.", line.s, in_fp16 ? "fp16" : "bf16",
             is_bound);
    if (inside && advise_one_layer_in_fp32(out, found))
        return true;
    text_add(&out->fix,
             "Call .float() on %s at %s, and stay in fp32 up to the %s. Or use an epsilon of "
             "%s or more.",
             inside ? "the tensors that are passed" : "the tensor that is guarded", line.s, found->origin->op,
             !is_bound ? "1e-4"
             : in_fp16 ? "1e-3"
                       : "1e-2");
    return true;
}

const char *advice_for(const op_advice *table, const char *op)
{
    static const char *const look_alikes[] = {"logits", "logical", "kl_div", "expand", "logsumexp", "log1p"};
    bool only_looks_alike = false;
    for (size_t i = 0; op && i < COUNT_OF(look_alikes); i++)
        only_looks_alike |= strstr(op, look_alikes[i]) != NULL;
    for (; op && table->op; table++) {
        if (only_looks_alike ? same_string(op, table->op) : strstr(op, table->op) != NULL)
            return table->fix;
    }
    return NULL;
}
