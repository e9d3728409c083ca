#include "tracer/cli/collect/store.h"

#include "schemas/common/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_NOTE = 256 };

/* Bounds a sender's own counts, so that adding to them cannot overflow. */
static const int64_t largest_count = INT64_MAX / 4;

void store_init(store *self, trace_file *file, const char *program)
{
    *self = (store){.file = file, .program = program, .started = unix_seconds(), .spool.file = -1};
}

static int64_t insert(store *self, const char *text, const wire_value *values, size_t count)
{
    sql_run(&self->sql, text, values, count);
    return sqlite3_last_insert_rowid(self->sql.db);
}

static int64_t add_launch(store *self)
{
    return insert(self, "INSERT INTO launches (version, host, pid, program, started) VALUES (?, ?, ?, ?, ?)",
                  SQL_VALUES(sql_text(GS_VERSION), sql_text(host_name()), sql_integer(getpid()),
                             sql_text(self->program), sql_real(self->started)));
}

static int64_t find_launch(store *self)
{
    return sql_run(&self->sql,
                   "SELECT id FROM launches WHERE host = ? AND pid = ? AND started = ? ORDER BY id DESC LIMIT 1",
                   SQL_VALUES(sql_text(host_name()), sql_integer(getpid()), sql_real(self->started)));
}

static int64_t add_run(store *self, wire_value job, int64_t restart, int64_t world_size, double started)
{
    return insert(
        self, "INSERT INTO runs (launch, job, restart, world_size, started) VALUES (?, ?, ?, ?, ?)",
        SQL_VALUES(sql_integer(self->launch), job, sql_integer(restart), sql_integer(world_size), sql_real(started)));
}

/* The ranks of one attempt of one job share a run. Without a job id only one launch can be known to be one job.
 * torchrun counts only the restarts that a node's own workers caused, so a run that is alive may have another count. */
static int64_t choose_run(store *self, const wire_row *hello, int64_t rank, int64_t world_size, double started)
{
    static const char joinable[] = "SELECT max(id) FROM runs WHERE job IS ?1 AND world_size = ?3 "
                                   "AND (restart = ?2 OR (launch != ?4 AND id NOT IN "
                                   "(SELECT run FROM processes WHERE ended IS NOT NULL))) "
                                   "AND (?1 IS NOT NULL OR launch = ?4) "
                                   "AND id NOT IN (SELECT run FROM processes WHERE rank = ?5)";
    wire_value job = *row_value(hello, HELLO_JOB);
    int64_t restart = row_integer(hello, HELLO_RESTART, 0);
    int64_t run = 0;
    if (world_size > 1)
        run = sql_run(&self->sql, joinable,
                      SQL_VALUES(job, sql_integer(restart), sql_integer(world_size), sql_integer(self->launch),
                                 sql_integer(rank)));
    return run ? run : add_run(self, job, restart, world_size, started);
}

static int64_t bounded_integer(const wire_row *row, int column, int64_t least)
{
    int64_t count = row_integer(row, column, least);
    return count < least ? least : count > largest_count ? largest_count : count;
}

static void add_process(store *self, sender *from, const wire_row *hello)
{
    int64_t rank = bounded_integer(hello, HELLO_RANK, 0), world_size = bounded_integer(hello, HELLO_WORLD, 1);
    int64_t run = choose_run(self, hello, rank, world_size, from->started);
    int64_t process = insert(
        self, "INSERT INTO processes (run, launch, rank, host, pid, script, front_end) VALUES (?, ?, ?, ?, ?, ?, ?)",
        SQL_VALUES(sql_integer(run), sql_integer(self->launch), sql_integer(rank), sql_text(host_name()),
                   *row_value(hello, HELLO_PID), *row_value(hello, HELLO_SCRIPT), *row_value(hello, HELLO_FRONT_END)));
    from->draft = (sender_standing){.process = process, .run = run, .world_size = world_size};
}

