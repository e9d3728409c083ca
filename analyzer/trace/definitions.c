/* Looks up what a process's ids stand for, each when it is first met. */
#include "analyzer/trace/internal.h"
#include "analyzer/trace/rows.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_ID = 1 << 21, MOST_CALLS = 4096 }; /* the tracer stays within both */
enum { MOST_PASSED_OVER = 8 };

const char *const phase_names[4] = {"input", "forward", "state", "backward"};
static const char *const role_names[] = {"input", "output", "output.grad", "gradient", "weight", "buffer", "optimizer"};

typedef void *builder(process *owner, const void *fields);

static void *known(const process *owner, gs_table_id table, int id)
{
    const struct process_reader *reader = owner->reader;
    return id > 0 && (size_t)id < reader->definitions[table].capacity ? reader->definitions[table].items[id] : NULL;
}

static void free_definition(gs_table_id table, void *unused)
{
    if (table == GS_SITES) {
        free(((site *)unused)->file);
        free(((site *)unused)->source);
        free(((site *)unused)->package);
    } else if (table == GS_MODULES) {
        free(((layer *)unused)->model);
        free(((layer *)unused)->name);
        free(((layer *)unused)->type);
    } else if (table == GS_TENSORS) {
        free(((tensor *)unused)->name);
        free(((tensor *)unused)->dtype);
    } else if (table == GS_ORIGINS) {
        free(((origin *)unused)->op);
        free(((origin *)unused)->kernels);
        free(((origin *)unused)->bad_rows);
        free(((origin *)unused)->capture);
    }
    free(unused);
}

/* A site that names another is completed later, from its own process's ids. */
static bool can_be_shared(gs_table_id table, const void *first, const void *second)
{
    if (table == GS_SITES) {
        const site *a = first, *b = second;
        return !a->within_id && !b->within_id && same_site(a, b) && same_string(a->source, b->source) &&
               a->block_line == b->block_line && same_string(a->package, b->package);
    }
    if (table == GS_MODULES) {
        const layer *a = first, *b = second;
        return same_layer(a, b) && same_string(a->type, b->type) && a->definition == b->definition;
    }
    if (table == GS_TENSORS) {
        const tensor *a = first, *b = second;
        return a->layer == b->layer && a->role == b->role && a->index == b->index && same_string(a->name, b->name) &&
               same_string(a->dtype, b->dtype);
    }
    return false;
}

static void *known_to_the_first(const process *owner, gs_table_id table, int id)
{
    return owner->reader->first ? known(owner->reader->first, table, id) : NULL;
}

/* Ranks mostly run the same code on the same model. One copy for all of them saves memory, and stays in the cache. */
static void *share(const process *owner, gs_table_id table, int id, void *built)
{
    void *common = known_to_the_first(owner, table, id);
    if (!common || !can_be_shared(table, common, built))
        return built;
    free_definition(table, built);
    return common;
}

static void *look_up(process *owner, gs_table_id table, int id, builder *build)
{
    void *found = known(owner, table, id);
    if (found || id <= 0 || id > LARGEST_ID)
        return found;
    sqlite3_stmt *row = file_query(owner->reader->file, table, owner->reader->id, id);
    if (file_step(owner->reader->file, row)) {
        union {
            gs_text_row text;
            gs_site_row site;
            gs_module_row module;
            gs_tensor_row tensor;
            gs_origin_row origin;
        } fields;
        rows_read(table, row, &fields);
        found = share(owner, table, id, build(owner, &fields));
        LIST_RESERVE(owner->reader->definitions[table], (size_t)id + 1);
        owner->reader->definitions[table].items[id] = found;
    }
    sqlite3_reset(row);
    return found;
}

static char *string_or_empty(const char *stored)
{
    return copy_as_utf8(stored ? stored : "");
}

/* The last one for a name that is not among them. */
static size_t index_of(const char *name, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index + 1 < count && !same_string(names[index], name))
        index++;
    return index;
}

