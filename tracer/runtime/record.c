#include "tracer/runtime/record.h"

#include "tracer/runtime/channel.h"
#include "tracer/runtime/intern.h"
#include "tracer/runtime/row.h"

#include <string.h>

enum {
    MOST_CALLS = 1024,       /* in one record; a longer update is split */
    PATTERN_MEMORY = 4 << 20 /* bytes of known patterns, after which they are forgotten and sent anew */
};

typedef struct {
    int32_t kind, site, optimizer, scaler;
    uint32_t flags;
    int32_t detail;
} call_shape;

static GS_ARRAY(call_shape) shapes;
static GS_ARRAY(float) operands;
static gs_intern_table patterns;
static gs_bytes rows;

static struct {
    int64_t seq, next_step;
    bool trained, follows_update;
} progress;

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
static bool merges_into_last(const gs_call *call)
{
    call_shape *last = shapes.count ? &shapes.items[shapes.count - 1] : NULL;
    if (!last || last->kind != (int)call->kind)
        return false;
    if (call->kind == GS_CALL_FORWARD)
        last->flags |= call->flags & (GS_IN_FP16 | GS_IN_BF16);
    return call->kind == GS_CALL_FORWARD || call->kind == GS_CALL_GET_SCALE;
}

void gs_record_call(const gs_call *call)
{
    if (merges_into_last(call))
        return;
    if (shapes.count >= MOST_CALLS && !(call->flags & GS_SAME_CALL)) {
        gs_record_end(NULL);
        shapes.count = operands.count = 0;
    }
    size_t count = (size_t)gs_call_layouts[call->kind].operands;
    call_shape *shape = GS_RESERVE(operands, operands.count + count) ? GS_PUSH(shapes) : NULL;
    if (!shape)
        return;
    *shape = (call_shape){call->kind, call->site, call->optimizer, call->scaler, call->flags, call->detail};
    for (size_t i = 0; i < count; i++)
        operands.items[operands.count++] = (float)call->operands[i];
    progress.trained |= is_training(call->kind);
}

int64_t gs_record_seq(void)
{
    return progress.seq;
}

int64_t gs_record_step(void)
{
    return progress.next_step;
}

static void send_pattern(int id)
{
    bool trailing = progress.follows_update;
    rows.count = 0;
    for (size_t i = 0; i < shapes.count; i++) {
        const call_shape *shape = &shapes.items[i];
        trailing &= finishes_an_update(shape->kind);
        gs_row_begin(&rows, 9);
        gs_row_integer(&rows, id);
        gs_row_integer(&rows, (int64_t)i);
        gs_row_text(&rows, gs_call_layouts[shape->kind].name);
        gs_row_optional(&rows, shape->site, 0);
        gs_row_optional(&rows, shape->optimizer, GS_NONE);
        gs_row_optional(&rows, shape->scaler, GS_NONE);
        gs_row_integer(&rows, shape->flags);
        gs_row_integer(&rows, shape->detail);
        gs_row_integer(&rows, trailing);
    }
    gs_channel_send(GS_FRAME_PATTERNS, &rows, shapes.count);
}

static void add_update_columns(const gs_update *update)
{
    gs_row_integer(&rows, update->optimizer);
    gs_row_optional(&rows, update->scaler, GS_NONE);
    gs_row_real(&rows, update->scale);
    gs_row_integer(&rows, update->skipped);
    gs_row_integer(&rows, update->microbatches);
    gs_row_real(&rows, update->loss);
    gs_row_real(&rows, update->norm_pre_unscale);
    gs_row_real(&rows, update->norm_post_unscale);
    gs_row_real(&rows, update->norm_applied);
    gs_row_optional(&rows, update->inf_count, -1);
    gs_row_optional(&rows, update->nan_count, -1);
    gs_row_real(&rows, update->grad_peak);
    gs_row_real(&rows, update->learning_rate);
    gs_row_real(&rows, update->clip_threshold);
    gs_row_optional(&rows, update->origin, 0);
    gs_row_optional(&rows, update->sharded, false);
    gs_row_optional(&rows, update->collective, -1);
    gs_row_optional(&rows, update->elapsed_ms, -1);
}

static void send_record(const gs_update *update, int pattern)
{
    enum { UPDATE_COLUMNS = 18 };
    rows.count = 0;
    gs_row_begin(&rows, UPDATE_COLUMNS + 4);
    gs_row_integer(&rows, progress.seq++);
    gs_row_integer(&rows, update ? update->step : progress.next_step);
    if (update)
        add_update_columns(update);
    for (int i = 0; !update && i < UPDATE_COLUMNS; i++)
        gs_row_null(&rows);
    gs_row_optional(&rows, pattern, 0);
    gs_row_blob(&rows, operands.items, operands.count * sizeof(float));
    gs_channel_send(GS_FRAME_RECORDS, &rows, 1);
}

bool gs_record_end(const gs_update *update)
{
    if (!update && (shapes.count == 0 || !progress.trained))
        return false;
    size_t key_size = shapes.count * sizeof(call_shape);
    int pattern = gs_intern_find(&patterns, shapes.items, key_size);
    bool is_new = pattern == 0 && shapes.count > 0;
    if (is_new) {
        if (patterns.keys.count > PATTERN_MEMORY)
            gs_intern_forget(&patterns);
        pattern = gs_intern_add(&patterns, shapes.items, key_size);
        send_pattern(pattern);
    }
    send_record(update, pattern);
    shapes.count = operands.count = 0;
    progress.follows_update = update != NULL;
    if (update)
        progress.next_step = update->step + 1;
    return is_new;
}

void gs_record_forked(void)
{
    gs_intern_forget(&patterns);
    shapes.count = operands.count = 0;
    memset(&progress, 0, sizeof progress);
}
