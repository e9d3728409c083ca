#include "tracer/runtime/send/definitions.h"

#include "schemas/common/intern.h"
#include "tracer/runtime/results.h"
#include "tracer/runtime/send/bad_rows.h"
#include "tracer/runtime/send/channel.h"
#include "tracer/runtime/send/row.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above real use: a mixture of experts has some 50,000 modules. They bound memory if names never repeat. */
static const struct {
    int most;
    const char *what;
} limits[GS_PATTERNS] = {[GS_NOTES] = {64, NULL},
                         [GS_TEXTS] = {4096, "messages"},
                         [GS_SITES] = {1 << 16, "source lines"},
                         [GS_MODULES] = {1 << 18, "layers"},
                         [GS_TENSORS] = {1 << 21, "tensors"},
                         [GS_ORIGINS] = {1 << 16, "origins"}};

typedef struct {
    gs_tensor_info info;
    size_t offset, size; /* of its row among the keys of its table; the size is 0 once the row has been sent */
} named_tensor;

static struct {
    gs_intern_table ids[GS_PATTERNS]; /* by table; a key is the encoded row, with an id of 0 */
    gs_intern_table models, paths, ops;
    GS_ARRAY(gs_module_info) modules;
    GS_ARRAY(named_tensor) tensors;
    GS_ARRAY(size_t) op_offsets; /* into ops.keys */
    gs_bytes row;                /* that is being defined */
    gs_capture_fn *capture;
} names;

static void encode(gs_table_id table, const void *fields)
{
    names.row.count = 0;
    gs_row_add(&names.row, table, fields);
}

static void send_row(gs_table_id table, int id)
{
    if (gs_out_of_memory)
        return;
    gs_row_set_id(names.row.items, id);
    gs_channel_define(gs_frame_of(table), &names.row);
}

/* Leaves the row encoded. */
static int find_id(gs_table_id table, const void *fields, bool *is_new)
{
    encode(table, fields);
    gs_intern_table *ids = &names.ids[table];
    int id = gs_out_of_memory ? 0 : gs_intern_find(ids, names.row.items, names.row.count);
    *is_new = false;
    if (id || gs_out_of_memory)
        return id;
    if (ids->last_id < limits[table].most) {
        id = gs_intern_add(ids, names.row.items, names.row.count);
        *is_new = id != 0;
    } else if (limits[table].what) {
        gs_note("More than %d different %s were seen; the rest have no name.", limits[table].most, limits[table].what);
    }
    return id;
}

static int define(gs_table_id table, const void *fields)
{
    bool is_new;
    int id = find_id(table, fields, &is_new);
    if (is_new)
        send_row(table, id);
    return id;
}

static int intern_text(gs_intern_table *table, const char *text)
{
    int id = gs_intern_find(table, text, strlen(text) + 1);
    return id ? id : gs_intern_add(table, text, strlen(text) + 1);
}

void gs_note(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    define(GS_NOTES, &(gs_text_row){.text = text});
}

int gs_name_text(const char *text)
{
    return define(GS_TEXTS, &(gs_text_row){.text = text});
}

int gs_name_op(const char *name)
{
    size_t offset = names.ops.keys.count;
    int id = intern_text(&names.ops, name);
    if (names.ops.keys.count == offset)
        return id;
    size_t *slot = GS_AT(names.op_offsets, id);
    if (slot)
        *slot = offset;
    return slot ? id : 0;
}

int gs_name_site(const gs_site_row *site)
{
    gs_site_row row = *site;
    row.line = row.line < 0 ? 0 : row.line;
    row.block_line = row.block_line > 0 ? row.block_line : GS_NONE;
    return define(GS_SITES, &row);
}

int gs_name_module(const char *model, const char *name, const char *type, int definition)
{
    int id = define(GS_MODULES, &(gs_module_row){.model = model, .name = name, .type = type, .site_id = definition});
    gs_module_info *info = id ? GS_AT(names.modules, id) : NULL;
    if (!info)
        return 0;
    const char *path = name ? name : "", *last_dot = strrchr(path, '.');
    char *parent = *path ? strndup(path, last_dot ? (size_t)(last_dot - path) : 0) : NULL;
    info->model = intern_text(&names.models, model ? model : "");
    info->path = intern_text(&names.paths, path);
    info->parent_path = parent ? intern_text(&names.paths, parent) : 0;
    info->is_a_norm = type && strstr(type, "Norm");
    info->is_a_loss = type && strstr(type, "Loss");
    free(parent);
    return id;
}

