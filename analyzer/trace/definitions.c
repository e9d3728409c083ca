/* Looks up what a process's ids stand for, each when it is first met. */
#include "analyzer/trace/internal.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_ID = 1 << 21, MOST_CALLS = 4096 }; /* the tracer stays within both */

const char *const phase_names[4] = {"input", "forward", "state", "backward"};
static const char *const role_names[] = {"input", "output", "output.grad", "gradient", "weight", "buffer", "optimizer"};

static const char *const queries[DEFINITION_TABLES] = {
    [SITES] = "SELECT file, line, source FROM sites WHERE process = ? AND id = ?",
    [MODULES] = "SELECT model, name, type FROM modules WHERE process = ? AND id = ?",
    [TENSORS] = "SELECT module, name, role, dtype FROM tensors WHERE process = ? AND id = ?",
    [ORIGINS] = "SELECT phase, module, tensor, op, site, curable, replaces, kernels FROM origins "
                "WHERE process = ? AND id = ?",
    [TEXTS] = "SELECT text FROM texts WHERE process = ? AND id = ?",
    [PATTERNS] = "SELECT kind, site, optimizer, scaler, flags, detail, trailing FROM patterns "
                 "WHERE process = ? AND id = ? ORDER BY position",
};

static sqlite3_stmt *query(process *owner, definition_table table, int id)
{
    trace_file *file = owner->reader->file;
    if (!file->lookups[table])
        file->lookups[table] = file_prepare(file, queries[table]);
    sqlite3_bind_int64(file->lookups[table], 1, owner->reader->id);
    sqlite3_bind_int(file->lookups[table], 2, id);
    return file->lookups[table];
}

typedef void *builder(process *owner, sqlite3_stmt *row, int id);

static void *known(const process *owner, definition_table table, int id)
{
    const struct process_reader *reader = owner->reader;
    return id > 0 && (size_t)id < reader->definitions[table].capacity ? reader->definitions[table].items[id] : NULL;
}

static void *look_up(process *owner, definition_table table, int id, builder *build)
{
    void *found = known(owner, table, id);
    if (found || id <= 0 || id > LARGEST_ID)
        return found;
    sqlite3_stmt *row = query(owner, table, id);
    if (file_step(owner->reader->file, row)) {
        found = build(owner, row, id);
        LIST_RESERVE(owner->reader->definitions[table], (size_t)id + 1);
        owner->reader->definitions[table].items[id] = found;
    }
    sqlite3_reset(row);
    return found;
}

static int id_in(sqlite3_stmt *row, int column)
{
    return (int)column_count(row, column, INT_MAX, 0);
}

static char *string_or_empty(sqlite3_stmt *row, int column)
{
    char *string = column_string(row, column);
    return string ? string : copy_string("");
}

/* The last one for a name that is not among them. */
static size_t index_of(sqlite3_stmt *row, int column, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index + 1 < count && !same_string(names[index], (const char *)sqlite3_column_text(row, column)))
        index++;
    return index;
}

static void *build_site(process *owner, sqlite3_stmt *row, int id)
{
    (void)owner, (void)id;
    site *built = allocate(1, sizeof *built);
    *built = (site){string_or_empty(row, 0), column_string(row, 2), id_in(row, 1)};
    return built;
}

static void *build_layer(process *owner, sqlite3_stmt *row, int id)
{
    (void)owner, (void)id;
    layer *built = allocate(1, sizeof *built);
    *built = (layer){column_string(row, 0), string_or_empty(row, 1), column_string(row, 2)};
    return built;
}

static void *build_tensor(process *owner, sqlite3_stmt *row, int id)
{
    (void)id;
    tensor *built = allocate(1, sizeof *built);
    *built = (tensor){.layer = look_up(owner, MODULES, id_in(row, 0), build_layer),
                      .name = string_or_empty(row, 1),
                      .role = (tensor_role)index_of(row, 2, role_names, COUNT_OF(role_names)),
                      .dtype = string_or_empty(row, 3),
                      .index = owner->reader->tensors_met++};
    built->is_fp16 = strcmp(built->dtype, "fp16") == 0;
    return built;
}

