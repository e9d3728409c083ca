#include "analyzer/import/progress_lines.h"

#include "analyzer/import/fields.h"
#include "analyzer/import/named_numbers.h"
#include "analyzer/import/ranks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How a line says where the training is. A log has lines of several kinds, such as an epoch's summary among those of
 * its batches, and only the commonest is read. */
typedef enum { BY_NOTHING, BY_EPOCH, BY_BAR, BY_BRACKETS, BY_STEP, BY_TRAINER, LINE_KINDS } line_kind;

/* A line with a norm or a scale outvotes so many that have only a loss, as a bar's redrawings do. */
enum { RICH_LINE_VOTES = 1000 };

/* A bar that starts again after this share of its length has begun the next epoch. */
static const double FINISHED_SHARE = 0.9;

typedef struct {
    sample numbers;
    position place;
    line_kind kind;
    int rank;
} progress_line;

typedef struct {
    progress_lines *result;
    LIST(progress_line) lines;
    int64_t votes[LINE_KINDS];
    position bar;    /* the last one */
    bool awaits_bar; /* the last line was Trainer's, which draws its bar again after each */
    text object;     /* the members so far of an indented JSON object */
} reader;

static bool is_trainers(const text_line *line, const named_numbers *found)
{
    return strstr(line->text, "'loss': ") && strstr(line->text, "'learning_rate': ") &&
           sample_has(&found->numbers, ROLE_EPOCH) && !sample_has(&found->numbers, ROLE_SCALE);
}

static line_kind kind_of(const text_line *line, const named_numbers *found)
{
    if (is_trainers(line, found))
        return BY_TRAINER;
    if (found->place.done >= 0)
        return found->names[ROLE_STEP] ? BY_STEP : BY_BRACKETS;
    return found->bar.done >= 0 ? BY_BAR : sample_has(&found->numbers, ROLE_EPOCH) ? BY_EPOCH : BY_NOTHING;
}

/* A dump of the settings names a scale or a norm too, but no loss and no step. */
static bool shows_progress(const text_line *line, const sample *numbers, line_kind kind)
{
    bool is_rich = sample_has(numbers, ROLE_NORM) || sample_has(numbers, ROLE_SCALE);
    if (strstr(line->text, "train_runtime")) /* Trainer's mean over the whole run */
        return false;
    return sample_has(numbers, ROLE_LOSS) || (is_rich && kind >= BY_BRACKETS);
}

/* Trainer's own bar may lag until it is drawn again. Those of its evaluations have another length. */
static void follow_bar(reader *self, position bar)
{
    position *last = self->awaits_bar ? &self->lines.items[self->lines.count - 1].place : NULL;
    if (last && last->total == bar.total)
        *last = bar;
    self->awaits_bar = false;
    self->bar = bar;
}

static void read_entry(reader *self, const text_line *line, int rank)
{
    named_numbers found = read_named_numbers(line);
    if (found.bar.done >= 0)
        follow_bar(self, found.bar);
    line_kind kind = kind_of(line, &found);
    if (!shows_progress(line, &found.numbers, kind) || self->lines.count > MOST_LOG_ROWS)
        return;
    bool takes_bar = found.place.done < 0 && (kind == BY_BAR || kind == BY_TRAINER);
    *LIST_PUSH(self->lines) = (progress_line){found.numbers, takes_bar ? self->bar : found.place, kind, rank};
    self->awaits_bar = takes_bar && kind == BY_TRAINER;
    bool is_rich = found.names[ROLE_NORM] || found.names[ROLE_SCALE] || kind == BY_TRAINER;
    self->votes[kind] += is_rich && kind != BY_NOTHING ? RICH_LINE_VOTES : 1;
    if (found.names[ROLE_SCALE] && name_is_better(found.names[ROLE_SCALE], self->result->scale_name))
        self->result->scale_name = found.names[ROLE_SCALE];
    if (found.names[ROLE_SCALE] && found.numbers.values[ROLE_SCALE] == 0)
        self->result->scale_rounding = found.scale_rounding;
}

/* The aborts of DeiT, MAE and their many forks, and of icefall. */
static void read_abort(reader *self, const text_line *line)
{
    bool on_loss = strstr(line->text, "Loss is nan, stopping") || strstr(line->text, "Loss is inf, stopping");
    if (on_loss || strstr(line->text, "RuntimeError: grad_scale is too small"))
        self->result->abort = (event){.kind = EVENT_GAVE_UP, .line = line->number, .by_trainer = on_loss};
}

/* A list of dicts on one line is as many entries. */
static void read_line(reader *self, text_line *line)
{
    make_plain(line);
    read_abort(self, line);
    int rank = rank_of_line(line->text);
    for (char *end = line->text; (end = strchr(end, '}'));) {
        end++;
        if (end[strspn(end, ", ")] != '{')
            continue;
        end[-1] = '\0';
        read_entry(self, &(text_line){.text = line->text, .number = line->number}, rank);
        line->text = end;
    }
    read_entry(self, line, rank);
}

