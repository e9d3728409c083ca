/* What a rule is. rules/table.c lists them all. */
#ifndef ANALYZER_CATALOGUE_H
#define ANALYZER_CATALOGUE_H

#include "analyzer/model/scaler.h"

struct context;
struct description;
struct finding;

typedef enum { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR, SEVERITY_NEVER } severity;

extern const char *const severity_names[4];

typedef enum { PER_PROCESS, PER_OPTIMIZER, PER_SCALER } state_scope;

typedef enum {
    GROUP_ORDER,
    GROUP_ACCUMULATION,
    GROUP_SET_UP,
    GROUP_DYNAMICS,
    GROUP_ORIGIN,
    GROUP_PRECISION
} rule_group;

#define CALL(kind) GS_KIND_BIT(GS_CALL_##kind)

typedef struct rule {
    const char *id;
    severity severity;
    rule_group group;

    /* The text of `gsanalyze explain`. */
    const char *summary; /* one sentence, without its full stop */
    const char *harm;
    const char *quiet_on; /* its correct twins */
    const char *fix;

    /* Findings that explain this one if they began no later, most telling first. */
    const char *const *explained_by;
    bool redundant_if_explained; /* the report then leaves it out */
    bool is_last_resort;         /* and so it does beside any other warning or error, whenever that began */
    bool may_be_rounding;        /* in a 16-bit run the report then suggests --precision */
    bool faults_the_skips;       /* the report then clears no overflow as routine */

    state_scope scope;
    size_t state_size, evidence_size;
    int updates_in_order; /* how many updates' calls a finding shows */

    /* All but `describe` may be NULL. A rule of the first three groups is not shown calls while the model of the
     * loop is blind. One whose state is per optimizer or scaler is not shown calls that have none. */
    uint64_t calls;
    void (*on_call)(struct context *now, const gs_call *call);
    void (*on_tick)(struct context *now, const tick *turn);
    void (*on_update)(struct context *now); /* also for a log, which has no calls */
    void (*on_layer_rows)(struct context *now);
    void (*on_round)(struct context *now, const round_of_records *ranks); /* with the lowest rank's state */
    void (*free_state)(void *state);
    void (*describe)(const struct finding *found, struct description *out);
} rule;

extern const rule *const rules[];
extern const size_t rule_count;

/* NULL if there is none, after saying so and suggesting one. */
const rule *rule_named(const char *id);

#endif
