/* Follows inf and NaN through the forward pass, to name the birthplace of the one that reaches the loss.
 *
 * A bad value takes its origin from the value that it is known to be, else from the last bad value in its scope;
 * failing both it is a birth. Masks, and values that are bad on healthy steps too, yield to any other origin. */
#ifndef GS_FORWARD_H
#define GS_FORWARD_H

#include "tracer/runtime/origin/birth.h"
#include "tracer/runtime/send/layer_rows.h"

typedef struct gs_forward gs_forward;

gs_forward *gs_forward_new(gs_layer_rows *rows, const gs_requests *plan);

typedef struct {
    gs_ticket ticket;
    int tensor;
    bool in_order;
} gs_output_grad;

typedef struct {
    int module, tensor;
    double peak;
} gs_passed_module;

/* What a front end has reported. */
void gs_forward_see_passed(gs_forward *self, const gs_passed_module *passed);
void gs_forward_see_enter(gs_forward *self, const gs_scope *scope);
void gs_forward_see_input(gs_forward *self, const gs_value *value);
void gs_forward_see_output(gs_forward *self, const gs_value *value);
void gs_forward_see_raised(gs_forward *self, bool names_nan);
void gs_forward_see_output_grad(gs_forward *self, const gs_output_grad *grad);

/* Gives whether it was a model without a graph that gave out inf or NaN. */
bool gs_forward_see_exit(gs_forward *self);

/* The birth of a loss that is not finite. `bad_targets` is NULL unless its targets hold inf or NaN. */
gs_birth gs_forward_blame(gs_forward *self, double number, const gs_value *value, const gs_stats *bad_targets);

/* The birth of a NaN in a model's output, which spoils the gradients even if the loss masks it. */
gs_birth gs_forward_masked_nan(gs_forward *self);

/* Of any inf or NaN that a model has given out since the last backward pass. */
gs_birth gs_forward_bad_output(gs_forward *self);

/* The first such, even if a loss module has since made it finite. None until an update has shown what is usual. */
gs_birth gs_forward_new_bad_output(gs_forward *self);

/* The birth of a NaN that passed through a layer with weights and was filled in later. */
gs_birth gs_forward_buried_nan(gs_forward *self);

gs_buried_inf gs_forward_buried_inf(gs_forward *self);

/* The birth of a bad model output that no backward pass used. Unless `at_exit`, the model must have run again. */
gs_birth gs_forward_dropped(gs_forward *self, bool at_exit);

/* How often a model has run again after a bad output, with no backward pass in between. */
int64_t gs_forward_bad_reruns(const gs_forward *self);

/* The first such birth since the last call, if it had a consequence: it spoilt a single number, as a loss is, or it was
 * an overflow in a model that is being trained. */
gs_birth gs_forward_take_evaluation(gs_forward *self);

/* Where the ordered output gradients first went bad. */
gs_birth gs_forward_bad_output_grad(gs_forward *self);

void gs_forward_end_pass(gs_forward *self);
void gs_forward_end_update(gs_forward *self, bool healthy);

#endif
