/* The SIMT double must expose the faults that it is there to catch. */
#include "tests/doubles/simt.h"
#include "tests/kernels/testing.h"

enum { BLOCKS = 2, THREADS = 64, WRITTEN = 42 };

static int seen[BLOCKS][THREADS];

/* Parameters: the thread that writes, and whether a barrier follows. */
static void broadcast(void **parameters)
{
    SIMT_SHARED int shared;
    if (simt_thread.x == *(unsigned *)parameters[0])
        shared = WRITTEN;
    if (*(bool *)parameters[1])
        simt_barrier_or(false, __LINE__);
    seen[simt_block.x][simt_thread.x] = shared;
}

static bool every_thread_sees(unsigned writer, bool barrier, bool reversed)
{
    assert_null(simt_run(broadcast, (void *[]){&writer, &barrier}, BLOCKS, THREADS, reversed));
    int last_block = reversed ? 0 : BLOCKS - 1; /* which could find the value left over from the first */
    bool all = true;
    for (int thread = 0; thread < THREADS; thread++)
        all &= seen[last_block][thread] == WRITTEN;
    return all;
}

static void a_missing_barrier_shows_in_one_order(void **state)
{
    assert_true(every_thread_sees(0, true, false) && every_thread_sees(0, true, true));
    assert_false(every_thread_sees(0, false, true));
    assert_false(every_thread_sees(THREADS - 1, false, false));
}

/* Parameter: how many threads take part. */
static void shuffle_and_vote(void **parameters)
{
    if (simt_thread.x >= *(unsigned *)parameters[0])
        return;
    int above = (int)simt_shuffle_down(simt_thread.x, 3, __LINE__);
    seen[simt_block.x][simt_thread.x] = simt_barrier_or(simt_thread.x == 40, __LINE__) ? above : -1;
}

static const char *run_with(unsigned taking_part)
{
    return simt_run(shuffle_and_vote, (void *[]){&taking_part}, 1, THREADS, false);
}

static void divergence_is_a_fault(void **state)
{
    assert_string_equal(run_with(50), "a warp's lanes did not all reach the same shuffle or barrier");
    assert_string_equal(run_with(32), "a block's warps did not all reach the same barrier");
}

static void a_shuffle_stays_within_its_warp(void **state)
{
    assert_null(run_with(THREADS));
    for (int thread = 0; thread < THREADS; thread++)
        assert_int_equal(seen[0][thread], thread % 32 < 29 ? thread + 3 : thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_barrier_shows_in_one_order),
        cmocka_unit_test(divergence_is_a_fault),
        cmocka_unit_test(a_shuffle_stays_within_its_warp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
