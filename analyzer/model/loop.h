/* The model of one process's training loop: what each optimizer's gradients hold right now.
 *
 * Rules are shown each call just before the model takes it in. Where the evidence runs out (a dropped record, an
 * edit that fits no pattern, a call that was compiled away) the model says "unsure", and the rules say nothing. */
#ifndef ANALYZER_LOOP_H
#define ANALYZER_LOOP_H

#include "analyzer/model/library.h"

enum {
    LOOP_OPTIMIZERS = 32, /* the most recently used are modelled */
    LOOP_PASSES = 256     /* of a longer group, only the last ones are looked at one by one */
};

#define ONLY_MEASURING 1e6 /* a clip with a threshold from here up is there to read the norm */

typedef struct {
    gs_call call;
    uint64_t batch;   /* equal for passes over the same forward pass, or the same input */
    uint32_t reached; /* sets of optimizers, by slot */
    uint32_t holders; /* still have it in their gradients, unused */
    uint32_t used_by;
    bool inspected;                 /* the script read its gradients, or had them unscaled or clipped */
    bool may_hold_scaled_gradients; /* its loss, since the script had read some, and made no forward pass since */
    int scale_sites[2];             /* the last two scale() calls before it that the user made directly, latest first */
} pass;

typedef enum {
    CARRIES_UNKNOWN,
    CARRIES_NO_SCALE, /* never scaled */
    CARRIES_SCALE,
    CARRIES_DIVIDED /* scaled and unscaled */
} carrying;

typedef struct {
    int id, slot;
    uint64_t last_use;
    int64_t steps, passes;
    gs_call last_step;
    uint64_t stepped_after; /* the number of the last pass, of any optimizer's, before that step */
    int scaler;             /* that last unscaled or stepped it, or GS_NONE */
    int replicas;           /* equal on the ranks whose gradients DDP is to average; or 0 */
    bool is_exchanged;      /* the script averages the weights or the gradients by itself */
    bool is_shared;         /* a call that was meant for another optimizer has reached its gradients */
    gs_call_kind awaiting;  /* UNSCALE or STEP, once a scaler has done that and not been updated; else UPDATE */

    struct {
        bool seen;
        double norm, scale; /* that it left, and that the gradients carried */
    } last_edit;            /* of those that multiplied all gradients alike */

    /* Since the gradients were last cleared. */
    struct {
        bool unsure;
        bool predate_it;     /* the optimizer was made after the run's first passes, and found these waiting */
        int passes;          /* not yet used */
        int64_t leftovers;   /* used already, and still there */
        bool partly_cleared; /* of those */
        bool stepped;        /* and nothing has happened to them since */
        uint64_t first_pass, last_pass;
        uint32_t last_flags; /* of the last pass */
        carrying carrying;
        double scale;     /* that the last pass carried */
        gs_call division; /* an unscale, or an edit that divided by the scale */
        bool shared_part_divided;
        gs_call partial_division; /* an edit that divided some by the scale, and left the rest; or of kind NONE */
        gs_call mixing;           /* the division after which a scaled pass was added; of kind NONE if there is none */
        double hand_factor;       /* uniform edits that were neither a division by the scale nor a clip */
        bool may_hide_division;   /* a clamp has halved the norm, so `hand_factor` is only an upper bound */
    } held;
} gradients;

typedef struct {
    int optimizer_count;
    uint64_t clock;
    uint64_t pass_count, batches;
    bool forward_pending; /* a forward pass has had no backward yet */
    bool same_batch_next; /* the script has read the gradient of an input, as an attack on it does */
    bool has_read_scaled; /* gradients, since the last pass in either direction */
    bool seen_forward, seen_fp16, seen_bf16;
    bool reads_scale;   /* the script calls get_scale() */
    bool script_scales; /* and scale(), rather than leave that to a library */
    int scale_sites[2];
    uint64_t blind; /* kinds of call that may be going unseen */
    bool after_gap;
    bool has_stepped, is_past_first_update; /* the latter from the next pass on */
    library library;                        /* that has made an update */
    library trainer;                        /* that the script calls for its backward passes or its whole loop */
    gradients optimizers[LOOP_OPTIMIZERS];
    pass passes[LOOP_PASSES]; /* a ring; passes are numbered from 1 */
} loop;

/* NULL for GS_NONE. `is_new` says that the slot has just been given to this optimizer. */
gradients *loop_gradients(loop *model, int optimizer, bool *is_new);

void loop_apply(loop *model, gradients *of, const gs_call *call);

/* After records were lost. */
void loop_forget(loop *model);

/* Whether calls that the rules depend on may be going unseen. */
bool loop_is_blind(const loop *model);

/* Steps through the unused passes in the gradients, oldest first. Start with `*number` at 0; NULL is the end. */
const pass *loop_next_pass(const loop *model, const gradients *of, uint64_t *number);

/* NULL if it has left the ring. */
const pass *loop_pass(const loop *model, uint64_t number);

/* The newest unused pass in the gradients, or NULL. */
const pass *loop_last_unused(const loop *model, const gradients *of);

/* Whether a pass has run since this optimizer's last step, and the last such pass has reached no optimizer at all. */
bool loop_pass_went_astray(const loop *model, const gradients *of);

typedef enum {
    EDIT_DIVIDES_BY_SCALE, /* and maybe by a whole number too */
    EDIT_REWEIGHTS,        /* by some other factor */
    EDIT_CLIPS,            /* shrinks them to a bound */
    EDIT_KEEPS_SIZE,       /* as an all-reduce or a mask does */
    EDIT_UNKNOWN
} edit_meaning;

edit_meaning loop_edit_meaning(const loop *model, const gradients *of, const gs_call *edit);

/* Whether the call clips unused gradients, through the library or by hand. If so, `clip` has a clip's operands. */
bool loop_clip_of(const loop *model, const gradients *of, const gs_call *call, gs_call *clip);
bool clip_bit(const gs_call *clip);

/* Such a clip acts during backward, so the norm before it is not known. */
bool clip_is_in_a_hook(const gs_call *clip);

/* Whether the call is the moment at which the gradients' contents count: a step, or a failed attempt at one. */
bool call_uses_gradients(const gs_call *call);

/* Whether the optimizer or a hook has the means to divide the gradients by this, out of sight. */
bool step_may_divide_by(const gs_call *step, double factor);

/* Whether two backward passes are of one loss, as the microbatches of a group are. */
bool is_same_loss(const gs_call *a, const gs_call *b);

/* Whether a trainer library scaled the last pass in the gradients, so that the script has no scaler at hand. */
bool loop_scaled_by_library(const loop *model, const gradients *of);

/* NULL if it is not modelled. */
const gradients *loop_optimizer(const loop *model, int optimizer);

/* Whether a person would type this number: at most `digits` significant digits. */
bool is_round(double value, int digits);

bool nearly(double a, double b);

#endif
