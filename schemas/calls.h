/* The calls of a training loop, as the tracer records them and the analyzer reads them.
 *
 * This is part of the trace format. A kind's name and the meaning of an operand or a flag never change. New ones go at
 * the end, and a reader passes over those that it does not know. */
#ifndef GS_CALLS_H
#define GS_CALLS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    GS_CALL_NONE,    /* of a call that is zeroed memory; it is never stored */
    GS_CALL_FORWARD, /* one or more outermost modules, with gradients enabled */
    GS_CALL_SCALE,
    GS_CALL_BACKWARD, /* detail: a hash of the calls that led to it; module: the last layer with weights that ran */
    GS_CALL_UNSCALE,  /* also a fused optimizer's own division */
    GS_CALL_CLIP,
    GS_CALL_EDIT, /* gradients changed by hand; detail: a gs_edit_shape */
    GS_CALL_READ, /* the script computed something from gradients */
    GS_CALL_ZERO,
    GS_CALL_SCALER_STEP, /* scaler.step() began */
    GS_CALL_CLOSURE,     /* an optimizer's closure returned, so the optimizer has used the gradients */
    GS_CALL_STEP,        /* detail: the trainer library that made it, a row of `texts`; or 0 */
    GS_CALL_UPDATE,
    GS_CALL_SCHEDULER, /* detail: its class, and "#2" and so on for an optimizer's further ones, a row of `texts`; or 0
                        */
    GS_CALL_GET_SCALE,
    GS_CALL_SCALER_NEW,     /* detail: the library whose scaler it is, a row of `texts` */
    GS_CALL_SCALER_LOAD,    /* likewise */
    GS_CALL_OPTIMIZER_LOAD, /* of a state that has seen steps; with GS_EMPTY, of a fresh one in mid-run */
    GS_CALL_ORIGIN,   /* inf or NaN reached the loss or the gradients; detail: a row of `origins`; module: one that
                         overflowed earlier in that forward pass, or that took an input's usual NaN unfilled */
    GS_CALL_STATE,    /* a weight, buffer or optimizer state became non-finite; detail likewise */
    GS_CALL_CRASH,    /* an exception ended the process; detail: a row of `texts` */
    GS_CALL_BLIND,    /* calls of the kind that is `detail` places after FORWARD go unseen until one is seen; with this
                         kind, any for good */
    GS_CALL_TERM,     /* a term of a backward pass's loss; detail: a hash of the op in which it ends */
    GS_CALL_UNTRACED, /* something scales, or makes updates, out of sight; detail: what it is, a row of `texts` */
    /* The rest are no calls of the script's, but what the tracer noticed among them. */
    GS_CALL_REPLICAS, /* DDP is to average all of the optimizer's gradients; detail is equal among its replicas */
    GS_CALL_OLD_CAST, /* the next backward pass goes through a cast of a weight from before the optimizer's last step */
    GS_CALL_CUT_LAYER,  /* a trainable module had a part in the loss, and has had no gradient so far */
    GS_CALL_LOST_GUARD, /* a watched op took a value soon after a number was rounded to 0 or 1; detail: the site of that
                         */
    GS_CALL_ADDITION,   /* the script added a term to the gradients that it had not computed from them or the scale */
    GS_CALL_CHECKPOINT, /* the training was saved; detail: the path, a row of `texts`; or 0 */
    GS_CALL_NARROW_ADAM, /* the framework's Adam steps on 16-bit weights; module: the one with the coarsest */
    GS_CALL_PRECISION,   /* the next three are looked for from here on; with GS_OPAQUE, compiled code hides them */
    GS_CALL_ABSORBED,    /* an fp16 op made inf, which later vanished; detail: that op's name, a row of `texts` */
    GS_CALL_COARSE,      /* a sine or cosine took a large value that had been in 16 bits; detail likewise */
    GS_CALL_SHADOW,      /* a 16-bit tensor fell behind its exact shadow; detail: its name, likewise */
    GS_CALL_STRAY_LAYER, /* a module of the model has gradients and no optimizer, while the optimizer has a weight of no
 model; detail: that module */
    GS_CALL_NO_RATE,     /* in the step that follows, a scheduler has set the rate of every parameter group to 0 */
    GS_CALL_SCALED_GRAD, /* autograd.grad has built a graph, after a scale() that no backward pass has used */
    GS_CALL_STATE_HEALED, /* every tensor that had become non-finite is finite again */
    GS_CALL_ASCENT,       /* before an optimizer's first step: it is set to maximise, for some of its weights or all */
    GS_CALL_KINDS
} gs_call_kind;

/* For a set of kinds. */
#define GS_KIND_BIT(kind) (UINT64_C(1) << (kind))