/* An indented JSON object has a member on each line, and is read as one line. Gives whether this was one of them. */
static bool gather_members(reader *self, const text_line *line)
{
    const char *start = line->text + strspn(line->text, " \t");
    if (self->object.count > 0 && *start == '"' && self->object.count < LONGEST_LINE) {
        text_add(&self->object, " %s", start);
        return true;
    }
    if (self->object.count > 0)
        read_entry(self, &(text_line){.text = self->object.items, .number = line->number}, -1);
    self->object.count = 0;
    if (strcmp(start, "{") == 0)
        text_add(&self->object, "{");
    return false;
}

/* Keeps the lowest rank's lines of the commonest kind, and gives that kind. */
static line_kind keep_commonest(reader *self)
{
    line_kind kind = BY_NOTHING;
    for (line_kind each = BY_NOTHING; each < LINE_KINDS; each++)
        kind = self->votes[each] >= self->votes[kind] ? each : kind;
    int rank = INT32_MAX;
    for (size_t i = 0; i < self->lines.count; i++) {
        const progress_line *each = &self->lines.items[i];
        rank = each->kind == kind && each->rank >= 0 && each->rank < rank ? each->rank : rank;
    }
    size_t kept = 0;
    for (size_t i = 0; i < self->lines.count; i++)
        if (self->lines.items[i].kind == kind && self->lines.items[i].rank <= rank)
            self->lines.items[kept++] = self->lines.items[i];
    self->lines.count = kept;
    return kind;
}

/* Trainer's lines and its bar go to different streams. If one was buffered, the bar does not move between lines. */
static bool bar_gives_steps(const progress_line *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool starts = i == 0 || lines[i].numbers.values[ROLE_EPOCH] < lines[i - 1].numbers.values[ROLE_EPOCH];
        if (lines[i].place.done <= (starts ? 0 : lines[i - 1].place.done))
            return false;
    }
    return true;
}

/* A bar that has no epoch beside it is given one. */
static void number_epochs(progress_line *lines, size_t count)
{
    for (size_t i = 0, epoch = 0; i < count; i++) {
        const position *last = &lines[i - (i > 0)].place;
        epoch += lines[i].place.done < last->done && (double)last->done >= FINISHED_SHARE * (double)last->total;
        if (!sample_has(&lines[i].numbers, ROLE_EPOCH))
            lines[i].numbers.values[ROLE_EPOCH] = (double)epoch;
    }
}

/* A count that starts again as the epoch goes up is of that epoch alone. One that ever reads 0 counts from 0. Gives
 * whether it is such a count of an epoch's batches. */
static bool count_steps(progress_line *lines, size_t count)
{
    bool is_per_epoch = false, from_zero = false;
    double first_epoch = INFINITY, longest = 0;
    for (size_t i = 0; i < count; i++) {
        double epoch = lines[i].numbers.values[ROLE_EPOCH];
        is_per_epoch |=
            i > 0 && epoch > lines[i - 1].numbers.values[ROLE_EPOCH] && lines[i].place.done <= lines[i - 1].place.done;
        from_zero |= lines[i].place.done == 0 && lines[i].kind != BY_BAR;
        first_epoch = fmin(first_epoch, epoch);
        longest = fmax(longest, (double)lines[i].place.done);
    }
    for (size_t i = 0; i < count; i++) {
        double length = lines[i].place.total > 0 ? (double)lines[i].place.total : longest + from_zero;
        double epochs = is_per_epoch ? floor(lines[i].numbers.values[ROLE_EPOCH] - fmin(first_epoch, 1)) : 0;
        lines[i].numbers.step = as_count(epochs * length + (double)lines[i].place.done + from_zero);
    }
    return is_per_epoch;
}

/* Lines of one step, such as a bar's redrawings, make one row, in which the later number holds. */
static void add_row(progress_lines *to, const sample *row)
{
    sample *last = to->rows.count ? &to->rows.items[to->rows.count - 1] : NULL;
    if (to->has_steps && row->step < 0)
        return;
    if (!to->has_steps || !last || last->step != row->step) {
        *LIST_PUSH(to->rows) = *row;
        return;
    }
    for (role each = 0; each < NUMBER_ROLES; each++)
        if (sample_has(row, each))
            sample_set(last, each, row->values[each]);
}

bool read_progress_lines(line_reader *file, progress_lines *into)
{
    *into = (progress_lines){0};
    reader self = {.result = into, .bar = {-1, -1}};
    text_line line;
    int status;
    lines_rewind(file);
    while ((status = lines_next(file, &line)) > 0)
        if (!gather_members(&self, &line))
            read_line(&self, &line);
    text_free(&self.object);

    line_kind kind = keep_commonest(&self);
    progress_line *lines = self.lines.items;
    size_t count = self.lines.count;
    into->is_of_trainer = kind == BY_TRAINER;
    into->has_steps = into->is_of_trainer ? bar_gives_steps(lines, count) : kind >= BY_BAR;
    if (kind == BY_BAR)
        number_epochs(lines, count);
    if (into->has_steps)
        into->counts_batches = count_steps(lines, count) || kind == BY_BAR || kind == BY_BRACKETS;
    for (size_t i = 0; i < count; i++)
        add_row(into, &lines[i].numbers);
    free(lines);
    return status == 0;
}
