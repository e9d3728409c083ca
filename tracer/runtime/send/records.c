#include "tracer/runtime/send/records.h"

#include "schemas/common/intern.h"
#include "tracer/runtime/send/channel.h"
#include "tracer/runtime/send/row.h"

#include <math.h>

enum {
    MOST_CALLS = 1024,        /* in one record; a longer update is split */
    PATTERN_MEMORY = 4 << 20, /* bytes of known patterns, after which they are forgotten and sent anew */
    MOST_UNDECIDED = 64       /* updates; more than the opening search for a scale takes */
};

/* What a pattern holds of a call. It has no padding, since its bytes are a key. */
typedef struct {
    int32_t kind, site, optimizer, scaler;
    uint32_t flags;
    int32_t detail, module;
} call_shape;

typedef struct {
    GS_ARRAY(call_shape) shapes;
    GS_ARRAY(float) operands;
} call_list;

typedef struct {
    gs_record_row row;
    gs_bytes operands;
    bool is_waiting;
} kept_update;

struct gs_records {
    call_list calls, terms; /* of the record in progress */
    gs_intern_table patterns;
    gs_bytes rows;
    kept_update undecided[MOST_UNDECIDED];
    int64_t seq, next_step;
    gs_step_clock clock;
    bool trained, follows_update;
};

gs_records *gs_records_new(void)
{
    gs_records *self = gs_allocate(sizeof *self);
    if (self)
        self->clock.number = 1;
    return self;
}

static bool finishes_an_update(int kind)
{
    return kind == GS_CALL_UPDATE || kind == GS_CALL_SCHEDULER || kind == GS_CALL_GET_SCALE;
}

static bool is_training(gs_call_kind kind)
{
    return kind == GS_CALL_SCALE || kind == GS_CALL_BACKWARD || kind == GS_CALL_UNSCALE ||
           kind == GS_CALL_SCALER_STEP || kind == GS_CALL_STEP || kind == GS_CALL_ORIGIN;
}

/* Outermost modules that run one after another are one forward pass. */
static bool merges_into_last(const call_list *calls, const gs_call *call)
{
    call_shape *last = calls->shapes.count ? &calls->shapes.items[calls->shapes.count - 1] : NULL;
    if (!last || last->kind != (int)call->kind)
        return false;
    if (call->kind == GS_CALL_FORWARD)
        last->flags |= call->flags & (GS_IN_FP16 | GS_IN_BF16);
    return call->kind == GS_CALL_FORWARD || call->kind == GS_CALL_GET_SCALE;
}

static void append(call_list *to, call_shape shape, const double *operands)
{
    size_t count = (size_t)gs_call_layouts[shape.kind].operands;
    call_shape *last = GS_RESERVE(to->operands, to->operands.count + count) ? GS_PUSH(to->shapes) : NULL;
    if (last)
        *last = shape;
    for (size_t i = 0; last && i < count; i++)
        to->operands.items[to->operands.count++] = (float)operands[i];
}

static call_shape shape_of(const gs_call *call)
{
    return (call_shape){call->kind,  call->site, call->optimizer, call->scaler, call->flags, call->detail & INT32_MAX,
                        call->module};
}

static void clear(call_list *list)
{
    list->shapes.count = list->operands.count = 0;
}

void gs_records_add(gs_records *self, const gs_call *call)
{
    if (merges_into_last(&self->calls, call))
        return;
    if (self->calls.shapes.count + self->terms.shapes.count >= MOST_CALLS && !(call->flags & GS_SAME_CALL)) {
        gs_records_end(self, NULL, false);
        clear(&self->calls);
    }
    append(&self->calls, shape_of(call), call->operands);
    self->trained |= is_training(call->kind);
}

void gs_records_add_pass(gs_records *self, const gs_call *pass, const gs_call *terms)
{
    gs_records_add(self, pass);
    for (int i = 0; i < pass->backward.terms; i++)
        append(&self->terms, shape_of(&terms[i]), terms[i].operands);
}

int64_t gs_records_seq(const gs_records *self)
{
    return self->seq;
}

int64_t gs_records_step(const gs_records *self)
{
    return self->next_step;
}

gs_step_clock *gs_records_clock(gs_records *self)
{
    return &self->clock;
}

