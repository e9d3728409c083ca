/* One run as the panels need it: read from an export, cut to a range of steps, and thinned. Only steps.csv must be
 * there. Ranks share a series, whose bins then span their values.
 *
 * All series are over the trainer's steps. An export from before those were kept is drawn over `step`, which is also
 * what its findings speak of. */
#ifndef ANALYZER_RUN_H
#define ANALYZER_RUN_H

#include "analyzer/plot/places.h"
#include "analyzer/plot/table.h"

/* Optimizers, or scalers, that are drawn apart. The last track takes all the rest. */
enum { TRACKS = 3 };

typedef enum {
    LOSS,
    LEARNING_RATE,
    NORM_PRE_UNSCALE,
    NORM_POST_UNSCALE,
    NORM_APPLIED,
    CLIP_THRESHOLD,
    MEASURES
} measure;

typedef struct {
    int64_t first, last;
} step_range;

/* What to draw. */
typedef struct {
    step_range steps, trainer_steps;
} zoom;

typedef struct {
    const char *id, *severity, *layer, *op, *file, *caused_by, *headline, *message, *evidence, *fix, *ranks;
    int64_t first_step, last_step, first_trainer_step, last_trainer_step, line;
} finding_row;

typedef struct {
    const char *call, *file, *source, *outcome, *finding;
    int64_t rank, step, trainer_step, optimizer, line;
    double scale, weight, threshold, norm;
} call_row;

typedef struct {
    const char *heading, *overflows, *started, *host, *precision;
    int64_t resumed, first_trainer_step;
} summary_row;

typedef struct {
    const char *topic, *text;
} coverage_row;

typedef struct {
    int64_t number; /* 0 if the rows name none */
    zoom wanted;
    step_range whole, shown; /* of the rows, and of those that are wanted; `last` is -1 if there are none */
    step_range counted;      /* the rows' `step` */
    bool has_trainer_steps;
    int64_t trainer_lead; /* `trainer_step` less `step` in the first row of steps.csv */
    int64_t lowest_rank, highest_rank, last_optimizer, last_scaler;
    bool has_scaler;
    bins scales[TRACKS];             /* by scaler */
    bins measures[TRACKS][MEASURES]; /* by optimizer */
    bins skips[PHASES];              /* the value is the last known scale, or else 1 */
    bins nonfinite_losses;
    places layers;
    bool has_layer_rows;
    short_table findings; /* causes before their consequences */
    short_table calls, summary, coverage;
} run_data;

/* Run 0 is the latest. False after saying why; the data must be freed either way. */
bool run_read(run_data *into, const char *folder, int64_t run, zoom wanted);
void run_free(run_data *unused);

/* For run_read. Both read their table into a run whose `number` and `wanted` are set. */
bool read_steps(run_data *into, const char *folder);
bool read_layers(run_data *into, const char *folder);

/* The number at which a row is drawn. `trainer_step` is -1 if the row has none. */
int64_t run_drawn_step(const run_data *data, int64_t step, int64_t trainer_step);

typedef enum { BEFORE_ZOOM, IN_ZOOM, AFTER_ZOOM } zoom_side;

/* Takes a row's step into the ranges. */
zoom_side run_take_step(run_data *into, int64_t step, int64_t drawn_step);

void run_add_nonfinite_loss(run_data *to, int64_t drawn_step);

/* Drops all that was read from the steps, to begin another run. */
void run_restart(run_data *data, int64_t number);

#endif
