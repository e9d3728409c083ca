/* All that a front end (the C API or the PyTorch adapter) sees of the runtime. One thread at a time.
 *
 * A front end probes tensors and reports what the trainer does with them. A probe gives a ticket at once, and its
 * result when the device has it, usually a step later. docs/architecture.md follows one report through the runtime. */
#ifndef GS_RECORDER_H
#define GS_RECORDER_H

#include "schemas/calls.h"
#include "schemas/columns.h"
#include "schemas/common/array.h"
#include "tracer/runtime/backend.h"

/* The session */

typedef enum { GS_BACKEND_AUTO, GS_BACKEND_CPU, GS_BACKEND_TORCH, GS_BACKEND_CUDA } gs_backend_choice;

/* A front end calls nothing else of the runtime while this is false. It may turn false in any call. */
extern bool gs_tracing;
extern gs_backend_choice gs_chosen_backend;

enum { GS_MAX_OPTIMIZERS = 32 }; /* alive at once, so that a set of them is a 32-bit mask of slots */

#define GS_CLIP_EPSILON 1e-6 /* a clip adds it to the norm, as torch's does */

typedef struct {
    /* Calls gs_loop_gradient for each of the optimizer's parameters, in a fixed order. */
    void (*probe_gradients)(int slot);
    /* Calls gs_loop_weight for each, with a full pass. */
    void (*probe_weights)(int slot, gs_gating gating);
    /* Calls gs_state_tensor for every weight, buffer and optimizer state. */
    void (*probe_state)(void);
    /* The count of collectives so far, or -1. May be NULL. */
    int64_t (*collectives)(void);
    /* Saves the batch that the model had been given by the time of that probe, and gives the file's path, which lasts
     * until the next call; or NULL. May be NULL. */
    const char *(*save_batch)(const char *folder, gs_ticket seen_at, int64_t trainer_step);
} gs_front_end;

/* Reads the variables of wire.h. False, with tracing off, if the process is not under a collector. After
 * gs_session_end it begins another run, in which all names still hold. */
bool gs_session_start(const gs_front_end *front_end, const char *script, const char *front_end_name);

void gs_session_end(void);

/* Tells the collector that this process has loaded the C library. */
void gs_session_sign_library(void);

/* The process group's word outranks the variables. It counts if it comes before the first record. */
void gs_identity_set_rank(int rank, int world_size);

/* Names. Each is sent once and then known by its id. Id 0 is "none", and is what a full table gives. */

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
    int model;             /* equal for the modules of one model */
    int path, parent_path; /* equal for equal names within a model; the model itself has no parent, and 0 */
    bool is_a_norm;        /* so training does not read its buffers */
    bool is_a_loss;        /* so its first input is made from a model's output */
    bool has_gradients;    /* an optimizer has some of its weights */
    int site;              /* for a library's leaf module, the user's line that calls it */
    bool owns_weights;     /* trainable or not */
    bool watched;          /* its ops are to be probed, since inf or NaN was born in it */
    bool computes_wide;    /* its last output was not fp16 */
    bool is_hot;           /* an fp16 output of its was near the end of the range when last read */
    bool is_trained;       /* it has run as the outermost module, with a graph */
    uint64_t order;        /* rises with the time at which it last returned */
} gs_module_info;

typedef struct {
    int module;
    gs_role role;
    gs_dtype dtype;
    bool tied;         /* a parameter of several modules */
    bool used_in_fp16; /* a parameter that the graph shows to be cast to fp16, whatever its module gives */
    int site;          /* where a C trainer marks it, which stands for an origin that has no site of its own */
} gs_tensor_info;

typedef struct {
    gs_phase phase;
    int module, tensor;
    int op; /* an id of gs_name_op */
    int site;
    gs_cure cure;
    int replaces;
    bool is_routine; /* a lower scale may cure it */
} gs_origin;

/* Leaves a sentence for the report's coverage. Repeats are dropped. */
void gs_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

int gs_name_text(const char *text);
int gs_name_op(const char *name);
int gs_name_site(const gs_site_row *site);
int gs_name_module(const char *model, const char *name, const char *type, int definition);
int gs_name_tensor(int module, const char *name, gs_role role, gs_dtype dtype);

/* Never NULL. The address holds until the next module or tensor is named. */
gs_module_info *gs_module(int id);
gs_tensor_info *gs_tensor_named(int id);

/* Probes */

/* A NULL backend is the host's. Gives 0 if the backend cannot read the tensor. */
gs_ticket gs_probe(const gs_backend *backend, const gs_request *request);

/* A ticket for a number that the host already has. */
gs_ticket gs_probe_number(double value);

