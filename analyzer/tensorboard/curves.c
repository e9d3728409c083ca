#include "analyzer/tensorboard/curves.h"

#include "analyzer/export/rows.h"
#include "analyzer/model/growth.h"

#include <math.h>

/* One update over the ranks. Its scale and norms are the same on all, so they are the lowest rank's. */
typedef struct {
    const record *lead;
    bool skipped, has_nonfinite_loss;
    double loss_sum;
    int losses;
    double fp16_peak; /* of the layers' outputs: inf after an overflow, and NaN if none was sampled */
} joined_update;

/* Gradients are left out, since a scaler keeps them near the limit on purpose. */
static double fp16_peak_of(const record *update)
{
    double peak = NAN;
    for (const layer_row *each = update->layer_rows; each < update->layer_rows + update->layer_row_count; each++) {
        if (each->tensor->is_fp16 && each->tensor->role == ROLE_OUTPUT)
            peak = fmax(peak, each->inf_count > 0 || each->nan_count > 0 ? INFINITY : each->peak);
    }
    return peak;
}

static joined_update join_ranks(const round_of_records *fed, size_t first)
{
    joined_update all = {.lead = fed->records[first], .fp16_peak = NAN};
    for (size_t i = first; i < fed->count; i++) {
        const record *each = fed->records[i];
        if (each->optimizer != all.lead->optimizer || each->step != all.lead->step)
            continue;
        all.skipped |= each->skipped;
        all.has_nonfinite_loss |= had_nonfinite_loss(each);
        all.losses += !isnan(each->loss);
        all.loss_sum += isnan(each->loss) ? 0 : each->loss;
        all.fp16_peak = fmax(all.fp16_peak, fp16_peak_of(each));
    }
    return all;
}

static void add_update(event_encoder *to, const char *prefix, const joined_update *all, int64_t skips)
{
    const record *lead = all->lead;
    bool applied_nonfinite = !all->skipped && (lead->inf_count > 0 || lead->nan_count > 0);
    const struct {
        const char *name;
        double value;
        bool shows_nan; /* which TensorBoard marks; otherwise NaN means unknown, and gets no point */
    } scalars[] = {
        {"scale", lead->scale, false},
        {"skipped", all->skipped, false},
        {"skips", (double)skips, false},
        {"loss", all->losses > 0 && !all->has_nonfinite_loss ? all->loss_sum / all->losses : NAN,
         all->has_nonfinite_loss},
        {"norm_pre_unscale", lead->norm_pre_unscale, applied_nonfinite},
        {"norm_post_unscale", lead->norm_post_unscale, applied_nonfinite},
        {"norm_applied", lead->norm_applied, applied_nonfinite},
        {"headroom", all->fp16_peak > 0 ? GS_FP16_MAX / all->fp16_peak : NAN, false},
    };
    for (size_t i = 0; i < COUNT_OF(scalars); i++) {
        word tag;
        snprintf(tag.s, sizeof tag.s, "%.40s/%.20s", prefix, scalars[i].name);
        if (!isnan(scalars[i].value) || scalars[i].shows_nan)
            events_add_scalar(to, tag.s, scalars[i].value);
    }
}

/* NULL for one too many. */
static optimizer_curves *curves_of(curves *in, int optimizer)
{
    for (int i = 0; i < in->optimizer_count; i++) {
        if (in->optimizers[i].optimizer == optimizer)
            return &in->optimizers[i];
    }
    if (in->optimizer_count < CHARTED_OPTIMIZERS) {
        in->optimizers[in->optimizer_count] = (optimizer_curves){optimizer, .last_step = -1};
        return &in->optimizers[in->optimizer_count++];
    }
    if (!in->has_left_out)
        complain("only the first %d optimizers get curves in TensorBoard", CHARTED_OPTIMIZERS);
    in->has_left_out = true;
    return NULL;
}

void curves_add_round(curves *to, const round_of_records *fed, event_encoder *events)
{
    for (size_t i = 0; i < fed->count; i++) {
        const record *each = fed->records[i];
        optimizer_curves *own = each->optimizer == GS_NONE ? NULL : curves_of(to, each->optimizer);
        if (!own || each->step <= own->last_step) /* another rank's record has stood for it */
            continue;
        joined_update all = join_ranks(fed, i);
        own->last_step = each->step;
        own->skips += all.skipped;
        word prefix = {"gstrace"};
        if (own != to->optimizers)
            snprintf(prefix.s, sizeof prefix.s, "gstrace/optimizer_%d", own->optimizer);
        add_update(events, prefix.s, &all, own->skips);
        to->latest = (event_time){to->run_start + fmax(0, (double)each->elapsed_ms / 1e3), each->trainer_step};
        events_end_summary(events, to->latest);
    }
}
