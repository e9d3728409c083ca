#include "tracer/runtime/names.h"

#include "tracer/runtime/channel.h"
#include "tracer/runtime/intern.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/row.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Far above real use: a mixture of experts has some 50,000 modules. They bound memory if names never repeat. */
enum { MOST_NOTES = 64, MOST_TEXTS = 4096, MOST_SITES = 1 << 16, MOST_MODULES = 1 << 18, MOST_TENSORS = 1 << 21 };
enum { MOST_ORIGINS = 1 << 16 };

typedef struct {
    gs_frame_type frame;
    int most;
    const char *what;
    gs_intern_table ids;
} name_table;

static name_table notes = {GS_FRAME_NOTES, MOST_NOTES, NULL, {0}};
static name_table texts = {GS_FRAME_TEXTS, MOST_TEXTS, "messages", {0}};
static name_table sites = {GS_FRAME_SITES, MOST_SITES, "source lines", {0}};
static name_table modules = {GS_FRAME_MODULES, MOST_MODULES, "layers", {0}};
static name_table tensors = {GS_FRAME_TENSORS, MOST_TENSORS, "tensors", {0}};
static name_table origins = {GS_FRAME_ORIGINS, MOST_ORIGINS, "origins", {0}};
static gs_intern_table models, ops;

static GS_ARRAY(gs_module_info) module_infos;
static GS_ARRAY(gs_tensor_info) tensor_infos;
static GS_ARRAY(size_t) op_offsets; /* into ops.keys */
static gs_bytes columns;            /* of the row being defined, after its id */

static void send_definition(gs_frame_type frame, int id, int column_count, const unsigned char *encoded, size_t size)
{
    static gs_bytes row;
    row.count = 0;
    gs_row_begin(&row, 1 + column_count);
    gs_row_integer(&row, id);
    gs_bytes_add(&row, encoded, size);
    gs_channel_define(frame, &row);
}

/* The id of the row whose first `key_size` bytes of columns are these. A new row is sent, unless it has no count. */
static int define(name_table *table, int column_count, size_t key_size)
{
    if (gs_out_of_memory)
        return 0;
    int id = gs_intern_find(&table->ids, columns.items, key_size);
    if (id == 0 && table->ids.last_id < table->most) {
        id = gs_intern_add(&table->ids, columns.items, key_size);
        if (id && column_count)
            send_definition(table->frame, id, column_count, columns.items, columns.count);
    }
    columns.count = 0;
    if (id == 0 && table->what)
        gs_note("More than %d different %s were seen; the rest have no name.", table->most, table->what);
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
    gs_row_text(&columns, text);
    define(&notes, 1, columns.count);
}

int gs_name_text(const char *text)
{
    gs_row_text(&columns, text);
    return define(&texts, 1, columns.count);
}

int gs_name_op(const char *name)
{
    size_t offset = ops.keys.count;
    int id = intern_text(&ops, name);
    if (ops.keys.count == offset)
        return id;
    size_t *slot = GS_AT(op_offsets, id);
    if (slot)
        *slot = offset;
    return slot ? id : 0;
}

int gs_name_site(const char *file, int line, const char *source)
{
    gs_row_text(&columns, file);
    gs_row_integer(&columns, line);
    gs_row_text(&columns, source);
    return define(&sites, 3, columns.count);
}

int gs_name_module(const char *model, const char *name, const char *type)
{
    gs_row_text(&columns, model);
    gs_row_text(&columns, name);
    gs_row_text(&columns, type);
    int id = define(&modules, 3, columns.count);
    gs_module_info *info = id ? GS_AT(module_infos, id) : NULL;
    if (info)
        info->model = intern_text(&models, model ? model : "");
    return info ? id : 0;
}

int gs_name_tensor(int module, const char *name, gs_role role, gs_dtype dtype)
{
    static const char *const roles[] = {"input", "output", "output.grad", "gradient", "weight", "buffer", "optimizer"};
    static const char *const dtypes[] = {"fp16", "bf16", "fp32", "fp64"};
    gs_row_optional(&columns, module, 0);
    gs_row_text(&columns, name);
    gs_row_text(&columns, roles[role]);
    gs_row_text(&columns, dtypes[dtype]);
    size_t offset = tensors.ids.keys.count, size = columns.count;
    int id = define(&tensors, 0, size);
    if (tensors.ids.keys.count == offset)
        return id;
    gs_tensor_info *info = GS_AT(tensor_infos, id);
    if (info)
        *info = (gs_tensor_info){.module = module, .role = role, .dtype = dtype, .unsent = {offset, size}};
    return info ? id : 0;
}

void gs_name_send_tensor(int id)
{
    gs_tensor_info *info = gs_tensor_named(id);
    if (info->unsent.size > 0)
        send_definition(GS_FRAME_TENSORS, id, 4, tensors.ids.keys.items + info->unsent.offset, info->unsent.size);
    info->unsent.size = 0;
}

int gs_name_origin(const gs_origin *origin, gs_ticket seen_at)
{
    static const char *const phases[] = {"", "input", "forward", "backward", "state"};
    gs_name_send_tensor(origin->tensor);
    gs_row_text(&columns, phases[origin->phase]);
    gs_row_optional(&columns, origin->module, 0);
    gs_row_optional(&columns, origin->tensor, 0);
    gs_row_text(&columns, origin->op ? (const char *)ops.keys.items + op_offsets.items[origin->op] : NULL);
    gs_row_optional(&columns, origin->site ? origin->site : gs_tensor_named(origin->tensor)->site, 0);
    gs_row_optional(&columns, origin->cure == GS_CURE_UNTESTED ? -1 : origin->cure == GS_CURABLE, -1);
    gs_row_optional(&columns, origin->replaces, 0);
    size_t key_size = columns.count;
    gs_row_text(&columns, gs_probe_kernels_before(seen_at));
    return define(&origins, 8, key_size);
}

gs_module_info *gs_module(int id)
{
    static gs_module_info outside_any;
    return id > 0 && (size_t)id < module_infos.capacity ? &module_infos.items[id] : &outside_any;
}

gs_tensor_info *gs_tensor_named(int id)
{
    static gs_tensor_info unnamed = {.dtype = GS_F32};
    return id > 0 && (size_t)id < tensor_infos.capacity ? &tensor_infos.items[id] : &unnamed;
}