/* To be called after probing, before the trainer gets control back. */
void gs_probe_launch(void);

/* Waits for every result and replays everything. Not for a healthy step. */
void gs_probe_wait(void);

/* NULL while it is on a device. Only for the latest few probes. */
const gs_stats *gs_probe_result(gs_ticket ticket);

/* Whether every probe so far has been of the host, and so has had its result at once. */
bool gs_probes_are_prompt(void);

/* The newest ticket. */
gs_ticket gs_probe_latest(void);

typedef enum { GS_NO_ROWS, GS_ROWS_WITH_INF, GS_ROWS_NOT_FINITE } gs_wanted_rows;

/* Rows are wanted if that probe is known to have found inf or NaN, and may be its birth. The front end may then say
 * which they are: the first few of so many. */
gs_wanted_rows gs_probe_wants_rows(gs_ticket ticket);
void gs_probe_set_rows(gs_ticket ticket, const int64_t rows[GS_MOST_BAD_ROWS], int64_t count);

/* The plan: what the results so far make worth a closer look */

typedef struct {
    bool probe_layers; /* false at --level steps */
    bool sample;       /* this update's layer rows are kept, so its output gradients are probed */
    bool audit;        /* measure what would otherwise be derived */
    bool audit_state;
    bool open_gates;        /* read every activation on a device, even if the values after it are finite */
    bool check_edits;       /* an audit found an edit that nothing announced */
    bool hash_weights;      /* an audit found weights that move between backward passes */
    bool scan_wanted;       /* an incident has not been followed by a look at the state */
    int edits_without_line; /* so far */
    int watched_places;     /* modules with `watched` set, and each of the next three */
    bool watch_outside;     /* the ops outside any module, up to the loss */
    bool watch_targets;     /* the same ops, to see whether they make the bad targets */
    bool watch_evaluation;  /* the ops after a model without a graph, to see whether its bad output spoils a loss */
    bool watch_widely;      /* all modules and the loss, since a watched place got its bad value from elsewhere */
    bool watch_all;         /* --watch-steps: every op of this step, even if that means waiting for a device */
    bool check_precision;   /* --precision, likewise */
    bool keep_batches;      /* --capture */
    bool watch_backward;
    bool backward_to_loss;    /* else only a few layers past `backward_from` */
    bool backward_from_start; /* also the ops before the first module */
    int backward_from;        /* a module, or 0 for the whole pass */
} gs_requests;

extern const gs_requests *gs_plan;

/* The forward pass: nested scopes, which are modules and watched ops, with their inputs and outputs */

enum {
    GS_SCOPE_NO_GRAD = 1 << 0,  /* an outermost call that builds no graph: evaluation, or a frozen model */
    GS_SCOPE_CONSTANT = 1 << 1, /* an op that was given inf or NaN as a number, as masked_fill is */
    GS_SCOPE_UNLINKED = 1 << 2  /* its inputs are not reported: it may read any value that came before it */
};

typedef struct {
    int module;
    int op, site; /* 0 unless it is an op */
    unsigned flags;
} gs_scope;

enum {
    GS_VALUE_COMPUTED = 1 << 0, /* depends on a parameter, so it is no part of the batch */
    GS_VALUE_PARAMETER = 1 << 1,
    GS_VALUE_UNREAD = 1 << 2, /* too large to be probed */
    GS_VALUE_SINGLE = 1 << 3, /* one number, as a loss is */
    GS_VALUE_WIDE = 1 << 4,   /* its type is not fp16 */
    GS_VALUE_EMPTY = 1 << 5
};

typedef struct {
    gs_ticket ticket;   /* 0 if it is the producer's value unchanged, and was not probed again */
    gs_ticket producer; /* the probe of the same tensor or storage where it was made, or 0 */
    int tensor;
    unsigned flags;
} gs_value;

void gs_forward_enter(const gs_scope *scope);
void gs_forward_input(const gs_value *value);
void gs_forward_output(const gs_value *value);
void gs_forward_exit(void);

/* Before the exit of a module that raised an error which its values may have caused. `names_nan` says that the error's
 * message does. */
void gs_forward_raised(bool names_nan);

/* In place of enter, input, output and exit, for a module that has given a finite output while nothing was amiss.
 * `tensor` may be 0.
 */
void gs_forward_pass_over(int module, int tensor, double peak);

/* `in_order` says that every layer's output gradient is reported, last layer first. */
void gs_forward_output_grad(int tensor, gs_ticket ticket, bool in_order);

/* The loss: before backward, each of its terms as the links on the path from the root to it. A factor is a probe like
 * any other, since it may lie on a device, as the count of a masked mean does. */

