/* One pass over an attempt's records that feeds the models and every rule, in memory that does not grow with the
 * number of steps. `report` makes the pass at once, and `watch` as the trace grows. */
#ifndef ANALYZER_ANALYSIS_H
#define ANALYZER_ANALYSIS_H

#include "analyzer/engine/observer.h"
#include "analyzer/engine/warm.h"

/* A rule, and where an observer keeps its state. */
typedef struct {
    const rule *rule;
    void (*on_call)(context *now, const gs_call *call);
    size_t offset;
    state_scope scope;
} callee;

typedef LIST(callee) callee_list;

typedef struct analysis {
    attempt *attempt;
    LIST(observer *) observers; /* by the index of their process */
    finding_list findings;
    LIST(const rule *) ignored;
    void (*after_round)(void *listener, const round_of_records *fed); /* for analysis_run; may be NULL */
    void *listener;
    bool orders_wanted;
    callee_list all_rules, callees[GS_CALL_KINDS], tick_rules, update_rules, layer_rules, round_rules;
    size_t state_sizes[STATE_SCOPES]; /* of all rules together */
    warm_lines warm_lines;
} analysis;

analysis *analysis_new(attempt *of);
void analysis_free(analysis *unused);

void analysis_feed(analysis *into, const round_of_records *next);

/* At the end of the trace. */
void analysis_finish(analysis *ended);

/* Feeds it all that the attempt holds, and finishes. False if the trace is damaged or holds no training. */
bool analysis_run(analysis *whole);

/* Brings `findings` up to date: their causes, order, and `shown`. */
void analysis_resolve(analysis *of);

/* The process of the lowest rank, or NULL; and its first optimizer, or NULL. */
const observer *analysis_lead(const analysis *of);
const tally *analysis_summary(const analysis *of);

/* With GS_NONE, the process's first optimizer. May be NULL. */
const tally *analysis_tally(const analysis *of, const process *owner, int optimizer);

bool analysis_saw_training(const analysis *of);

/* "no training was seen ...", and why that may be. */
void analysis_explain_no_training(const analysis *of, text *out);

#endif
