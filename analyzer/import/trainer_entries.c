#include "analyzer/import/trainer_entries.h"

#include <math.h>

/* A loss this low may be rounded to 0.0 next, by a model that fits its data. */
static const double FITTED_LOSS = 0.05;

void add_trainer_entries(training_log *to, const sample_list *entries, bool has_steps)
{
    int64_t last_step = 0;
    double last_loss = NAN; /* that was not lost */
    for (size_t i = 0; i < entries->count; i++) {
        const sample *entry = &entries->items[i];
        double loss = entry->values[ROLE_LOSS];
        bool has_norm = sample_has(entry, ROLE_NORM), overflowed = has_norm && !isfinite(entry->values[ROLE_NORM]);
        bool all_lost = loss == 0 && (has_norm ? overflowed && !(last_loss < FITTED_LOSS) : last_loss >= FITTED_LOSS);
        if (i > 0 && (has_steps ? entry->step < last_step : entry->values[ROLE_EPOCH] < entry[-1].values[ROLE_EPOCH])) {
            log_add(to, EVENT_START, entry->line);
            last_step = 0;
        }
        if (has_steps && overflowed && !all_lost && entry->step > last_step + 1)
            log_add_progress(to, entry->line, (double)entry->step - 1);

        event *progress =
            has_steps ? log_add_progress(to, entry->line, (double)entry->step) : log_add_uncounted(to, entry->line);
        sample_copy_to(entry, progress);
        progress->skips = all_lost && has_steps ? entry->step - last_step : all_lost || overflowed ? 1 : -1;
        if (all_lost)
            set_loss(progress, NAN, true);
        last_step = entry->step;
        last_loss = all_lost || !isfinite(loss) ? last_loss : loss;
    }
    log_note(to, "Trainer does not log the scale. A step counts as skipped if its gradient norm is not finite, or "
                 "if no loss of its interval was; in bf16 such a step is applied, and ruins the weights.");
}
