#include "tracer/cli/collect/anchor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const anchor *guarded;

static bool has_shrunk(const anchor *self, gs_part part)
{
    struct stat facts;
    return self->files[part] >= 0 && fstat(self->files[part], &facts) == 0 && facts.st_size < self->sizes[part];
}

static struct timespec last_change(const anchor *self)
{
    struct stat facts = {0};
    fstat(self->files[GS_PART_MAIN], &facts);
    return facts.st_mtim;
}

bool anchor_was_touched(const anchor *self)
{
    struct timespec now = last_change(self);
    return now.tv_sec != self->changed.tv_sec || now.tv_nsec != self->changed.tv_nsec;
}

/* No other writer can end the use of a log while this one has the trace open. */
bool anchor_was_overwritten(const anchor *self)
{
    gs_header now = gs_header_of(self->files[GS_PART_MAIN]);
    return self->header.is_ours && (!now.is_ours || now.commits < self->header.commits ||
                                    has_shrunk(self, GS_PART_MAIN) || (self->files[GS_PART_WAL] >= 0 && !now.uses_wal));
}

/* The job may overwrite the trace in the middle of a transaction, so each write of SQLite's looks first. */
static bool must_not_write(int file)
{
    struct stat target, trace;
    bool spoiled = guarded && guarded->is_set && fstat(file, &target) == 0 &&
                   fstat(guarded->files[GS_PART_MAIN], &trace) == 0 && target.st_dev == trace.st_dev &&
                   target.st_ino == trace.st_ino && anchor_was_overwritten(guarded);
    if (spoiled)
        errno = EIO;
    return spoiled;
}

static ssize_t guarded_write(int file, const void *bytes, size_t count, off_t offset)
{
    return must_not_write(file) ? -1 : pwrite(file, bytes, count, offset);
}

static int guarded_truncate(int file, off_t size)
{
    return must_not_write(file) ? -1 : ftruncate(file, size);
}

static void guard(const anchor *self)
{
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    system->xSetSystemCall(system, "pwrite", (sqlite3_syscall_ptr)guarded_write);
    system->xSetSystemCall(system, "pwrite64", (sqlite3_syscall_ptr)guarded_write);
    system->xSetSystemCall(system, "ftruncate", (sqlite3_syscall_ptr)guarded_truncate);
    guarded = self;
}

static void hold(anchor *self, gs_part part)
{
    struct stat facts;
    if (self->files[part] < 0)
        self->files[part] = open(gs_path_of(self->path, part).text, O_PATH | O_CLOEXEC);
    if (fstat(self->files[part], &facts) == 0)
        self->sizes[part] = facts.st_size;
}

void anchor_set(anchor *self, const trace_file *file)
{
    if (!self->is_set) {
        *self = (anchor){.is_set = true, .files = {fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0), -1, -1, -1, -1}};
        memcpy(self->path, file->path, sizeof self->path);
    }
    guard(self);
    if (!file->ready || anchor_is_spoiled(self))
        return;
    self->header = gs_header_of(self->files[GS_PART_MAIN]);
    self->changed = last_change(self);
    hold(self, GS_PART_MAIN);
    if (file->claimed)
        hold(self, GS_PART_CLAIM);
    if (gs_has_log(file->db)) {
        hold(self, GS_PART_WAL);
        hold(self, GS_PART_SHM);
    } else {
        /* Another writer removes the journal when it ends, and then a new one is made. */
        close(self->files[GS_PART_JOURNAL]);
        self->files[GS_PART_JOURNAL] = -1;
        hold(self, GS_PART_JOURNAL);
    }
}

bool anchor_is_spoiled(const anchor *self)
{
    return anchor_was_overwritten(self) || has_shrunk(self, GS_PART_WAL) || has_shrunk(self, GS_PART_SHM);
}

static bool is_in_place(const anchor *self, gs_part part)
{
    return gs_path_leads_to(gs_path_of(self->path, part).text, self->files[part]);
}

bool anchor_holds(const anchor *self)
{
    for (gs_part part = GS_PART_MAIN; part < GS_PART_COUNT; part++)
        if (part != GS_PART_JOURNAL && self->files[part] >= 0 && !is_in_place(self, part))
            return false;
    return !anchor_is_spoiled(self);
}

bool anchor_locate(const anchor *self, char path[PATH_MAX])
{
    char link[sizeof "/proc/self/fd/-2147483648"];
    snprintf(link, sizeof link, "/proc/self/fd/%d", self->files[GS_PART_MAIN]);
    return self->is_set && realpath(link, path) && gs_path_leads_to(path, self->files[GS_PART_MAIN]);
}

void anchor_remove_leftovers(const anchor *self)
{
    for (gs_part part = GS_PART_WAL; self->is_set && part < GS_PART_COUNT; part++)
        if (self->files[part] >= 0 && is_in_place(self, part))
            unlink(gs_path_of(self->path, part).text);
}

void anchor_release(anchor *self)
{
    for (gs_part part = GS_PART_MAIN; self->is_set && part < GS_PART_COUNT; part++)
        close(self->files[part]);
    self->is_set = false;
    guarded = guarded == self ? NULL : guarded;
}