typedef enum {
    GS_LINK_SCALING, /* a scaler's; `count` is its serial number from gs_loop_scale */
    GS_LINK_TIMES,   /* by `number`; a link without one has a factor that is not known */
    GS_LINK_OVER,
    GS_LINK_MEAN, /* of `number` elements, if it has one */
    GS_LINK_SUM,  /* of `count` elements in `rows` rows; `number` is the sum of a mask that they were multiplied by */
    GS_LINK_STACK /* a sum likewise, of losses that may each be a mean */
} gs_link_kind;

typedef struct {
    gs_link_kind kind;
    gs_ticket number;
    uint64_t count, rows;
} gs_link;

typedef struct {
    uint32_t signature; /* of the node at which it ends */
    bool ends_in_loss;  /* that node is one of the loss functions, or is not linear */
    bool is_hinge;
    gs_ticket target; /* the targets, if the node keeps them */
} gs_term;

typedef struct {
    bool scaled_in_update; /* a scaler has scaled something since its last update */
    bool scaling_unseen;   /* or may have, out of sight */
} gs_root;

/* The beginning, and then for each root its terms, each after its links. */
void gs_loss_begin(void);
void gs_loss_link(const gs_link *link);
void gs_loss_end_term(const gs_term *term);
void gs_loss_end_root(const gs_root *root);

/* A watched backward pass: its nodes, numbered from 0, and the tensors of each as it runs */

/* What an op's argument or result holds where its derivative is not finite: zero or NaN, or a magnitude of one. */
typedef enum { GS_SINGULAR_AT_ZERO, GS_SINGULAR_AT_ONE } gs_singularity;

typedef struct {
    int id;
    gs_origin origin;
    int argument;  /* from gs_search_argument, or 0 */
    bool has_pole; /* its derivative grows without bound near some point, as that of log does near 0 */
} gs_search_node;

typedef enum {
    GS_SEARCH_START,  /* no tensor: the node is about to run */
    GS_SEARCH_GIVEN,  /* a gradient that it is given */
    GS_SEARCH_TESTED, /* no tensor: those of the next two kinds, if any, are all that its cure depends on */
    GS_SEARCH_TRIAL,  /* its result for a gradient of zeros. Backward is linear, so what is bad then is so at any scale
                       */
    GS_SEARCH_SAVED,  /* a value from the forward pass that it multiplies the gradient by */
    GS_SEARCH_UNCAST, /* its result in fp32, which autograd may yet cast to fp16 */
    GS_SEARCH_RESULT
} gs_search_role;

enum { GS_SEARCH_PARAMETER = GS_NONE - 1 };

typedef struct {
    gs_ticket ticket;
    int node;
    gs_search_role role;
    int index;  /* among the node's results */
    int target; /* of a result: the node that gets it, or GS_SEARCH_PARAMETER */
} gs_search_value;

/* In the forward pass, for a node that it may not be possible to test, as inside a checkpoint. Takes a full pass. */
int gs_search_argument(gs_singularity singularity, gs_ticket argument);

void gs_search_add(const gs_search_node *node);
void gs_search_see(const gs_search_value *value);

/* A gradient that the script computes as a part of its loss, as for a penalty or a force.
 * One for what was differentiated, and then one for each result. */
typedef struct {
    gs_ticket ticket;
    int module, op, site; /* of the call */
    bool is_root, is_scaled;
} gs_derivative;

void gs_search_derivative(const gs_derivative *taken);

/* Weights, buffers and optimizer state */

typedef enum {
    GS_SCAN_BASELINE, /* of a model that has not run yet; what is not finite now may be so on purpose */
    GS_SCAN_BEFORE_STEP,
    GS_SCAN_AFTER_STEP
} gs_scan;

/* A scan is any number of tensors and then its end. */
void gs_state_tensor(int tensor, gs_ticket ticket);
void gs_state_end_scan(gs_scan scan);

/* The calls of the loop */

/* Ends a record without an update, and writes it: before a crash can lose it, and at exit. */
void gs_loop_flush(bool at_exit);

/* Each outranks those before it. */
typedef enum { GS_COUNT_OF_OPTIMIZER, GS_COUNT_OF_USER, GS_COUNT_OF_TRAINER } gs_count_source;

/* The update in progress, or else the next, has this number in the whole training. */
void gs_loop_count_from(int64_t trainer_step, gs_count_source source);

/* Gives a slot, or GS_NONE if all are taken. */
int gs_loop_open_optimizer(void);
void gs_loop_close_optimizer(int slot);
int gs_loop_new_scaler(void);