static void greet(store *self, sender *from, const wire_row *hello)
{
    from->started = unix_seconds();
    from->next = self->senders;
    self->senders = from;
    add_process(self, from, hello);
}

static void update_status(store *self, sender_standing *standing, const wire_row *status)
{
    standing->own_dropped_records = bounded_integer(status, STATUS_DROPPED_RECORDS, 0);
    standing->own_dropped_layer_rows = bounded_integer(status, STATUS_DROPPED_LAYER_ROWS, 0);
    sql_run(&self->sql, "UPDATE processes SET backend = coalesce(?, backend), clean_exit = ? WHERE id = ?",
            SQL_VALUES(*row_value(status, STATUS_BACKEND), sql_integer(row_integer(status, STATUS_CLEAN_EXIT, 0) != 0),
                       sql_integer(standing->process)));
}

static void add_row(store *self, sender_standing *standing, gs_frame_type type, const wire_row *row)
{
    const table_set *tables = &self->tables;
    /* Writing it again would turn a norm that was summed over the ranks back into one rank's share. */
    if (type == GS_FRAME_RECORDS && standing->was_found && row_integer(row, 0, 0) <= standing->found_seq)
        return;
    if (!tables_insert(tables, &self->sql, type, standing->process, row)) {
        standing->rejected_rows++;
        standing->rejected_records += type == GS_FRAME_RECORDS;
        standing->rejected_layer_rows += type == GS_FRAME_LAYER_ROWS;
    } else if (type == GS_FRAME_RECORDS && row_integer(row, tables->shard, 0) == GS_SHARD_OF_ONE_RANK) {
        shards_note(&self->shards, &self->sql,
                    (sharded_step){standing->run, row_integer(row, tables->optimizer, -1),
                                   row_integer(row, tables->step, -1), standing->world_size});
    }
}

static void add_parcel(store *self, const parcel *item)
{
    wire_cursor rows = {item->rows, item->rows + item->size};
    wire_row row;
    while (self->sql.status == SQLITE_OK && frame_row(&rows, &row)) {
        if (item->type == GS_FRAME_HELLO)
            greet(self, item->from, &row);
        else if (item->type == GS_FRAME_STATUS)
            update_status(self, &item->from->draft, &row);
        else
            add_row(self, &item->from->draft, item->type, &row);
    }
}

/* Only after a process's last frame, when its own notes can take no more ids. */
static void add_note(store *self, int64_t process, const char *text)
{
    sql_run(&self->sql,
            "INSERT OR IGNORE INTO notes (process, id, text) SELECT ?1, coalesce(max(id), 0) + 1, ?2 FROM notes WHERE "
            "process = ?1",
            SQL_VALUES(sql_integer(process), sql_text(text)));
}

static void end_process(store *self, const sender *from)
{
    char note[LONGEST_NOTE];
    if (sql_run(&self->sql, "SELECT ended IS NOT NULL FROM processes WHERE id = ?",
                SQL_VALUES(sql_integer(from->draft.process))))
        return;
    if (from->draft.rejected_rows) {
        snprintf(note, sizeof note, "%lld rows lacked a required value and were not stored",
                 (long long)from->draft.rejected_rows);
        add_note(self, from->draft.process, note);
    }
    if (from->problem) {
        snprintf(note, sizeof note, "recording stopped early, and later steps were not seen: %s", from->problem);
        add_note(self, from->draft.process, note);
    }
    sql_run(&self->sql, "UPDATE processes SET ended = ? WHERE id = ?",
            SQL_VALUES(sql_real(from->ended), sql_integer(from->draft.process)));
}

