#include "analyzer/import/timeline.h"

#include "analyzer/import/formats.h"
#include "analyzer/import/trainings.h"
#include "schemas/logged.h"

#include <math.h>
#include <stdlib.h>

enum {
    NOTED_RESTARTS = 5,

    /* What must be not finite at the end of a training for it to be dead. One loss may be one bad batch, and a norm is
     * not finite on any overflow, of which the search for the scale has up to twenty in a row. */
    DEAD_LOSSES = 2,
    DEAD_NORMS = 3,
    DEAD_NORM_STEPS = 30,

    /* At a scale of 1 or less that search is over. Lines that are not counted mostly lie many steps apart. */
    FEWER_DEAD_NORM_STEPS = 10
};

typedef struct {
    int lines;
    int64_t first_step;
    double lowest_loss;
    int new_lows; /* of the loss */
} bad_stretch;

typedef struct {
    int64_t count, skips;
    int64_t counted; /* by the log's own measure, up to the last row */
    double scale;
    uint32_t next_flags;
    bool has_rows, knows_skips_so_far;
    bool is_uncounted; /* so that its steps only give an order */
    bool scale_has_moved;
    double logged_scale;
    bad_stretch losses, norms; /* up to now */
} training_state;

typedef struct {
    training_log *log;
    row_taker *take;
    void *context;
    log_totals totals;
    int scaler, restarts;
    int64_t next_step;
    log_row last; /* held back, since what follows may add to it */
    bool has_last;

    training_state training;
} timeline;

static void flush(timeline *self)
{
    if (self->has_last && self->take)
        self->take(&self->last, self->context);
    self->totals.flags |= self->last.flags;
    self->has_last = false;
}

static void add_row(timeline *self, int64_t span, bool skipped, double scale, double scale_after, uint32_t flags)
{
    flush(self);
    self->next_step += span;
    flags |= self->training.next_flags;
    bool is_counted = !skipped || !self->log->format->counts_applied_only;
    self->training.counted += is_counted ? span : 0;
    self->last = (log_row){self->scaler,
                           self->next_step - 1,
                           span,
                           skipped,
                           scale,
                           scale_after,
                           NAN,
                           NAN,
                           NAN,
                           flags,
                           self->training.counted + !is_counted};
    self->has_last = self->training.has_rows = true;
    self->training.next_flags = 0;
    self->training.scale = scale_after;
    self->training.skips += skipped;
    self->totals.skipped += skipped;
    self->totals.applied += skipped ? 0 : span;
    self->totals.has_scale |= islessgreater(scale, 1) || islessgreater(scale_after, 1); /* bf16 runs log a scale of 1 */
    self->log->too_long |= ++self->totals.rows > MOST_LOG_ROWS;
}

static bool is_own_skip(const timeline *self, const event *each)
{
    return each->kind == EVENT_SKIP && each->scaler == self->scaler;
}

/* A line that repeats the scale means that it grew and fell again, unless it cannot have grown: then it is a floor. */
static void add_printed_skips(timeline *self, const event *first, const event *end, uint32_t flags)
{
    for (const event *skip = first; skip < end; skip++) {
        if (!is_own_skip(self, skip))
            continue;
        double now = self->training.scale, before = skip->attempted, after = skip->scale;
        bool may_have_grown = flags == GS_LOG_UNPLACED || (flags == GS_LOG_UNCOUNTED && now > 1);
        if (isnan(before) && skip->count < 0)
            before = isnan(after) || (after == now && !may_have_grown) ? now : 2 * after;
        after = isnan(after) && skip->count < 0 ? before / 2 : after;
        add_row(self, 1, true, before, after, flags | (flags == GS_LOG_UNCOUNTED && before > now ? GS_LOG_GREW : 0));
    }
}

static const double LOG2_SLACK = 0.01; /* for a scale that was printed with few digits */