/* `present` without a ticket is a gradient that could not be read. `share` is 1 unless ranks hold shards. */
void gs_loop_gradient(int tensor, gs_ticket ticket, bool present, double share);
void gs_loop_weight(int tensor, gs_ticket ticket);

/* Records a call that changes no gradient. `slot` may be GS_NONE. The tickets that are not 0 give its first two
 * operands. */
void gs_loop_call(const gs_call *call, int slot, gs_ticket first, gs_ticket second);

/* Gives a serial number by which a backward pass can say that its loss came from this call. */
uint64_t gs_loop_scale(const gs_call *call, gs_ticket scale, gs_ticket loss);

/* Unless it is `declared`, its loss has been reported before the pass ran. */
typedef struct {
    gs_call call;      /* with its site, flags and detail */
    uint32_t reached;  /* the optimizers whose gradients it changed */
    int repeats;       /* passes of this update before it that had the very same targets */
    gs_value root;     /* what backward was called on */
    bool declared;     /* the call has its scaler, scale and weight already; `root` is the loss before them */
    uint32_t by_hooks; /* of `reached`: not autograd but a hook writes their gradients, and may still be copying */
} gs_backward;

/* From now on, gradients are measured at every call: this trainer may change them unseen. */
void gs_loop_check_edits(void);

void gs_loop_before_backward(void);

/* The same, where it is known beforehand which optimizers the pass reaches. */
void gs_loop_before_backward_into(uint32_t slots);

/* Keeps the root of a declared pass until gs_loop_backward, however many probes come between. */
void gs_loop_keep_loss(gs_ticket loss);

void gs_loop_backward(const gs_backward *pass);

/* Calls of this kind go unseen, until the next one that is seen. GS_CALL_BLIND stands for any, and for good. */
void gs_loop_go_blind(gs_call_kind kind);

/* A pass that could not be seen may have written any optimizer's gradients. */
void gs_loop_unseen_backward(void);

/* Before anything changes or uses an optimizer's gradients. */
void gs_loop_settle(int slot);

/* After the script has had its hands on settled gradients. `read` says that it may have computed from them. */
void gs_loop_edited(int slot, int site, uint32_t flags, bool read);

/* While the script has its hands on them: it adds this tensor, times `factor`. */
void gs_loop_add_term(gs_ticket term, double factor);

/* Before gs_loop_edited: those terms went into these optimizers' gradients, which may be none. */
void gs_loop_end_terms(uint32_t slots, int site);

/* On settled gradients that a hook at `site` may have clamped during backward. */
void gs_loop_hooked(int slot, int site);

/* Each after the call, on settled gradients. With GS_FAILED the call is recorded and has no effect. */
void gs_loop_unscale(int slot, const gs_call *call, gs_ticket scale);

/* `total` is the norm that a clip by norm computed, or 0. `slot` is GS_NONE if it reached no optimizer. */
void gs_loop_clip(int slot, const gs_call *call, gs_ticket threshold, gs_ticket total);

/* Gradients that no step has used must be settled before they are zeroed; this does so if need be. */
void gs_loop_before_zero(int slot);
void gs_loop_zero(int slot, const gs_call *call);

typedef enum {
    GS_STEP_UNGUARDED, /* the host cannot tell whether the gradients are finite */
    GS_STEP_FUSED,     /* the optimizer skips by itself if they are not, and the host learns of that later */
    GS_STEP_CHECKED,   /* a scaler has found them finite */
    GS_STEP_SKIPPED    /* a scaler has not */
} gs_step_guard;

typedef struct {
    gs_call call;
    gs_ticket found_inf; /* a fused optimizer's own reason to skip, or 0 */
    gs_ticket learning_rate, own_scale;
    bool sharded;
} gs_step;

/* Settles the gradients. */
void gs_loop_before_step(int slot, gs_step_guard guard);
void gs_loop_step(int slot, const gs_step *step);

/* A managed optimizer: a library unscales, clips and steps in one call, and moves the gradients about between calls.
 * They are not audited. Its update is the three calls below, with gs_loop_before_step ahead of the first weight that
 * moves, and then gs_loop_step. */
void gs_loop_manage(int slot);

/* Probes the gradients as the library finds them. */
void gs_loop_begin_managed(int slot);

/* For each tensor of gradients as the real optimizer gets it, which will multiply it by `factor`. */
void gs_loop_given_gradient(int slot, gs_ticket ticket, double factor);

/* Records the division by `scale` and the clip that the library was set to make. `step` is the call that follows. */
void gs_loop_end_managed(int slot, const gs_call *step, gs_ticket scale, double clip_threshold);

#endif