/* An origin is defined when a record first refers to it, so the one that it replaces has been met. */
static void *build_origin(process *owner, sqlite3_stmt *row, int id)
{
    (void)id;
    origin *built = allocate(1, sizeof *built);
    *built = (origin){.phase = (phase)index_of(row, 0, phase_names, COUNT_OF(phase_names)),
                      .layer = look_up(owner, MODULES, id_in(row, 1), build_layer),
                      .tensor = process_tensor(owner, id_in(row, 2)),
                      .op = column_string(row, 3),
                      .site = process_site(owner, id_in(row, 4)),
                      .curable = (int)column_count(row, 5, 1, -1),
                      .replaces = known(owner, ORIGINS, id_in(row, 6)),
                      .kernels = column_string(row, 7)};
    return built;
}

static void *build_text(process *owner, sqlite3_stmt *row, int id)
{
    (void)owner, (void)id;
    return string_or_empty(row, 0);
}

const site *process_site(process *owner, int id)
{
    return look_up(owner, SITES, id, build_site);
}

const tensor *process_tensor(process *owner, int id)
{
    return look_up(owner, TENSORS, id, build_tensor);
}

const origin *process_origin(process *owner, int id)
{
    return look_up(owner, ORIGINS, id, build_origin);
}

const char *process_text(process *owner, int id)
{
    return look_up(owner, TEXTS, id, build_text);
}

static bool add_call(pattern *to, sqlite3_stmt *row)
{
    int kind = 0;
    while (kind < GS_CALL_KINDS && !same_string(gs_call_layouts[kind].name, (const char *)sqlite3_column_text(row, 0)))
        kind++;
    if (kind == GS_CALL_KINDS || to->calls.count == MOST_CALLS)
        return false;
    gs_call *call = LIST_PUSH(to->calls);
    *call = gs_call_of((gs_call_kind)kind, id_in(row, 1), (uint32_t)column_count(row, 4, UINT32_MAX, 0));
    call->optimizer = (int)column_count(row, 2, INT_MAX, GS_NONE);
    call->scaler = (int)column_count(row, 3, INT_MAX, GS_NONE);
    call->detail = id_in(row, 5);
    to->trailing += sqlite3_column_int(row, 6) != 0;
    to->operand_count += (size_t)gs_call_layouts[kind].operands;
    return true;
}

pattern *process_pattern(process *owner, int id)
{
    pattern *cached = &owner->reader->patterns[id % CACHED_PATTERNS];
    if (cached->id == id)
        return cached;
    cached->calls.count = cached->operand_count = cached->trailing = 0;
    sqlite3_stmt *rows = query(owner, PATTERNS, id);
    bool valid = true;
    while (valid && file_step(owner->reader->file, rows))
        valid = add_call(cached, rows);
    sqlite3_reset(rows);
    cached->id = valid && cached->calls.count > 0 ? id : 0;
    return cached->id ? cached : NULL;
}

static void free_definition(definition_table table, void *unused)
{
    if (table == SITES) {
        free(((site *)unused)->file);
        free(((site *)unused)->source);
    } else if (table == MODULES) {
        free(((layer *)unused)->model);
        free(((layer *)unused)->name);
        free(((layer *)unused)->type);
    } else if (table == TENSORS) {
        free(((tensor *)unused)->name);
        free(((tensor *)unused)->dtype);
    } else if (table == ORIGINS) {
        free(((origin *)unused)->op);
        free(((origin *)unused)->kernels);
    }
    free(unused);
}

void process_free_definitions(process *owner)
{
    struct process_reader *reader = owner->reader;
    for (int table = 0; table < PATTERNS; table++) {
        for (size_t i = 0; i < reader->definitions[table].capacity; i++) {
            if (reader->definitions[table].items[i])
                free_definition((definition_table)table, reader->definitions[table].items[i]);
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