static void *build_site(process *owner, const void *fields)
{
    (void)owner;
    const gs_site_row *row = fields;
    site *built = allocate(1, sizeof *built);
    *built = (site){string_or_empty(row->file),    copy_as_utf8(row->source),
                    row->line < 0 ? 0 : row->line, row->block_line < 0 ? 0 : row->block_line,
                    copy_as_utf8(row->package),    .within_id = row->within_id};
    return built;
}

static void *build_layer(process *owner, const void *fields)
{
    const gs_module_row *row = fields;
    layer *built = allocate(1, sizeof *built);
    *built = (layer){copy_as_utf8(row->model), string_or_empty(row->name), copy_as_utf8(row->type),
                     process_site(owner, row->site_id)};
    return built;
}

static void *build_tensor(process *owner, const void *fields)
{
    const gs_tensor_row *row = fields;
    tensor *built = allocate(1, sizeof *built);
    *built = (tensor){.layer = look_up(owner, GS_MODULES, row->module_id, build_layer),
                      .name = string_or_empty(row->name),
                      .role = (tensor_role)index_of(row->role, role_names, COUNT_OF(role_names)),
                      .dtype = string_or_empty(row->dtype),
                      .is_fp16 = same_string(row->dtype, "fp16"),
                      .index = owner->reader->tensors_met++};
    return built;
}

/* An origin is defined when a record first refers to it, so the one that it replaces has been met. */
static void *build_origin(process *owner, const void *fields)
{
    const gs_origin_row *row = fields;
    origin *built = allocate(1, sizeof *built);
    *built = (origin){.phase = (phase)index_of(row->phase, phase_names, COUNT_OF(phase_names)),
                      .layer = look_up(owner, GS_MODULES, row->module_id, build_layer),
                      .tensor = process_tensor(owner, row->tensor_id),
                      .op = copy_as_utf8(row->op),
                      .site = process_site(owner, row->site_id),
                      .curable = row->curable > 1 ? -1 : row->curable,
                      .replaces = known(owner, GS_ORIGINS, row->replaces_id),
                      .kernels = copy_as_utf8(row->kernels),
                      .bad_rows = copy_as_utf8(row->bad_rows),
                      .capture = copy_as_utf8(row->capture)};
    return built;
}

static void *build_text(process *owner, const void *fields)
{
    (void)owner;
    return string_or_empty(((const gs_text_row *)fields)->text);
}

const site *process_site(process *owner, int id)
{
    site *found = look_up(owner, GS_SITES, id, build_site);
    if (found && found->within_id && !found->within)
        found->within = look_up(owner, GS_SITES, found->within_id, build_site);
    return found;
}

const layer *process_layer(process *owner, int id)
{
    return look_up(owner, GS_MODULES, id, build_layer);
}

/* The query is given the process, and the layer's name and model. */
static bool has_module(const process *owner, const layer *named, const char *query)
{
    trace_file *file = owner->reader->file;
    sqlite3_stmt *row = file_prepare(file, query);
    sqlite3_bind_int64(row, 1, owner->reader->id);
    sqlite3_bind_text(row, 2, named->name, -1, SQLITE_STATIC);
    sqlite3_bind_text(row, 3, named->model, -1, SQLITE_STATIC);
    bool found = file_step(file, row);
    sqlite3_finalize(row);
    return found;
}

bool process_has_namesake(const process *owner, const layer *named)
{
    return has_module(owner, named, "SELECT 1 FROM modules WHERE process = ? AND name = ? AND model != ?");
}

bool process_has_sublayer(const process *owner, const layer *named)
{
    return has_module(owner, named,
                      "SELECT 1 FROM modules WHERE process = ?1 AND model = ?3 AND name != ?2"
                      " AND (?2 = '' OR instr(name, ?2 || '.') = 1)");
}

const tensor *process_tensor(process *owner, int id)
{
    return look_up(owner, GS_TENSORS, id, build_tensor);
}

const origin *process_origin(process *owner, int id)
{
    return look_up(owner, GS_ORIGINS, id, build_origin);
}

const char *process_text(process *owner, int id)
{
    return look_up(owner, GS_TEXTS, id, build_text);
}