static void send_pattern(gs_records *self, int id)
{
    bool trailing = self->follows_update;
    self->rows.count = 0;
    for (size_t i = 0; i < self->calls.shapes.count; i++) {
        const call_shape *shape = &self->calls.shapes.items[i];
        trailing &= finishes_an_update(shape->kind);
        gs_row_add(&self->rows, GS_PATTERNS,
                   &(gs_pattern_row){.id = id,
                                     .position = (int)i,
                                     .kind = gs_call_layouts[shape->kind].name,
                                     .site_id = shape->site,
                                     .optimizer = shape->optimizer,
                                     .scaler = shape->scaler,
                                     .flags = shape->flags,
                                     .detail = shape->detail,
                                     .trailing = trailing,
                                     .operand_count = gs_call_layouts[shape->kind].operands,
                                     .module_id = shape->module});
    }
    gs_channel_send(GS_FRAME_PATTERNS, &self->rows, self->calls.shapes.count);
}

static void move_terms_to_the_end(gs_records *self)
{
    call_list *calls = &self->calls, *terms = &self->terms;
    if (GS_RESERVE(calls->shapes, calls->shapes.count + terms->shapes.count) &&
        GS_RESERVE(calls->operands, calls->operands.count + terms->operands.count)) {
        for (size_t i = 0; i < terms->shapes.count; i++)
            calls->shapes.items[calls->shapes.count++] = terms->shapes.items[i];
        for (size_t i = 0; i < terms->operands.count; i++)
            calls->operands.items[calls->operands.count++] = terms->operands.items[i];
    }
    clear(terms);
}

static int pattern_of_calls(gs_records *self, bool *is_new)
{
    size_t key_size = self->calls.shapes.count * sizeof(call_shape);
    int pattern = gs_intern_find(&self->patterns, self->calls.shapes.items, key_size);
    *is_new = pattern == 0 && key_size > 0;
    if (*is_new) {
        if (self->patterns.keys.count > PATTERN_MEMORY)
            gs_intern_forget(&self->patterns);
        pattern = gs_intern_add(&self->patterns, self->calls.shapes.items, key_size);
        send_pattern(self, pattern);
    }
    return pattern;
}

static void send_record(gs_records *self, const gs_record_row *row)
{
    self->rows.count = 0;
    gs_row_add(&self->rows, GS_RECORDS, row);
    gs_channel_send(GS_FRAME_RECORDS, &self->rows, 1);
}

static void keep_undecided(gs_records *self, const gs_record_row *row)
{
    kept_update *kept = &self->undecided[row->seq % MOST_UNDECIDED];
    kept->operands.count = 0;
    gs_bytes_add(&kept->operands, row->operands.data, row->operands.size);
    kept->row = *row;
    kept->row.operands = (gs_blob){kept->operands.items, kept->operands.count};
    kept->is_waiting = true;
}

bool gs_records_end(gs_records *self, const gs_record_row *update, bool undecided)
{
    if (!update && (self->calls.shapes.count == 0 || !self->trained))
        return false;
    gs_record_row row = update ? *update : (gs_record_row){0};
    if (!update) {
        gs_row_clear(GS_RECORDS, &row);
        row.step = self->next_step;
        row.trainer_step = gs_step_clock_next(&self->clock);
    }
    row.trainer_step = row.trainer_step == row.step + 1 ? -1 : row.trainer_step;
    bool is_new;
    move_terms_to_the_end(self);
    row.seq = self->seq++;
    row.pattern_id = pattern_of_calls(self, &is_new);
    row.operands = (gs_blob){self->calls.operands.items, self->calls.operands.count * sizeof(float)};
    if (undecided) {
        keep_undecided(self, &row);
        row.scale = row.loss = row.norm_post_unscale = NAN;
    }
    send_record(self, &row);
    clear(&self->calls);
    self->follows_update = update != NULL;
    self->next_step = row.step + self->follows_update;
    return is_new;
}

void gs_records_decide(gs_records *self, int optimizer, bool is_scale)
{
    for (kept_update *kept = self->undecided; kept < self->undecided + MOST_UNDECIDED; kept++) {
        gs_record_row *row = &kept->row;
        if (!kept->is_waiting || row->optimizer != optimizer)
            continue;
        row->scale = is_scale ? row->loss_factor : 1;
        row->loss /= row->scale;
        row->norm_post_unscale = row->norm_pre_unscale / row->scale;
        send_record(self, row);
        kept->is_waiting = false;
    }
}