int gs_name_tensor(int module, const char *name, gs_role role, gs_dtype dtype)
{
    static const char *const roles[] = {"input", "output", "output.grad", "gradient", "weight", "buffer", "optimizer"};
    static const char *const dtypes[] = {"fp16", "bf16", "fp32", "fp64"};
    gs_tensor_row row = {.module_id = module, .name = name, .role = roles[role], .dtype = dtypes[dtype]};
    size_t offset = names.ids[GS_TENSORS].keys.count;
    bool is_new;
    int id = find_id(GS_TENSORS, &row, &is_new);
    named_tensor *added = is_new ? GS_AT(names.tensors, id) : NULL;
    if (added)
        *added = (named_tensor){{.module = module, .role = role, .dtype = dtype}, offset, names.row.count};
    if (module && role == GS_ROLE_GRADIENT)
        gs_module(module)->has_gradients = true;
    return is_new && !added ? 0 : id;
}

void gs_name_send_tensor(int id)
{
    named_tensor *named = id > 0 && (size_t)id < names.tensors.capacity ? &names.tensors.items[id] : NULL;
    if (!named || named->size == 0)
        return;
    names.row.count = 0;
    gs_bytes_add(&names.row, names.ids[GS_TENSORS].keys.items + named->offset, named->size);
    send_row(GS_TENSORS, id);
    named->size = 0;
}

void gs_name_begin_run(gs_capture_fn *capture)
{
    names.capture = capture;
    gs_intern_forget(&names.ids[GS_ORIGINS]);
    for (size_t i = 0; i < names.modules.capacity; i++) {
        names.modules.items[i].watched = false;
        names.modules.items[i].site = 0;
    }
}

/* A forward origin that pins an earlier one down is at a place that has had its turn. */
static bool deserves_a_capture(const gs_origin *origin)
{
    return origin->phase == GS_PHASE_BACKWARD ? !origin->is_routine
                                              : origin->phase != GS_PHASE_STATE && !origin->replaces;
}

int gs_name_origin(const gs_origin *origin, gs_ticket seen_at)
{
    static const char *const phases[] = {"", "input", "forward", "backward", "state"};
    gs_name_send_tensor(origin->tensor);
    gs_origin_row row = {.phase = phases[origin->phase],
                         .module_id = origin->module,
                         .tensor_id = origin->tensor,
                         .op = origin->op ? (const char *)names.ops.keys.items + names.op_offsets.items[origin->op]
                                          : NULL,
                         .site_id = origin->site ? origin->site : gs_tensor_named(origin->tensor)->site,
                         .curable = origin->cure == GS_CURE_UNTESTED ? GS_NONE : origin->cure == GS_CURABLE,
                         .replaces_id = origin->replaces};
    bool is_new;
    int id = find_id(GS_ORIGINS, &row, &is_new);
    if (is_new) { /* these are of its first occurrence, and no part of what it is */
        row.kernels = gs_results_kernels_before(seen_at);
        row.bad_rows = origin->phase <= GS_PHASE_FORWARD ? gs_bad_rows_of(seen_at) : NULL;
        row.capture = names.capture && deserves_a_capture(origin) ? names.capture(seen_at) : NULL;
        encode(GS_ORIGINS, &row);
        send_row(GS_ORIGINS, id);
    }
    return id;
}

gs_module_info *gs_module(int id)
{
    static gs_module_info outside_any;
    return id > 0 && (size_t)id < names.modules.capacity ? &names.modules.items[id] : &outside_any;
}

gs_tensor_info *gs_tensor_named(int id)
{
    static gs_tensor_info unnamed = {.dtype = GS_F32};
    return id > 0 && (size_t)id < names.tensors.capacity ? &names.tensors.items[id].info : &unnamed;
}