enum {
    GS_FAILED = 1 << 0,           /* the call raised; detail is its message, a row of `texts` */
    GS_SAME_CALL = 1 << 1,        /* the call before, repeated for another optimizer that it reached */
    GS_DIRECT = 1 << 2,           /* made by the user's own code, not by a library; crash: by a raise or an assert */
    GS_APPROXIMATE_LINE = 1 << 3, /* the site is where the gradients were fetched, maybe not where they were changed */
    GS_NONFINITE = 1 << 4,        /* the gradients held inf or NaN; for a backward pass, the loss did */
    GS_EMPTY = 1 << 5,            /* no parameter had a gradient */
    GS_PARTIAL = 1 << 6,          /* reached only some of the optimizer's gradients */
    GS_BY_HAND = 1 << 7,          /* zeroed, or scaled, without the library's call */
    GS_OVERLAP = 1 << 8,          /* meant for another optimizer that shares parameters with this one */
    GS_SYNCED = 1 << 9,           /* a collective ran meanwhile, so the ranks share these gradients */
    GS_IN_FP16 = 1 << 10,         /* forward: computed in fp16; unscale, step: a parameter with a gradient is fp16 */
    GS_IN_BF16 = 1 << 11,         /* forward */
    GS_SAME_BATCH = 1 << 12,      /* forward: on the very input of the one before; backward: on a retained graph */
    GS_MEAN = 1 << 13,            /* backward, term: a mean, or a sum divided by its own count */
    GS_TWICE = 1 << 14,           /* backward: the loss carries a scale twice */
    GS_MIXED = 1 << 15,           /* backward: a term lacks the others' scale; clip: reached other gradients */
    GS_BY_VALUE = 1 << 16,        /* clip */
    GS_NO_PARAMETERS = 1 << 17,   /* clip: it was given none */
    GS_IN_SCALER = 1 << 18,       /* unscale, step: inside scaler.step() */
    GS_WITH_CLOSURE = 1 << 19,    /* scaler step */
    GS_SKIPPED = 1 << 20,         /* step */
    GS_OPAQUE = 1 << 21,          /* step: may divide the gradients out of sight; backward: a layer has a hook */
    GS_SET = 1 << 22,             /* update: given its new scale; edit: every gradient was replaced unread */
    GS_DROPPED = 1 << 23,         /* origin: the script did not use that batch */
    GS_AFTER_STEP = 1 << 24,      /* state: found right after an update */
    GS_ON_NONFINITE = 1 << 25,    /* with GS_FAILED: the call was set to raise on inf or NaN, and did */
    GS_FROZEN = 1 << 26,          /* step: no parameter asks for a gradient */
    GS_CUT_SHORT = 1 << 27 /* with GS_FAILED: not the scaler's own refusal, but an interrupt or another's error */
};

/* Backward. These share bits with flags of other kinds, since a reader keeps the flags of a pass's terms in the bits
 * that would be its own. */
enum {
    GS_AGAIN_IN_STEP = GS_AFTER_STEP, /* an optimizer's step has made it and one before, with no closure */
    GS_AFTER_FETCH = GS_SET /* it is no mean and no known loss, and a gradient that is no weight's has been fetched */
};

/* Origin. These share bits too, since its own have run out. */
enum {
    GS_OF_NOTHING = GS_EMPTY,    /* it was computed from no elements */
    GS_ONLY_BY_INF = GS_PARTIAL, /* the NaN is usual, and only the inf is to blame */
    GS_OF_MINUS_INF = GS_MIXED   /* a watched op was given -inf and no other bad value; with no op, a weight has it */
};

/* From this bit on, each kind of call has flags of its own. */
enum { GS_FIRST_OWN_FLAG = 28 };
enum {
    GS_ZERO_TARGETS = 1 << 28, /* term */
    GS_HINGE = 1 << 29         /* term: it is cut off at a margin, past which it has no gradient */
};
enum {
    GS_IN_EVALUATION = 1 << 28, /* origin: in a forward pass that builds no graph */
    GS_NOT_IN_FP16 = 1 << 29,   /* origin: a watched op gave it in a type with a wider range */
    GS_WATCHED = 1 << 30        /* origin: in one of the steps of --watch-steps */
};
enum { GS_FUSED = 1 << 28 };         /* narrow Adam */
enum { GS_TO_HOST = 1 << 28 };       /* absorbed: the script read it as a number */
enum { GS_OF_OPTIMIZER = 1 << 28 };  /* shadow: the tensor is an optimizer's state */
enum { GS_EXCHANGED = 1 << 28 };     /* replicas: between two steps, the script has exchanged as much as the weights */
enum { GS_BESIDE_ONE = 1 << 28 };    /* lost guard: it was rounded to 1 or -1, and not to 0 */
enum { GS_IN_CHECKPOINT = 1 << 28 }; /* cut layer: it ran inside an autograd function, as a reentrant checkpoint is */
enum {
    GS_DISABLED = 1 << 28,           /* scaler new */
    GS_REFILLS_HYSTERESIS = 1 << 29, /* scaler new, scaler load: every clean update does, and not only growth */
    GS_TURNED_OFF = 1 << 30          /* with GS_DISABLED: the script asked for a scaler, and its library refused */
};
enum {
    GS_LEFT_TO_LIBRARY = 1 << 28, /* clip: it does nothing under a library that clips as its config says */
    GS_OF_A_SHARD = 1 << 29       /* clip: its norm is that of this rank's shard alone */
};
enum {
    GS_OWN_STEP = 1 << 28,   /* step: its code is not the framework's */
    GS_GIVEN_MORE = 1 << 29, /* step: it was given a scaler or other arguments, or its optimizer holds a scaler */
    GS_HOOKED = 1 << 30      /* step: a hook runs on a gradient */
};