static void update_drops(store *self, sender *from)
{
    sender_standing *standing = &from->draft;
    int64_t records = standing->own_dropped_records + standing->rejected_records + standing->missing_records +
                      atomic_load(&from->shed_records);
    int64_t layer_rows = standing->own_dropped_layer_rows + standing->rejected_layer_rows +
                         standing->missing_layer_rows + atomic_load(&from->shed_layer_rows);
    if (records == standing->stored_dropped_records && layer_rows == standing->stored_dropped_layer_rows)
        return;
    standing->stored_dropped_records = records;
    standing->stored_dropped_layer_rows = layer_rows;
    sql_run(&self->sql, "UPDATE processes SET dropped_records = ?, dropped_layer_rows = ? WHERE id = ?",
            SQL_VALUES(sql_integer(records), sql_integer(layer_rows), sql_integer(standing->process)));
}

static void end_launch(store *self, const launch_ending *ending)
{
    bool trained = self->senders != NULL;
    if (!trained && !sql_run(&self->sql, "SELECT 1 FROM runs WHERE launch = ?", SQL_VALUES(sql_integer(self->launch))))
        add_run(self, sql_null(), 0, 1, unix_seconds());
    sql_run(&self->sql,
            "UPDATE launches SET ended = ?, exit_code = ?, signal = ?, stopped_by = ?, note = ? WHERE id = ?",
            SQL_VALUES(sql_real(ending->time), ending->exit_code >= 0 ? sql_integer(ending->exit_code) : sql_null(),
                       ending->signal ? sql_integer(ending->signal) : sql_null(), sql_text(ending->stopped_by),
                       sql_text(trained ? NULL : ending->note), sql_integer(self->launch)));
}

static void close_batch(store *self, const batch *parcels)
{
    for (const parcel *item = parcels->lanes[LANE_ESSENTIAL].first; item; item = item->next)
        if (item->type == GS_FRAME_END)
            end_process(self, item->from);
    for (sender *from = self->senders; from; from = from->next)
        update_drops(self, from);
    shards_sum(&self->shards, &self->sql);
}

static void write_batch(store *self, const batch *parcels)
{
    for (lane_id lane = 0; lane < LANE_COUNT; lane++)
        for (const parcel *item = parcels->lanes[lane].first; item; item = item->next)
            add_parcel(self, item);
    close_batch(self, parcels);
}

static void forget(store *self, sender *gone)
{
    for (sender **link = &self->senders; *link; link = &(*link)->next) {
        if (*link == gone) {
            *link = gone->next;
            break;
        }
    }
    free(gone);
}

void store_discard(store *self, batch *parcels)
{
    for (const parcel *item = parcels->lanes[LANE_ESSENTIAL].first; item; item = item->next)
        if (item->type == GS_FRAME_END)
            forget(self, item->from);
    batch_free(parcels);
}

bool store_has_news(const store *self, const batch *parcels)
{
    return !self->launch || batch_bytes(parcels) > 0 || self->checkpoint_is_due;
}

static void keep(store *self, batch *parcels)
{
    for (const parcel *item = parcels->lanes[LANE_RECORDS].first; item; item = item->next)
        item->from->records += item->row_count;
    for (const parcel *item = parcels->lanes[LANE_LAYER_ROWS].first; item; item = item->next)
        item->from->layer_rows += item->row_count;
    spool_add(&self->spool, parcels);
    batch_move(parcels, LANE_ESSENTIAL, &self->kept);
    batch_free(parcels);
}

/* What a failed transaction goes back to. */
typedef struct {
    int64_t launch;
    sender *senders;
} savepoint;

static savepoint begin(store *self)
{
    for (sender *from = self->senders; from; from = from->next)
        from->draft = from->committed;
    self->sql.db = self->file->db;
    sqlite3_db_release_memory(
        self->sql.db); /* SQLite would trust its cache with a trace that was copied over this one */
    self->sql.status = trace_file_make_ready(self->file);
    /* With a rollback journal a lesser lock would meet a reader only after all the work, at each page that spills. */
    sql_run(&self->sql, "BEGIN EXCLUSIVE", NULL, 0);
    tables_prepare(&self->tables, &self->sql);
    return (savepoint){self->launch, self->senders};
}

