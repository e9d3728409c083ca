/* A finding: one rule at one place, however many steps and ranks show it. */
#ifndef ANALYZER_FINDING_H
#define ANALYZER_FINDING_H

#include "analyzer/engine/catalogue.h"
#include "analyzer/model/runaway.h"
#include "analyzer/util/text.h"

typedef struct {
    const site *site;
    const layer *layer;
    const char *op;
    bool is_coarse; /* gives way to an exact place of the same rule in the same layer */
} place;

/* Where a run was last saved. */
typedef struct {
    const char *path;     /* or NULL */
    int64_t trainer_step; /* the last that it holds; 0 if there is no checkpoint */
} checkpoint;

/* The occurrence of an inf or NaN of which most is known. */
typedef struct {
    int64_t trainer_step; /* 0 if there is none */
    int rank;
    int microbatch, microbatches; /* negative if unknown */
    const char *rows;             /* as an origin has them; or NULL */
    bool is_evaluation;
} guilty_batch;

typedef struct finding {
    const struct rule *rule;
    severity severity; /* the rule's, unless it rests on an assumption */
    bool is_proved;
    const char *assumption; /* or NULL */
    place place;
    int64_t count, first_step, last_step; /* `count` is of steps */
    LIST(int) ranks;                      /* lowest first */
    process *process;                     /* in which it was first seen */
    int optimizer;
    bool has_several_optimizers;
    bool was_watched;                /* it occurred within --watch-steps, so a rerun would show no more */
    bool fails_in_any_type;          /* so that bf16 is no remedy */
    int first_counter, last_counter; /* the optimizers in whose steps `first_step` and `last_step` count */
    checkpoint checkpoint;           /* the last before it */
    runaway runaway;                 /* of the loss, before its first occurrence; for the rules that look */
    guilty_batch batch;
    const char *capture; /* the file of its first batch; or NULL */

    /* A tentative finding is reported if the trace ends with it, and is never sent as a live alert. */
    bool tentative, withdrawn;
    bool alerted, wants_order;

    const origin *origin;       /* that it stands for */
    const origin *cause_origin; /* whose finding explains it */
    const char *error;          /* the exception that it led to */
    gs_call culprit;
    bool is_trainers_call; /* the culprit's line in the script runs a library's whole loop */
    text order;
    void *evidence; /* the rule's own, zeroed at first */

    /* Set by analysis_resolve. */
    const struct finding *cause;
    bool shown;
} finding;

typedef LIST(finding *) finding_list;

/* Finds or makes it. Beyond a limit of places for one rule, the last one takes all the rest. */
finding *findings_at(finding_list *all, const struct rule *of, const place *where);

/* Of the same rule. */
bool findings_have_another_at(const finding_list *all, const finding *found, const place *where);

/* The finding that stands for an origin; NULL if there is none, or `born` is NULL. */
const finding *findings_of_origin(const finding_list *all, const origin *born, const finding *except);

/* Whether `target` is `from` itself, or in its chain of causes. */
bool finding_follows_from(const finding *from, const finding *target);

void finding_count(finding *found, process *owner, int64_t step);
void finding_add_rank(finding *found, int rank);

/* The trainer's number for one of the steps that the finding speaks of. Every text names a step by it. */
long long trainer_step_of(const finding *found, int64_t step);

/* Settles causes and what is shown, and sorts causes before their consequences. May be called again and again. */
void findings_resolve(finding_list *all);

void findings_free(finding_list *all);

#endif