/* A scale of 0 may have been rounded from anything, so it proves one. */
static int64_t halvings(double from, double to)
{
    if (!(to < from) || isinf(from))
        return 0;
    return to > 0 ? (int64_t)ceil(log2(from) - log2(to) - LOG2_SLACK) : 1;
}

/* A scale that is logged now and then may be the mean over an interval, as fairseq's was. That falls twice for one
 * halving, and passes a power of two only once. */
static int64_t least_skips(double from, double to, int64_t updates)
{
    int64_t falls = halvings(from, to);
    if (falls == 0 || updates == 1 || to == 0)
        return falls;
    return (int64_t)(floor(log2(from) + LOG2_SLACK) - floor(log2(to) + LOG2_SLACK));
}

/* Skips that are only counted take the scale to `target`. Those that leave it as it is are due to hysteresis, and
 * come first, or to a floor, and come last. */
static void add_counted_skips(timeline *self, int64_t count, double target, uint32_t flags)
{
    int64_t idle = target <= 1 ? 0 : count - halvings(self->training.scale, target);
    for (int64_t i = 0; i < count && !self->log->too_long; i++) {
        double before = self->training.scale,
               after = i < idle || !(before > target) ? before : fmax(before / 2, target);
        add_row(self, 1, true, before, i + 1 == count || isnan(target) ? target : after, flags);
    }
}

/* Undoes the log's rounding, by the scale so far or by a power of two. */
static double exact_scale(timeline *self, const event *progress, double so_far)
{
    double printed = progress->scale, rounding = progress->rounding * (1 + 1e-9);
    if (!(printed >= 0) || isinf(printed))
        return NAN;
    if (fabs(so_far - printed) <= rounding)
        return so_far;
    if (printed == 0 && rounding > 0) {
        log_note(self->log, "The scale is printed as 0 at times, and was taken to be the most that rounds to that.");
        return exp2(floor(log2(rounding)));
    }
    double power = exp2(round(log2(printed)));
    return is_power_of_two(printed) || fabs(power - printed) <= rounding ? power : printed;
}

static int64_t counted_skips(timeline *self, const event *progress, int64_t printed)
{
    if (!progress->skips_add_up || progress->skips < 0)
        return progress->skips;
    if (!self->training.knows_skips_so_far)
        self->training.skips = progress->skips - printed;
    self->training.knows_skips_so_far = true;
    return progress->skips - self->training.skips;
}

static void extend(bad_stretch *stretch, bool is_bad, int64_t step, double loss)
{
    if (!is_bad || stretch->lines == 0)
        *stretch = (bad_stretch){.first_step = step, .lowest_loss = loss};
    stretch->lines += is_bad;
    stretch->new_lows += loss < stretch->lowest_loss;
    stretch->lowest_loss = fmin(stretch->lowest_loss, loss);
}

/* Of n losses from weights that stand still, about ln n are the lowest so far. Twice as many show learning. */
static bool loss_keeps_falling(const bad_stretch *stretch)
{
    return stretch->new_lows >= fmin(stretch->lines - 1, 2 * log(stretch->lines));
}

/* A logged loss or norm may be a mean, which one routine overflow makes NaN. If every update had overflowed, a scale
 * that can move would have fallen to 1 in that time. */
static void follow_health(timeline *self, const event *progress, int64_t applied)
{
    training_state *now = &self->training;
    now->scale_has_moved |= islessgreater(progress->scale, now->logged_scale);
    now->logged_scale = progress->scale;
    bool scale_held = now->scale_has_moved && progress->scale > 1 && (applied >= DEAD_NORM_STEPS || now->is_uncounted);
    int64_t step = self->training.counted;
    if (progress->loss_not_finite || !isnan(progress->loss))
        extend(&now->losses, progress->loss_not_finite && !scale_held, step, NAN);
    if (progress->norm_not_finite || !isnan(progress->norm))
        extend(&now->norms, progress->norm_not_finite && !scale_held, step, progress->loss);
}

