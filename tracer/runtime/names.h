/* Definitions: each is sent once and then known by its id. Id 0 is "none", and is what a full table gives. */
#ifndef GS_NAMES_H
#define GS_NAMES_H

#include "tracer/runtime/backend.h"

typedef enum {
    GS_ROLE_INPUT,
    GS_ROLE_OUTPUT,
    GS_ROLE_OUTPUT_GRAD,
    GS_ROLE_GRADIENT,
    GS_ROLE_WEIGHT,
    GS_ROLE_BUFFER,
    GS_ROLE_OPTIMIZER
} gs_role;

typedef enum { GS_PHASE_NONE, GS_PHASE_INPUT, GS_PHASE_FORWARD, GS_PHASE_BACKWARD, GS_PHASE_STATE } gs_phase;
typedef enum { GS_CURE_UNTESTED, GS_CURABLE, GS_INCURABLE } gs_cure;

typedef struct {
    int model;          /* equal for the modules of one model */
    int site;           /* for a library's leaf module, the user's line that calls it */
    bool owns_weights;  /* trainable or not */
    bool watched;       /* its ops are to be probed, since inf or NaN was born in it */
    bool computes_wide; /* its last output was not fp16 */
    uint64_t order;     /* rises with the time at which it last returned */
} gs_module_info;

typedef struct {
    int module;
    gs_role role;
    gs_dtype dtype;
    bool tied;         /* a parameter of several modules */
    int8_t fp16_signs; /* how often its gradient has lately had just fp16's digits; -1 after one with more */
    struct {
        size_t offset, size;
    } unsent; /* its definition, until a row refers to it */
    int site; /* where a C trainer marks it, which stands for an origin that has no site of its own */
} gs_tensor_info;

typedef struct {
    gs_phase phase;
    int module, tensor;
    int op; /* an id of gs_name_op */
    int site;
    gs_cure cure;
    int replaces;
} gs_origin;

/* Leaves a sentence for the report's coverage. Repeats are dropped. */
void gs_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

int gs_name_text(const char *text);
int gs_name_op(const char *name);
int gs_name_site(const char *file, int line, const char *source);
int gs_name_module(const char *model, const char *name, const char *type);
int gs_name_tensor(int module, const char *name, gs_role role, gs_dtype dtype);

/* Most tensors never appear in a row, so their definitions wait for this. */
void gs_name_send_tensor(int id);

/* `seen_at` is the first bad probe, from which the CUDA kernels before it are named. */
int gs_name_origin(const gs_origin *origin, gs_ticket seen_at);

/* Never NULL. The address holds until the next module or tensor is named. */
gs_module_info *gs_module(int id);
gs_tensor_info *gs_tensor_named(int id);

#endif