void process_pass_over(process *owner, const char *what, const char *name)
{
    text note = {0};
    text_add(&note, "A later version of gstrace stored %s that this one passed over: %s.", what, name);
    bool is_new = owner->passed_over.count < MOST_PASSED_OVER;
    for (size_t i = 0; i < owner->passed_over.count; i++)
        is_new &= !same_string(owner->passed_over.items[i], text_of(&note));
    if (is_new)
        *LIST_PUSH(owner->passed_over) = copy_as_utf8(text_of(&note));
    text_free(&note);
}

/* False if the numbers of the calls after it cannot be found. */
static bool add_call(process *owner, pattern *to, const gs_pattern_row *row)
{
    int kind = GS_CALL_FORWARD;
    while (kind < GS_CALL_KINDS && !same_string(gs_call_layouts[kind].name, row->kind))
        kind++;
    const gs_call_layout *layout = kind < GS_CALL_KINDS ? &gs_call_layouts[kind] : NULL;
    int stored = row->operand_count >= 0 ? row->operand_count : layout ? layout->operands_in_format_1 : -1;
    if (stored < 0 || to->calls.count == MOST_CALLS)
        return false;
    size_t first_operand = to->operand_count;
    to->operand_count += (size_t)stored;
    if (!layout) {
        process_pass_over(owner, "a kind of call", row->kind ? row->kind : "");
        return true;
    }

    int64_t flags = row->flags < 0 ? 0 : row->flags,
            known_flags = (INT64_C(1) << (GS_FIRST_OWN_FLAG + layout->own_flags)) - 1;
    if ((flags & ~known_flags) || stored > layout->operands)
        process_pass_over(owner, "flags or numbers of a call", layout->name);
    gs_call call = gs_call_of((gs_call_kind)kind, row->site_id, (uint32_t)(flags & known_flags));
    call.optimizer = row->optimizer;
    call.scaler = row->scaler;
    call.detail = row->detail < 0 ? 0 : row->detail;
    call.module = row->module_id;
    *LIST_PUSH(to->calls) =
        (pattern_call){call, first_operand, (size_t)(stored < layout->operands ? stored : layout->operands)};
    to->trailing += row->trailing;
    to->terms = kind == GS_CALL_TERM ? to->terms + 1 : 0;
    return true;
}

pattern *process_pattern(process *owner, int id)
{
    pattern *cached = &owner->reader->patterns[id % CACHED_PATTERNS];
    if (cached->id == id)
        return cached;
    cached->calls.count = cached->operand_count = cached->trailing = cached->terms = 0;
    sqlite3_stmt *rows = file_query(owner->reader->file, GS_PATTERNS, owner->reader->id, id);
    bool valid = true;
    for (gs_pattern_row row; valid && file_step(owner->reader->file, rows); valid = add_call(owner, cached, &row))
        rows_read(GS_PATTERNS, rows, &row);
    sqlite3_reset(rows);
    cached->id = valid && (cached->calls.count > 0 || owner->passed_over.count > 0) ? id : 0;
    return cached->id ? cached : NULL;
}

void process_free_definitions(process *owner)
{
    struct process_reader *reader = owner->reader;
    for (int table = 0; table < GS_PATTERNS; table++) {
        for (size_t i = 0; i < reader->definitions[table].capacity; i++) {
            void *each = reader->definitions[table].items[i];
            if (each && each != known_to_the_first(owner, (gs_table_id)table, (int)i))
                free_definition((gs_table_id)table, each);
        }
        free(reader->definitions[table].items);
    }
    for (int i = 0; i < CACHED_PATTERNS; i++)
        free(reader->patterns[i].calls.items);
}

bool same_site(const site *a, const site *b)
{
    return a == b || (a && b && a->line == b->line && strcmp(a->file, b->file) == 0);
}

bool same_layer(const layer *a, const layer *b)
{
    return a == b || (a && b && strcmp(a->name, b->name) == 0 && same_string(a->model, b->model));
}

bool origin_is_exact(const origin *born)
{
    return born->op && !same_string(born->op, GS_DERIVATIVE_CALL_NAME);
}