static bool commit(store *self, savepoint before)
{
    sql_run(&self->sql, "COMMIT", NULL, 0);
    if (self->sql.status != SQLITE_OK) {
        sqlite3_exec(self->sql.db, "ROLLBACK", NULL, NULL, NULL);
        self->launch = before.launch;
        self->senders = before.senders;
        return false;
    }
    for (sender *from = self->senders; from; from = from->next)
        from->committed = from->draft;
    self->saw_training = self->senders != NULL;
    return true;
}

/* Then a copy of the trace that was taken without its log shows this run as cut short, not the run before. A reader
 * may be in the way. */
static bool checkpoint_all(sqlite3 *db)
{
    int logged, copied;
    int status = sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_PASSIVE, &logged, &copied);
    return status == SQLITE_OK ? copied == logged : status != SQLITE_BUSY;
}

int store_commit(store *self, batch *parcels, const launch_ending *ending)
{
    savepoint before = begin(self);
    if (!self->launch)
        self->launch = add_launch(self);
    else if (find_launch(self) != self->launch && self->sql.status == SQLITE_OK)
        self->sql.status = SQLITE_NOTFOUND;
    write_batch(self, parcels);
    if (ending)
        end_launch(self, ending);
    if (commit(self, before))
        keep(self, parcels);
    else if (self->sql.status == SQLITE_FULL)
        spool_make_room_for(&self->spool, self->file->descriptor);
    if (self->sql.status == SQLITE_OK && (self->senders != before.senders || self->checkpoint_is_due))
        self->checkpoint_is_due = !checkpoint_all(self->sql.db);
    return self->sql.status;
}

/* A launch's processes get their ids in the order of their hellos, so the one after `previous` is this sender's. */
static void greet_again(store *self, const parcel *item, int64_t previous)
{
    sender *from = item->from;
    wire_row hello;
    int64_t process = sql_run(&self->sql, "SELECT min(id) FROM processes WHERE launch = ? AND id > ?",
                              SQL_VALUES(sql_integer(self->launch), sql_integer(previous)));
    if (process) {
        from->draft = (sender_standing){
            .process = process,
            .run = sql_run(&self->sql, "SELECT run FROM processes WHERE id = ?", SQL_VALUES(sql_integer(process))),
            .world_size = from->committed.world_size,
            .was_found = true,
            .found_seq = sql_run(&self->sql, "SELECT ifnull(max(seq), -1) FROM records WHERE process = ?",
                                 SQL_VALUES(sql_integer(process)))};
    } else if (frame_row(&(wire_cursor){item->rows, item->rows + item->size}, &hello)) {
        add_process(self, from, &hello);
        from->draft.missing_records = from->records;
        from->draft.missing_layer_rows = from->layer_rows;
    }
}

static void add_spooled(void *context, const parcel *item)
{
    sender_standing *standing = &item->from->draft;
    add_parcel(context, item);
    if (!standing->was_found)
        *(item->type == GS_FRAME_RECORDS ? &standing->missing_records : &standing->missing_layer_rows) -=
            item->row_count;
}

int store_write_again(store *self)
{
    savepoint before = begin(self);
    self->launch = find_launch(self);
    if (!self->launch)
        self->launch = add_launch(self);
    int64_t last_process = 0;
    for (const parcel *item = self->kept.lanes[LANE_ESSENTIAL].first; item; item = item->next) {
        if (item->type == GS_FRAME_HELLO) {
            greet_again(self, item, last_process);
            last_process = item->from->draft.process;
        } else {
            add_parcel(self, item);
        }
    }
    spool_read(&self->spool, add_spooled, self);
    close_batch(self, &self->kept);
    commit(self, before);
    return self->sql.status;
}

void store_detach(store *self)
{
    sql_finalize(&self->sql);
    tables_free(&self->tables);
    shards_free(&self->shards);
}

void store_free(store *self)
{
    store_detach(self);
    store_discard(self, &self->kept);
    spool_close(&self->spool);
}