static int64_t between(int64_t least, int64_t value, int64_t most)
{
    return value < least || most < least ? least : value > most ? most : value;
}

/* The updates since the progress before. The skips printed meanwhile are from `first` on. */
static void add_stretch(timeline *self, const event *first, const event *progress)
{
    int64_t printed = 0, updates = progress->count - self->training.count;
    double so_far = self->training.scale;
    for (const event *each = first; each < progress; each++) {
        printed += is_own_skip(self, each);
        so_far = is_own_skip(self, each) ? each->scale : so_far;
    }
    double scale = exact_scale(self, progress, so_far);
    bool counts_skips = !self->log->format->counts_applied_only, is_uncounted = progress->is_uncounted;
    updates = is_uncounted ? MOST_LOG_ROWS : updates;
    int64_t most = counts_skips ? updates : MOST_LOG_ROWS;
    int64_t stated = between(printed, counted_skips(self, progress, printed), most);
    int64_t skips = progress->shows_all_skips ? stated : between(stated, least_skips(so_far, scale, updates), most);
    int64_t applied = counts_skips ? between(0, updates - skips, updates) : updates;

    /* A count of applied updates is printed as one is made, so that one came last. */
    uint32_t flags = applied > !counts_skips || skips > stated ? GS_LOG_UNPLACED : 0;
    if (is_uncounted) { /* all that it shows is its own update, which it may say was skipped */
        applied = progress->skips <= 0;
        flags = GS_LOG_UNCOUNTED;
        self->training.is_uncounted = true;
    }
    add_printed_skips(self, first, progress, flags);
    add_counted_skips(self, skips - printed, scale, flags);
    bool may_hide =
        skips > stated || (progress->skips < 0 && !progress->shows_all_skips && (updates > 1 || isnan(progress->norm)));
    may_hide |= progress->norm_not_finite && skips == 0;
    may_hide |= is_uncounted && !progress->shows_all_skips;
    scale = isnan(scale) && self->training.has_rows && self->last.skipped ? self->training.scale : scale;
    if (applied > 0)
        add_row(self, applied, false, scale, scale, is_uncounted ? GS_LOG_UNCOUNTED : 0);
    self->last.flags |= may_hide ? GS_LOG_HIDES_SKIPS : 0;
    self->last.loss = progress->loss;
    self->last.norm = progress->norm;
    self->last.learning_rate = progress->learning_rate;
    self->training.count = progress->count;
    self->training.scale = isnan(self->training.scale) && skips == 0 ? so_far : self->training.scale;
    follow_health(self, progress, applied);
}

static void begin_training(timeline *self, const training *next)
{
    bool is_restart = self->has_last;
    self->next_step = next->start_count > self->next_step ? next->start_count : self->next_step;
    self->training = (training_state){.count = next->start_count,
                                      .counted = next->start_count,
                                      .scale = NAN,
                                      .logged_scale = NAN,
                                      .next_flags = is_restart ? GS_LOG_RESTART : 0,
                                      .knows_skips_so_far = next->start_count == 0};
    if (is_restart && ++self->restarts <= NOTED_RESTARTS)
        log_note(self->log, "Training starts again at line %lld, with step %lld.", (long long)next->first->line,
                 (long long)next->start_count + 1);
    else if (is_restart)
        log_note(self->log, "Training starts again more often than is listed here.");
    else if (next->start_count > 0 && !self->log->format->is_table)
        log_note(self->log, "The log begins after %s, which it does not show.",
                 spell_count(next->start_count, "update").s);
}

