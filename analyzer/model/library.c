#include "analyzer/model/library.h"

#include <math.h>
#include <string.h>

/* DeepSpeed grows its scale before it divides, which halves that one update, and it averages the norms of experts. */
static const double HARMLESS_FACTOR = 4;

static const struct {
    const char *package;
    bool manages, renews_its_scaler;
} libraries[LIBRARIES] = {
    [DEEPSPEED_LIBRARY] = {"deepspeed", .manages = true},
    [MEGATRON_LIBRARY] = {"megatron", .manages = true},
    [FASTAI_LIBRARY] = {"fastai", .renews_its_scaler = true},
    [HF_TRAINER_LIBRARY] = {"transformers"},
    [LIGHTNING_LIBRARY] = {"lightning"},
    [FABRIC_LIBRARY] = {"lightning_fabric"},
    [ACCELERATE_LIBRARY] = {"accelerate"},
};

library library_of_step(process *owner, const gs_call *step)
{
    const char *package = step->detail && !(step->flags & GS_FAILED) ? process_text(owner, step->detail) : NULL;
    for (library each = NO_LIBRARY + 1; package && each < HF_TRAINER_LIBRARY; each++) {
        if (same_string(libraries[each].package, package))
            return each;
    }
    return NO_LIBRARY;
}

library library_called_at(const site *at)
{
    if (!at || !at->within)
        return NO_LIBRARY;
    const char *package = at->within->package;
    if (same_string(package, "pytorch_lightning"))
        return LIGHTNING_LIBRARY;
    if (same_string(package, "lightning") && strstr(at->within->file, "/fabric/"))
        return FABRIC_LIBRARY;
    for (library each = NO_LIBRARY + 1; package && each < LIBRARIES; each++) {
        if (same_string(libraries[each].package, package))
            return each;
    }
    return NO_LIBRARY;
}

/* Where a library owns the loop, the backward pass and the step come from one line of the script's. */
library library_of_loop(process *owner, const gs_call *backward, const gs_call *step)
{
    const site *stepping = process_site(owner, step->site),
               *passing = backward ? process_site(owner, backward->site) : NULL;
    library found = library_called_at(stepping) == HF_TRAINER_LIBRARY ? HF_TRAINER_LIBRARY : library_called_at(passing);
    if (found == LIGHTNING_LIBRARY || (found == FABRIC_LIBRARY && library_called_at(stepping) == LIGHTNING_LIBRARY))
        return same_site(stepping, passing) ? LIGHTNING_LIBRARY : MANUAL_LIGHTNING_LIBRARY;
    return found;
}

bool library_manages(library which)
{
    return libraries[which].manages;
}

bool library_renews_its_scaler(library which)
{
    return libraries[which].renews_its_scaler;
}

static bool is_about(double norm, double other)
{
    return norm <= other * HARMLESS_FACTOR && other <= norm * HARMLESS_FACTOR;
}

double managed_norm_due(const record *update, const gs_call *step, double scale)
{
    return fmin(update->norm_pre_unscale / (step->scaler == GS_NONE ? 1 : scale), update->clip_threshold);
}

managed_outcome managed_outcome_of(const record *update, const gs_call *step, double scale)
{
    double got = update->norm_applied, clipped_while_scaled = fmin(update->norm_pre_unscale, update->clip_threshold);
    if ((step->flags & (GS_SKIPPED | GS_FAILED | GS_NONFINITE)) || update->shard == GS_SHARD_OF_ONE_RANK)
        return AS_SET;
    if (isnan(got) || isnan(update->norm_pre_unscale))
        return NOT_MEASURED;
    if (is_about(got, managed_norm_due(update, step, scale)))
        return AS_SET;
    if (step->scaler != GS_NONE && is_about(got, clipped_while_scaled / scale))
        return CLIPPED_FIRST;
    return step->scaler != GS_NONE && is_about(got, clipped_while_scaled) ? NEVER_UNSCALED : UNEXPLAINED;
}
