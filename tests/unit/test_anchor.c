/* A file that takes the trace's place just before SQLite's Nth write, for every N, keeps its bytes. */
#include "tracer/cli/collect/anchor.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TRACE "anchor.sqlite"

enum { SHORTER_THAN_A_TRACE = 5000, LONGER_THAN_A_TRACE = 1 << 20 };

typedef ssize_t write_call(int, const void *, size_t, off_t);

static char theirs[LONGER_THAN_A_TRACE];
static size_t their_size;
static int writes_until_blow;
static write_call *guarded_write;

static ssize_t write_after_the_blow(int descriptor, const void *bytes, size_t size, off_t offset)
{
    if (writes_until_blow-- == 0) {
        int file = open(TRACE, O_WRONLY | O_TRUNC);
        assert_int_equal(write(file, theirs, their_size), their_size);
        close(file);
    }
    return guarded_write(descriptor, bytes, size, offset);
}

static void expect_their_bytes(void)
{
    static char found[sizeof theirs + 1];
    int file = open(TRACE, O_RDONLY);
    assert_int_equal(read(file, found, sizeof found), their_size);
    assert_int_equal(memcmp(found, theirs, their_size), 0);
    close(file);
}

static bool is_struck_before_write(journal_choice journal, int nth)
{
    trace_file file;
    anchor held = {0};
    assert_true(trace_file_open(&file, TRACE, journal));
    assert_int_equal(sqlite3_exec(file.db, "PRAGMA synchronous = OFF", NULL, NULL, NULL), SQLITE_OK);
    anchor_set(&held, &file);

    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    const char *call = system->xGetSystemCall(system, "pwrite64") ? "pwrite64" : "pwrite";
    guarded_write = (write_call *)system->xGetSystemCall(system, call);
    writes_until_blow = nth;
    assert_int_equal(system->xSetSystemCall(system, call, (sqlite3_syscall_ptr)write_after_the_blow), SQLITE_OK);
    sqlite3_exec(file.db, "INSERT INTO notes VALUES (1, 1, zeroblob(40000)); PRAGMA wal_checkpoint", NULL, NULL, NULL);
    system->xSetSystemCall(system, call, (sqlite3_syscall_ptr)guarded_write);

    bool was_struck = writes_until_blow < 0;
    assert_int_equal(anchor_was_overwritten(&held), was_struck);
    trace_file_abandon(&file, false);
    anchor_remove_leftovers(&held);
    anchor_release(&held);
    if (was_struck)
        expect_their_bytes();
    unlink(TRACE);
    return was_struck;
}

static void no_write_begins_once_the_trace_is_overwritten(void **state)
{
    (void)state;
    const size_t sizes[] = {0, SHORTER_THAN_A_TRACE, LONGER_THAN_A_TRACE};
    memset(theirs, 'x', sizeof theirs);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        their_size = sizes[i];
        for (journal_choice journal = JOURNAL_WAL; journal <= JOURNAL_ROLLBACK; journal++) {
            int nth = 0;
            while (is_struck_before_write(journal, nth))
                nth++;
            assert_true(nth > 10);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_write_begins_once_the_trace_is_overwritten)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
