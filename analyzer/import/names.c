#include "analyzer/import/names.h"

#include "analyzer/csv/csv.h"

#include <string.h>

/* Within a role, the most telling comes first. */
static const known_name names[] = {
    {"global_step", ROLE_STEP, 0},
    {"global_step/max_steps", ROLE_STEP, NAME_IN_TEXT},
    {"current_steps", ROLE_STEP, 0},
    {"step", ROLE_STEP, 0},
    {"steps", ROLE_STEP, 0},
    {"iteration", ROLE_STEP, 0},
    {"iter", ROLE_STEP, 0},
    {"num_updates", ROLE_STEP, 0},
    {"update", ROLE_STEP, 0},
    {"train_step", ROLE_STEP, 0},
    {"iters", ROLE_STEP, 0},
    {"itr", ROLE_STEP, 0},
    {"batch", ROLE_STEP, NAME_IN_TEXT},

    {"loss_scale", ROLE_SCALE, 0},
    {"train_loss_scale", ROLE_SCALE, 0},
    {"loss_scale_step", ROLE_SCALE, 0},
    {"grad_scale", ROLE_SCALE, 0},
    {"amp_scale", ROLE_SCALE, 0},
    {"scaler_scale", ROLE_SCALE, 0},
    {"grad_scaler_scale", ROLE_SCALE, 0},
    {"cur_scale", ROLE_SCALE, 0},
    {"lg_loss_scale", ROLE_SCALE, NAME_OF_LOG2},
    {"scale", ROLE_SCALE, NAME_IS_VAGUE},
    {"scale_step", ROLE_SCALE, NAME_IS_VAGUE},
    {"grad_scaler", ROLE_SCALE, 0},
    {"scaler", ROLE_SCALE, NAME_IS_VAGUE | NAME_IN_TEXT},

    {"skipped", ROLE_SKIPS, NAME_IN_TABLE},
    {"skip", ROLE_SKIPS, NAME_IN_TABLE},
    {"overflow", ROLE_SKIPS, NAME_IN_TABLE},
    {"found_inf", ROLE_SKIPS, NAME_IN_TABLE},
    {"skipped_steps", ROLE_SKIPS, NAME_IN_TABLE},
    {"skipped_iterations", ROLE_SKIPS, NAME_IN_TABLE},

    {"loss", ROLE_LOSS, 0},
    {"train_loss", ROLE_LOSS, 0},
    {"train_loss_step", ROLE_LOSS, 0},
    {"loss_step", ROLE_LOSS, 0},
    {"lm_loss", ROLE_LOSS, 0},
    {"training_loss", ROLE_LOSS, 0},
    {"loss/train", ROLE_LOSS, 0},
    {"total_loss", ROLE_LOSS, 0},
    {"loss/total", ROLE_LOSS, 0},
    {"step_loss", ROLE_LOSS, 0},
    {"batch_loss", ROLE_LOSS, 0},
    {"reduced_train_loss", ROLE_LOSS, 0},
    {"global_avg_loss", ROLE_LOSS, 0},
    {"avg_loss", ROLE_LOSS, 0},
    {"avr_loss", ROLE_LOSS, 0},
    {"average_loss", ROLE_LOSS, 0},

    {"norm_post_unscale", ROLE_NORM, 0},
    {"grad_norm", ROLE_NORM, 0},
    {"gnorm", ROLE_NORM, 0},
    {"grad_2.0_norm_total", ROLE_NORM, 0},
    {"train_grad_norm", ROLE_NORM, 0},
    {"gradient_norm", ROLE_NORM, 0},
    {"total_grad_norm", ROLE_NORM, 0},
    {"global_grad_norm", ROLE_NORM, 0},
    {"total_norm", ROLE_NORM, 0},
    {"norm", ROLE_NORM, NAME_IN_TEXT},

    {"learning_rate", ROLE_RATE, 0},
    {"lr", ROLE_RATE, 0},
    {"train_lr", ROLE_RATE, 0},
    {"lr-AdamW", ROLE_RATE, 0},
    {"lr-Adam", ROLE_RATE, 0},
    {"lr-SGD", ROLE_RATE, 0},

    {"epoch", ROLE_EPOCH, 0},

    {"run", ROLE_RUN, NAME_IN_TABLE},
    {"rank", ROLE_RANK, NAME_IN_TABLE},
    {"optimizer", ROLE_OPTIMIZER, NAME_IN_TABLE},
};

bool is_validation_word(const char *start, size_t length)
{
    static const char *const words[] = {"val",     "valid", "validate", "validation", "validating", "test",
                                        "testing", "eval",  "evaluate", "evaluation", "evaluating", "dev"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == length && strncasecmp(start, words[i], length) == 0)
            return true;
    return false;
}

static bool is_of_validation(const char *name, const char *end)
{
    for (size_t length; name < end; name += length + 1)
        if (is_validation_word(name, length = strcspn(name, "/_- ")))
            return true;
    return false;
}

const known_name *name_meaning(const char *name, unsigned unwanted)
{
    for (const char *dash; (dash = strstr(name, " - "));)
        name = dash + strlen(" - ");
    const char *slash = strrchr(name, '/');
    if (slash && is_of_validation(name, slash))
        return NULL;
    for (const known_name *each = names; each < names + COUNT_OF(names); each++)
        if (!(each->traits & unwanted) &&
            (csv_same_name(name, each->name) || (slash && csv_same_name(slash + 1, each->name))))
            return each;
    return NULL;
}

bool name_is_better(const known_name *name, const known_name *rival)
{
    return !rival || name < rival;
}