static void end_training(timeline *self, uint32_t ending)
{
    const bad_stretch *losses = &self->training.losses, *norms = &self->training.norms;
    bool by_loss = losses->lines >= DEAD_LOSSES;
    bool needs_fewer = self->training.scale <= 1 || (self->training.is_uncounted && self->last.skipped);
    int least_steps = needs_fewer ? FEWER_DEAD_NORM_STEPS : DEAD_NORM_STEPS;
    bool by_norm = norms->lines >= DEAD_NORMS && self->training.counted + 1 - norms->first_step >= least_steps &&
                   !loss_keeps_falling(norms);
    if (ending && self->totals.rows == 0) /* the update at which it stopped is all that the log shows */
        add_row(self, 1, true, NAN, NAN, GS_LOG_UNCOUNTED);
    if (!self->training.has_rows)
        return;
    self->last.flags |= ending | (by_loss || by_norm ? GS_LOG_NOT_FINITE : 0);
    if ((by_loss || by_norm) && self->restarts <= NOTED_RESTARTS)
        log_note(self->log, "The log shows no finite %s from step %lld to %lld.", by_loss ? "loss" : "gradient norm",
                 (long long)(by_loss ? losses : norms)->first_step, (long long)self->training.counted);
}

/* A progress bar repeats its last count, so only a count that has moved closes a stretch. */
static void add_training(timeline *self, const training *next)
{
    const event *unplaced = next->first;
    uint32_t ending = 0;
    begin_training(self, next);
    for (const event *each = next->first; each < next->end && !self->log->too_long; each++) {
        if (each->kind == EVENT_PROGRESS && each->count > self->training.count) {
            add_stretch(self, unplaced, each);
            unplaced = each + 1;
            ending = 0;
        }
        if (each->kind == EVENT_GAVE_UP)
            ending = each->by_trainer ? GS_LOG_NOT_FINITE : GS_LOG_GAVE_UP;
    }
    add_printed_skips(self, unplaced, next->end, GS_LOG_UNCOUNTED);
    end_training(self, ending);
}

static void note_doubts(training_log *log, const log_totals *totals)
{
    if (totals->flags & GS_LOG_UNPLACED)
        log_note(log, "The log counts the skips between two progress lines without placing them; their steps are the "
                      "earliest that they can have been.");
    if (log->uncounted > 0)
        log_note(log, "The log does not count its updates. Each progress line stands for one or more, so steps only "
                      "give an order.");
    else if (totals->flags & GS_LOG_UNCOUNTED)
        log_note(log, "Some skips have no progress line after them, so the updates around them are not counted, and "
                      "their steps only give their order.");
    if (totals->flags & GS_LOG_HIDES_SKIPS)
        log_note(log, "The log does not show every skip, so there may have been more.");
    log_note(log, "A log shows no calls, layers or origins, so only the course of its numbers was judged. "
                  "`gstrace run` shows the rest.");
}

static void add_trainings(timeline *self, const event *first, size_t count)
{
    for (training next = {.end = first}; next.end < first + count && !self->log->too_long;) {
        next = training_at(next.end, first + count, self->scaler);
        add_training(self, &next);
    }
    flush(self);
}

static void add_engine(timeline *self)
{
    const training_log *log = self->log;
    event *own = allocate(log->events.count, sizeof *own);
    size_t count = 0;
    for (size_t i = 0; i < log->events.count; i++)
        if (log->events.items[i].kind == EVENT_START || log->events.items[i].scaler == self->scaler)
            own[count++] = log->events.items[i];
    add_trainings(self, own, count);
    free(own);
}

log_totals lay_out(training_log *log, row_taker *take, void *context)
{
    log_totals totals = {0};
    uint32_t scalers = log->events.count > 0;
    for (size_t i = 0; i < log->events.count; i++)
        scalers |= 1u << log->events.items[i].scaler;
    for (int scaler = 0; scaler < MOST_LOG_SCALERS; scaler++) {
        if (!(scalers >> scaler & 1))
            continue;
        timeline self = {.log = log, .take = take, .context = context, .totals = totals, .scaler = scaler};
        if (log->has_engines)
            add_engine(&self);
        else
            add_trainings(&self, log->events.items, log->events.count);
        totals = self.totals;
    }
    note_doubts(log, &totals);
    return totals;
}
