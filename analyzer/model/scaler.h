/* The model of each loss scale: its updates as one series of ticks, however many optimizers share it. */
#ifndef ANALYZER_SCALER_H
#define ANALYZER_SCALER_H

#include "analyzer/trace/trace.h"

/* PyTorch's 1/scale is inf from here down, and is applied after the test for inf. */
#define FATAL_SCALE 0x1p-128

enum { MODELLED_SCALERS = 8, MOST_TICKS_OF_A_RECORD = 3 };

/* One turn of a scaler. It is skipped if any of its optimizers was. */
typedef struct {
    int64_t step;
    double scale;
    bool skipped;
    bool is_partial;      /* another of them was not */
    int optimizer;        /* the first that was skipped, if any was */
    bool is_hidden;       /* the script dropped it before its scaler had looked at the gradients */
    const origin *origin; /* the best that any rank has for it */
    int origin_rank;

    /* As in its record. A span of 0 is applied updates that a log shows without counting them. */
    int64_t span;
    double scale_after;
    certainty certainty;
} tick;

typedef struct {
    int id; /* of the scaler; for a scale made by hand, or none, -2 less the optimizer's */
    int slot;
    uint64_t last_use;
    gs_call policy;  /* the call that made or restored it; of kind NONE if it was not seen */
    double scale;    /* right now */
    int change_site; /* the last update() that changed it */
    bool has_scaled;

    /* The script has raised the scale itself, and the scaler has not grown it since. */
    struct {
        int64_t times; /* in the whole run */
        gs_call call;  /* the last; of kind NONE once the scaler has grown it */
        double from, to;
    } forced;

    int64_t ticks;
    int64_t applied;  /* updates since the training began */
    bool ever_scaled; /* a tick has had a scale other than 1 */
    tick last;
    bool opening;         /* no update has been applied yet */
    bool steady;          /* the scale has held from one applied tick to the next, so the search for it is over */
    double applied_scale; /* of the last applied tick */

    /* The skips in a row up to the last tick. A rule that is shown an applied tick still sees the streak it ends. */
    struct {
        int64_t length, first_step;
        double first_scale;
        int64_t unchanged; /* the last ones that had the same scale */
        int64_t incurable;
        uint64_t incurable_at; /* a bit for each of the first 64 */
        bool is_spiral;
        bool is_hidden;   /* all of them were, and the scale has not moved */
        bool is_unplaced; /* it is not known whether they came in a row */
    } streak;

    /* The tick being gathered from several optimizers. */
    uint32_t optimizers, gathered;
    tick pending;
} scaler;

typedef struct {
    int count;
    uint64_t clock;
    scaler scalers[MODELLED_SCALERS];
} scaler_set;

scaler *scalers_find(scaler_set *set, int id, bool *is_new);

/* The id under which an update's scale is modelled. */
int scaler_id_of(const record *update);

bool is_hidden_from_scaler(const record *update);

void scaler_apply(scaler *model, const gs_call *call);

/* Adds one optimizer's update, and writes the ticks that are thereby complete. Gives how many. */
int scaler_gather(scaler *model, int optimizer_slot, const tick *update, tick complete[MOST_TICKS_OF_A_RECORD]);

/* Around the rules' look at a tick. */
void scaler_begin_tick(scaler *model, const tick *now);
void scaler_end_tick(scaler *model, const tick *now);

void scaler_forget(scaler *model);

/* Training begins again, with a new search for the scale. */
void scaler_restart(scaler *model);

/* Whether a skip at this scale only takes back what the script has added to it by hand. */
bool undoes_forcing(const scaler *model, double scale);

/* Whether a scale that fell to `lowest` is usable again, and has won back half of the halvings. `from` may be NaN. */
bool has_regrown(double from, double lowest, double now);

/* Whether the streak may be the opening search for the scale, during which a few batches can be bad. */
bool scaler_is_searching(const scaler *model);

/* Whether no scale can cure an overflow of this origin. */
bool is_incurable(const origin *born);

#endif
