/* Every rule, in the order of the manual. A new one is a file in this folder and a row here. */
#include "analyzer/engine/rule.h"
#include "schemas/common/suggest.h"

#include <string.h>

#define RULES(ROW)                     \
    ROW(clip_before_unscale)           \
    ROW(clip_without_effect)           \
    ROW(clip_sees_one_shard)           \
    ROW(step_with_scaled_grads)        \
    ROW(unscale_without_scale)         \
    ROW(double_unscale)                \
    ROW(double_scale)                  \
    ROW(double_step)                   \
    ROW(missing_update)                \
    ROW(scheduler_on_skipped_step)     \
    ROW(scheduler_outruns_optimizer)   \
    ROW(scheduler_never_stepped)       \
    ROW(edit_before_unscale)           \
    ROW(step_with_unsynced_grads)      \
    ROW(zero_grad_mid_accumulation)    \
    ROW(unscale_mid_accumulation)      \
    ROW(scale_change_mid_accumulation) \
    ROW(clip_mid_accumulation)         \
    ROW(missing_zero_grad)             \
    ROW(accumulation_not_averaged)     \
    ROW(accumulation_averaged_twice)   \
    ROW(uneven_accumulation)           \
    ROW(fp16_params)                   \
    ROW(closure_unsupported)           \
    ROW(no_gradients)                  \
    ROW(layers_without_gradient)       \
    ROW(zero_gradients)                \
    ROW(stale_autocast_cache)          \
    ROW(abort_on_routine_overflow)     \
    ROW(weights_moved_on_skip)         \
    ROW(death_spiral)                  \
    ROW(scale_ratchet)                 \
    ROW(excess_skips)                  \
    ROW(scale_runaway)                 \
    ROW(gradient_underflow)            \
    ROW(low_headroom)                  \
    ROW(scaler_reset)                  \
    ROW(rank_scale_divergence)         \
    ROW(loss_divergence)               \
    ROW(nonfinite_input)               \
    ROW(nonfinite_forward)             \
    ROW(nonfinite_backward)            \
    ROW(nonfinite_state)               \
    ROW(low_precision_state)           \
    ROW(updates_rounded_away)          \
    ROW(absorbed_overflow)             \
    ROW(coarse_positions)

#define DECLARE(name) extern const rule name;
#define ADDRESS(name) &(name),
RULES(DECLARE)

const rule *const rules[] = {RULES(ADDRESS)};
const size_t rule_count = COUNT_OF(rules);

const rule *rule_named(const char *id)
{
    suggestion search = {.typed = id};
    for (size_t i = 0; i < rule_count; i++) {
        if (strcmp(rules[i]->id, id) == 0)
            return rules[i];
        suggest_offer(&search, rules[i]->id);
    }
    suggest_complain("finding", &search);
    return NULL;
}
