/* gstrace for trainers in C, C++ and CUDA: marks that describe a training loop, and a dynamic loss scaler.
 * Link with -lgstrace and start the program with `gstrace run`. The guide is docs/c-api.md.
 *
 * Calls named gstrace_mark_, gstrace_begin_ and gstrace_end_ only observe. They never write to the trainer's memory
 * or wait for a device on a healthy step, and do nothing unless the process is traced. All other calls do the same
 * work traced or not.
 *
 * Any thread may make any call. A bad argument or a call out of order is ignored, and noted in the trace.
 * A lower-case macro adds the caller's file and line to the function of the same name that ends in _at. */
#ifndef GSTRACE_H
#define GSTRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GSTRACE_API __attribute__((visibility("default")))
#define GSTRACE_HERE __FILE__, __LINE__

/* The address of a temporary. Structs cross the library's boundary by address and start with their own size, so that
 * later releases can add fields. */
#ifdef __cplusplus
#define GSTRACE_ADDRESS(type, ...) (&static_cast<const type &>(__VA_ARGS__))
extern "C" {
#else
#define GSTRACE_ADDRESS(type, ...) ((const type[]){__VA_ARGS__})
#endif
#define GSTRACE_TENSOR(tensor) GSTRACE_ADDRESS(gstrace_tensor, tensor)

GSTRACE_API const char *gstrace_version(void);
GSTRACE_API bool gstrace_is_tracing(void);

/* One sentence on this thread's latest call that failed, or NULL. */
GSTRACE_API const char *gstrace_error(void);

/* Tensors */

typedef enum { GSTRACE_F16 = 1, GSTRACE_BF16, GSTRACE_F32, GSTRACE_F64 } gstrace_dtype;
typedef enum { GSTRACE_HOST, GSTRACE_CUDA } gstrace_memory;

/* `count` adjacent elements. Make one with gstrace_host or gstrace_cuda. */
typedef struct {
    size_t struct_size;
    const void *data;
    size_t count;
    int dtype;    /* a gstrace_dtype */
    int memory;   /* a gstrace_memory */
    void *stream; /* the cudaStream_t or CUstream on which it is produced */
} gstrace_tensor;

static inline gstrace_tensor gstrace_host(const void *data, gstrace_dtype dtype, size_t count)
{
    gstrace_tensor tensor = {sizeof tensor, data, count, dtype, GSTRACE_HOST, NULL};
    return tensor;
}

static inline gstrace_tensor gstrace_cuda(const void *data, gstrace_dtype dtype, size_t count, void *stream)
{
    gstrace_tensor tensor = {sizeof tensor, data, count, dtype, GSTRACE_CUDA, stream};
    return tensor;
}

/* Layers. Mark each tensor once it is computed, or its kernel is launched: the first bad one is the origin. */

/* A part of the batch, targets included. */
#define gstrace_mark_input(name, tensor) gstrace_mark_input_at(GSTRACE_HERE, name, GSTRACE_TENSOR(tensor))
#define gstrace_mark_output(layer, tensor) gstrace_mark_output_at(GSTRACE_HERE, layer, GSTRACE_TENSOR(tensor))

/* The scaled gradient of the loss with respect to a layer's output, inside a backward pass. */
#define gstrace_mark_output_grad(layer, tensor) gstrace_mark_output_grad_at(GSTRACE_HERE, layer, GSTRACE_TENSOR(tensor))

/* Between these, this thread's layer names are nested: in ("blocks", 3), "fc" is "blocks.3.fc" and "" is "blocks.3".
 * A negative index is none. */
GSTRACE_API void gstrace_begin_layer(const char *name, int index);
GSTRACE_API void gstrace_end_layer(void);

/* Between these, this thread's forward passes are not for training, and their marks are ignored. */
GSTRACE_API void gstrace_begin_evaluation(void);
GSTRACE_API void gstrace_end_evaluation(void);

/* Optimizers. One stands for the parameters that are updated together; the update itself is the trainer's.
 * What is added must stay in place until the optimizer is freed, and so must its stream. Adding gives false for a
 * tensor that is unusable. */

typedef struct gstrace_optimizer gstrace_optimizer;

GSTRACE_API gstrace_optimizer *gstrace_optimizer_new(void);
GSTRACE_API void gstrace_optimizer_free(gstrace_optimizer *optimizer);

/* `weight` is the copy that the update changes: the master weight, if there is one. A gradient that was added before
 * is a tied weight's, and counts once. */
#define gstrace_add_parameter(optimizer, layer, name, weight, gradient) \
    gstrace_add_parameter_at(GSTRACE_HERE, optimizer, layer, name, GSTRACE_TENSOR(weight), GSTRACE_TENSOR(gradient))

/* A buffer belongs to the model, as running statistics do; state belongs to the optimizer, as moments do. */
#define gstrace_add_buffer(optimizer, layer, name, tensor) \
    gstrace_add_buffer_at(GSTRACE_HERE, optimizer, layer, name, GSTRACE_TENSOR(tensor))
#define gstrace_add_state(optimizer, layer, name, tensor) \
    gstrace_add_state_at(GSTRACE_HERE, optimizer, layer, name, GSTRACE_TENSOR(tensor))

/* Sets the gradients to zero. False if that fails. */
#define gstrace_zero_grad(optimizer) gstrace_zero_grad_at(GSTRACE_HERE, optimizer)

/* Brings the L2 norm of all the gradients down to `max_norm`, and gives the norm that they had. Gradients that are not
 * finite are left alone and give inf or NaN; a failure gives NaN. On CUDA it waits for the norm. */
#define gstrace_clip_norm(optimizer, max_norm) gstrace_clip_norm_at(GSTRACE_HERE, optimizer, max_norm)

/* The loop */

enum {
    GSTRACE_SUM = 0,           /* the loss is a sum over the microbatch */
    GSTRACE_MEAN = 1 << 0,     /* or a mean */
    GSTRACE_OVERWRITE = 1 << 1 /* this pass replaces the parameters' gradients instead of adding to them */
};

/* Around a backward pass that computes the gradients of `loss` * `scale` * `weight`. `loss` has one element, `scale` is
 * the loss scale or 1, and `weight` is the rest, such as 1 over the number of microbatches. A NULL optimizer says that
 * the pass reaches them all. */
#define gstrace_begin_backward(optimizer, loss, scale, weight, flags) \
    gstrace_begin_backward_at(GSTRACE_HERE, optimizer, GSTRACE_TENSOR(loss), scale, weight, flags)
GSTRACE_API void gstrace_end_backward(void);

/* Around the update of the weights. `scale` is the loss scale that the update itself divides out, or 1.
 * After gstrace_scaler_step the pair may be left out. */
#define gstrace_begin_step(optimizer, learning_rate, scale) \
    gstrace_begin_step_at(GSTRACE_HERE, optimizer, learning_rate, scale)
GSTRACE_API void gstrace_end_step(gstrace_optimizer *optimizer);

/* Around the trainer's own changes to gradients. Unmarked ones are found too, but without their line. */
#define gstrace_begin_edit(optimizer) gstrace_begin_edit_at(GSTRACE_HERE, optimizer)
GSTRACE_API void gstrace_end_edit(gstrace_optimizer *optimizer);

/* Before the trainer zeroes the gradients itself. */
#define gstrace_mark_zero_grad(optimizer) gstrace_mark_zero_grad_at(GSTRACE_HERE, optimizer)

/* The gradients serve something other than an update, so that zeroing them next wastes nothing. */
#define gstrace_mark_read(optimizer) gstrace_mark_read_at(GSTRACE_HERE, optimizer)

/* The trainer's own scaler leaves out this update. */
#define gstrace_mark_skip(optimizer) gstrace_mark_skip_at(GSTRACE_HERE, optimizer)

/* The learning rate's schedule has advanced. */
#define gstrace_mark_scheduler(optimizer) gstrace_mark_scheduler_at(GSTRACE_HERE, optimizer)

/* The optimizer's state was loaded from a checkpoint. */
#define gstrace_mark_resume(optimizer) gstrace_mark_resume_at(GSTRACE_HERE, optimizer)

/* The trainer is about to end the run because the gradients are not finite. */
#define gstrace_mark_abort(optimizer, message) gstrace_mark_abort_at(GSTRACE_HERE, optimizer, message)

/* The loss scaler. A NULL scaler is a disabled one: its scale is 1, and it skips nothing. */

typedef struct gstrace_scaler gstrace_scaler;

typedef struct {
    size_t struct_size;
    double init_scale;
    double growth_factor;  /* above 1 */
    double backoff_factor; /* between 0 and 1 */
    double min_scale;      /* the floor, or 0 */
    int growth_interval;   /* clean updates in a row, after which the scale grows */
    int hysteresis;        /* the overflow at which backing off starts, counted from the last growth */
} gstrace_scaler_options;

/* PyTorch's settings. With no floor and a hysteresis of 1, the scales equal torch.amp.GradScaler's bit for bit. */
static inline gstrace_scaler_options gstrace_scaler_defaults(void)
{
    gstrace_scaler_options options = {sizeof options, 65536, 2, 0.5, 0, 2000, 1};
    return options;
}

/* NULL if the options are wrong. */
#define gstrace_scaler_new(options) \
    gstrace_scaler_new_at(GSTRACE_HERE, GSTRACE_ADDRESS(gstrace_scaler_options, options))
GSTRACE_API void gstrace_scaler_free(gstrace_scaler *scaler);

/* `value` times the scale, for a backward pass: of 1, it is the gradient with which the pass starts. */
#define gstrace_scaler_scale(scaler, value) gstrace_scaler_scale_at(GSTRACE_HERE, scaler, value)

/* Divides the gradients by the scale, each time that it is called. False if they are unfit for an update.
 * On CUDA it waits for the answer. */
#define gstrace_scaler_unscale(scaler, optimizer) gstrace_scaler_unscale_at(GSTRACE_HERE, scaler, optimizer)

/* Unscales unless that is done. On true the trainer updates its weights; on false it must not. */
#define gstrace_scaler_step(scaler, optimizer, learning_rate) \
    gstrace_scaler_step_at(GSTRACE_HERE, scaler, optimizer, learning_rate)

/* Once per iteration, after all steps: backs off if any gradient overflowed, and else counts towards growth. */
#define gstrace_scaler_update(scaler) gstrace_scaler_update_at(GSTRACE_HERE, scaler)

#define gstrace_scaler_get(scaler) gstrace_scaler_get_at(GSTRACE_HERE, scaler)

/* In place of an update. False unless the scale is positive and finite. */
#define gstrace_scaler_set(scaler, scale) gstrace_scaler_set_at(GSTRACE_HERE, scaler, scale)

/* To be written into a checkpoint as it is. Its size never changes. */
typedef struct {
    uint32_t version;
    float scale;
    int32_t clean_updates, hysteresis_left;
    uint32_t reserved[12];
} gstrace_scaler_state;

GSTRACE_API gstrace_scaler_state gstrace_scaler_save(gstrace_scaler *scaler);

/* False, with nothing changed, unless `*state` came from gstrace_scaler_save. */
#define gstrace_scaler_restore(scaler, state) gstrace_scaler_restore_at(GSTRACE_HERE, scaler, state)

/* The functions behind the macros, for wrappers and other languages. A NULL file is an unknown place. */

GSTRACE_API void gstrace_mark_input_at(const char *file, int line, const char *name, const gstrace_tensor *tensor);
GSTRACE_API void gstrace_mark_output_at(const char *file, int line, const char *layer, const gstrace_tensor *tensor);
GSTRACE_API void gstrace_mark_output_grad_at(const char *file, int line, const char *layer,
                                             const gstrace_tensor *tensor);
GSTRACE_API bool gstrace_add_parameter_at(const char *file, int line, gstrace_optimizer *optimizer, const char *layer,
                                          const char *name, const gstrace_tensor *weight,
                                          const gstrace_tensor *gradient);
GSTRACE_API bool gstrace_add_buffer_at(const char *file, int line, gstrace_optimizer *optimizer, const char *layer,
                                       const char *name, const gstrace_tensor *tensor);
GSTRACE_API bool gstrace_add_state_at(const char *file, int line, gstrace_optimizer *optimizer, const char *layer,
                                      const char *name, const gstrace_tensor *tensor);
GSTRACE_API bool gstrace_zero_grad_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API double gstrace_clip_norm_at(const char *file, int line, gstrace_optimizer *optimizer, double max_norm);
GSTRACE_API void gstrace_begin_backward_at(const char *file, int line, gstrace_optimizer *optimizer,
                                           const gstrace_tensor *loss, double scale, double weight, unsigned flags);
GSTRACE_API void gstrace_begin_step_at(const char *file, int line, gstrace_optimizer *optimizer, double learning_rate,
                                       double scale);
GSTRACE_API void gstrace_begin_edit_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API void gstrace_mark_zero_grad_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API void gstrace_mark_read_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API void gstrace_mark_skip_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API void gstrace_mark_scheduler_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API void gstrace_mark_resume_at(const char *file, int line, gstrace_optimizer *optimizer);
GSTRACE_API void gstrace_mark_abort_at(const char *file, int line, gstrace_optimizer *optimizer, const char *message);
GSTRACE_API gstrace_scaler *gstrace_scaler_new_at(const char *file, int line, const gstrace_scaler_options *options);
GSTRACE_API float gstrace_scaler_scale_at(const char *file, int line, gstrace_scaler *scaler, float value);
GSTRACE_API bool gstrace_scaler_unscale_at(const char *file, int line, gstrace_scaler *scaler,
                                           gstrace_optimizer *optimizer);
GSTRACE_API bool gstrace_scaler_step_at(const char *file, int line, gstrace_scaler *scaler,
                                        gstrace_optimizer *optimizer, double learning_rate);
GSTRACE_API void gstrace_scaler_update_at(const char *file, int line, gstrace_scaler *scaler);
GSTRACE_API float gstrace_scaler_get_at(const char *file, int line, gstrace_scaler *scaler);
GSTRACE_API bool gstrace_scaler_set_at(const char *file, int line, gstrace_scaler *scaler, float scale);
GSTRACE_API bool gstrace_scaler_restore_at(const char *file, int line, gstrace_scaler *scaler,
                                           const gstrace_scaler_state *state);

#ifdef __cplusplus
}
#endif

#endif
