#include "analyzer/rules/causes.h"

enum { LEAST_POINTS = 12, STEADY_POINTS = 6, STORY_POINTS = 5 };

/* Of the median, from each third of the peaks to the next. Batches differ by more, so the thirds must not overlap. */
static const double LEAST_RISE = 1.05;

/* Over the last few peaks alone, where chance has many more tries. */
static const double LEAST_SUDDEN_RISE = 1.3;

/* A long run gives chance thousands of tries, so a rise must also be this many deviations of the peaks' own noise:
 * between the medians of two thirds, and between two single peaks. */
static const double THIRDS_DEVIATIONS = 4, STEADY_DEVIATIONS = 7;
static const double BEND_PER_DEVIATION = 1.65; /* the median size of a second difference of normal noise */

/* A rise is over when the run has gone on for half as long again with no further one. */
static const double LEVEL_STRETCH = 1.5;

typedef struct {
    point story[STORY_POINTS];
    int story_length;
    double arrival;
    bool has_arrived;
    point risen; /* the last clear rise since it was raised */
    int64_t level_until;
} evidence;

typedef struct {
    const tensor *chosen;
    evidence *seen;
} state;

typedef struct {
    double low, median, high;
} spread;

static spread spread_of(const point *points, int count)
{
    double values[SERIES_POINTS];
    for (int i = 0; i < count; i++)
        values[i] = points[i].value;
    double median = median_of(values, (size_t)count);
    return (spread){values[0], median, values[count - 1]};
}

/* The deviation of the peaks' logarithms. Second differences take any smooth growth out. */
static double noise_of(const point *points, int count)
{
    double bends[SERIES_POINTS];
    size_t known = 0;
    for (int i = 2; i < count; i++) {
        double bend = log(points[i].value * points[i - 2].value / (points[i - 1].value * points[i - 1].value));
        if (isfinite(bend))
            bends[known++] = fabs(bend);
    }
    return known ? median_of(bends, known) / BEND_PER_DEVIATION : 0;
}

static bool rises_by_thirds(const point *points, int count, double least_in_all)
{
    if (count < LEAST_POINTS)
        return false;
    int third = count / 3;
    spread first = spread_of(points, third), middle = spread_of(points + third, count - 2 * third),
           last = spread_of(points + count - third, third);
    return middle.median > first.median * LEAST_RISE && last.median > middle.median * LEAST_RISE &&
           last.low > first.high && last.median > first.median * least_in_all;
}

static bool rises_steadily(const point *points, int count, double least_in_all)
{
    for (int i = count - STEADY_POINTS + 1; i > 0 && i < count; i++) {
        if (points[i].value < points[i - 1].value * LEAST_RISE)
            return false;
    }
    return count >= STEADY_POINTS && points[count - 1].value > points[count - STEADY_POINTS].value * least_in_all;
}

static bool is_rising(const peak_history *peaks)
{
    double latest = peaks->recent[peaks->recent_count - 1].value;
    double noise =
        fmax(noise_of(peaks->whole.points, peaks->whole.count), noise_of(peaks->recent, peaks->recent_count));
    double beyond_noise = exp(THIRDS_DEVIATIONS * noise);
    if (rises_by_thirds(peaks->whole.points, peaks->whole.count, beyond_noise))
        return true;
    return latest > series_median(&peaks->whole) * LEAST_SUDDEN_RISE / LEAST_RISE &&
           (rises_by_thirds(peaks->recent, peaks->recent_count, fmax(LEAST_SUDDEN_RISE, beyond_noise)) ||
            rises_steadily(peaks->recent, peaks->recent_count, exp(STEADY_DEVIATIONS * noise)));
}

/* Along the line through the recent peaks, or through all of them if those do not rise. */
static double arrival_of(const peak_history *peaks)
{
    point last = peaks->recent[peaks->recent_count - 1], from = peaks->recent[peaks->recent_count / 2];
    if (last.value < from.value * LEAST_RISE)
        from = peaks->whole.points[peaks->whole.count / 2];
    return last.value > from.value
               ? last.step + (GS_FP16_MAX - last.value) * (last.step - from.step) / (last.value - from.value)
               : NAN;
}

static void see_later_peak(const context *now, evidence *seen, double peak)
{
    if (peak > seen->risen.value * LEAST_RISE) {
        seen->risen = (point){(double)now->step, peak};
        seen->level_until = 0;
    } else if (!now->record->skipped && (double)now->step >= LEVEL_STRETCH * seen->risen.step) {
        seen->level_until = now->step;
    }
}

/* One finding, for the first layer to get there: whatever takes its output grows with it. */
static void on_layer_rows(context *now)
{
    state *kept = now->state;
    for (size_t i = 0; i < now->record->layer_row_count; i++) {
        const layer_row *row = &now->record->layer_rows[i];
        if (kept->chosen && (kept->chosen != row->tensor || kept->seen->has_arrived))
            continue;
        if (kept->chosen && row->inf_count > 0) {
            kept->seen->has_arrived = true;
            kept->seen->arrival = (double)now->step;
        }
        bool is_candidate = row->peak > GS_FP16_MAX / 2;
        const peak_history *peaks = is_candidate ? growth_of_tensor(now->growth, row->tensor) : NULL;
        if (kept->chosen)
            see_later_peak(now, kept->seen, row->peak);
        if (!peaks || !is_rising(peaks))
            continue;
        kept->chosen = row->tensor;
        evidence *seen = kept->seen = raise_at(now, &(place){.layer = row->tensor->layer})->evidence;
        see_later_peak(now, seen, row->peak);
        seen->story_length = growth_story(peaks, seen->story, STORY_POINTS);
        seen->arrival = arrival_of(peaks);
    }
}

static void describe_growth(const finding *found, description *out)
{
    const evidence *seen = found->evidence;
    text_add(&out->headline, "at %.0f%% of fp16's range by step %lld",
             100 * seen->story[seen->story_length - 1].value / GS_FP16_MAX, trainer_step_of(found, found->last_step));
    say_cause(out, found);
    say_growth(out, found, seen->story, seen->story_length, -1);
    if (seen->has_arrived)
        say(out, "Outcome", "It overflowed at step %lld.", trainer_step_of(found, llround(seen->arrival)));
    else if (seen->level_until > 0)
        say(out, "Outlook", "The growth then stopped: up to step %lld it stayed level or fell.",
            trainer_step_of(found, seen->level_until));
    else if (!isnan(seen->arrival))
        say(out, "Outlook", "At this rate it reaches 65,504 at about step %s. No loss scale cures a forward overflow.",
            spell_forecast_step(found, seen->arrival).s);
}

const rule low_headroom = {
    .id = "low-headroom",
    .severity = SEVERITY_WARNING,
    .group = GROUP_DYNAMICS,
    .summary = "An fp16 activation is growing towards the end of its range",
    .harm = "It is past half of 65,504 and still rising. When it gets there the forward pass overflows on every "
            "batch, and a death spiral follows.",
    .quiet_on = "A large value that stays as it is, such as a mask constant, or that only varies from batch to batch.",
    .fix = "Stop the growth: normalise this layer's input, lower the learning rate, or add weight decay. fp32 or bf16 "
           "for this layer lifts the limit, not the growth.",
    .explained_by = (const char *const[]){"step-with-scaled-grads", "missing-zero-grad", "double-scale", NULL},
    .state_size = sizeof(state),
    .evidence_size = sizeof(evidence),
    .on_layer_rows = on_layer_rows,
    .describe = describe_growth,
};