typedef enum {
    GS_EDIT_OTHER,
    GS_EDIT_UNIFORM,    /* all gradients multiplied by `ratio` */
    GS_EDIT_SOME,       /* some multiplied by `ratio`, the rest untouched */
    GS_EDIT_CLAMPED,    /* peaks cut at `bound` */
    GS_EDIT_NORMALISED, /* several tensors each brought to the norm `bound` */
    GS_EDIT_ASSIGNED    /* values that no recorded backward pass accounts for */
} gs_edit_shape;

/* An origin's op, for a birth in a gradient that is part of the loss: the call, or this before the op of the node. */
#define GS_DERIVATIVE_CALL_NAME "autograd.grad"
#define GS_DERIVATIVE_PREFIX "the derivative of "

enum { GS_NONE = -1, GS_MAX_OPERANDS = 6 };

/* A number that is not known is NaN. */
typedef struct {
    gs_call_kind kind;
    int site;      /* 0 if unknown */
    int optimizer; /* counted from 0, or GS_NONE */
    int scaler;    /* likewise */
    uint32_t flags;
    int detail;
    int module; /* or 0 */
    union {
        double operands[GS_MAX_OPERANDS];
        /* With terms, `weight` and the flags on the loss are left to the reader, and `scale` is what scalers gave it.
         * Without, they are as a C trainer declares them, or as format 1 worked them out. */
        struct {
            double scale;   /* that the loss carried */
            double weight;  /* its other constant factors */
            double loss;    /* without the scale */
            double weights; /* a hash of the optimizer's weights */
            union {
                double repeats; /* passes of this update before it that had the very same targets */
                double count;   /* once the reader has interpreted the terms: that of the main one */
            };
            double terms; /* how many; a record's terms follow its other calls, in the order of their passes */
        } backward;
        struct {
            double scalings;   /* how often a scaler has scaled it */
            double weight;     /* the product of its other constant factors, less the divisor of a mean */
            double multiplier; /* the largest of those that it was multiplied by, or 1 */
            double divisor;    /* the outermost of those that it was divided by, or 1 */
            double count;      /* of the elements that it is a mean of; 0 for a sum of none */
        } term;
        struct {
            double scale, norm; /* the norm before the division */
        } unscale;
        struct {
            double threshold, seen; /* `seen` is what the threshold was compared with */
            double before, after;   /* norms */
        } clip;
        struct {
            double ratio, bound;
            double before, after; /* norms */
        } edit;
        struct {
            double norm;
            double own_scale; /* a number that the optimizer keeps under a name with "scale" in it */
        } step;
        struct {
            double before, after;
        } update;
        struct {
            double scale, growth, backoff, interval, floor, hysteresis;
        } policy; /* scaler new, scaler load */
        struct {
            double input_peak, weight_peak;
            double inf_count, nan_count; /* of the value that was born */
            double microbatch;           /* of its update, counted from 0 */
            double leap_peak; /* in backward: what an op near a pole made of a gradient of `input_peak`, in fp32 */
        } origin;
        struct {
            double tensors; /* how many are not finite */
        } state;
        struct {
            double number; /* as the script gave it; or by how much its magnitude was above 1 */
        } guard;
        struct {
            double term, gradients; /* norms */
        } addition;
        struct {
            double rate, beta2;  /* the highest rate that the optimizer knows of */
            double spacing;      /* at the median of the coarsest tensor */
            double coarse_share; /* of all 16-bit elements: those whose spacing is over twice the rate */
        } narrow_adam;
        struct {
            double input_peak;       /* of the op that overflowed */
            double bad, count;       /* elements of the value in which it vanished */
            double end_site, end_op; /* where it did; the latter is a row of `texts` */
        } absorbed;
        struct {
            double peak, spacing;
            double source_site; /* where it was in 16 bits, if not here; or 0 */
        } coarse;
        struct {
            double sampled, due, lost; /* elements; see docs/precision.md */
            double steps;
            double op; /* the one that lost most, a row of `texts` */
        } shadow;
    };
} gs_call;

typedef struct {
    const char *name;
    int operands, operands_in_format_1;
    int own_flags; /* how many */
} gs_call_layout;

extern const gs_call_layout gs_call_layouts[GS_CALL_KINDS];

/* Whether an edit that multiplied gradients by `ratio` divided them by `factor`, and maybe by a whole number up to
 * `most` as well, such as a count of ranks or of tokens. */
bool gs_divides_by(double ratio, double factor, double most);

/* A call with no optimizer, no scaler and unknown operands. */
gs_call gs_call_of(gs_call_kind kind, int site, uint32_t flags);

#endif
