/* Which kernels are put down to a probe. */
#include "tests/kernels/testing.h"
#include "tracer/runtime/results.h"

#include <stdio.h>

static uint64_t launched;

static uint64_t launches(void)
{
    return launched;
}

static size_t names(uint64_t from, uint64_t to, char *buffer, size_t size)
{
    return to > from ? (size_t)snprintf(buffer, size, "%d to %d", (int)from, (int)to) : 0;
}

static gs_ticket probe_after(uint64_t kernels)
{
    launched += kernels;
    assert_non_null(gs_results_prepare());
    gs_ticket ticket = gs_results_issue(true);
    gs_results_keep_kernels(ticket);
    return ticket;
}

static void probes_with_no_launch_between_them_share_the_kernels(void **unused)
{
    (void)unused;
    static const gs_kernel_log log = {launches, names};
    gs_results_use_kernel_log(&log);
    gs_ticket earlier = probe_after(3), input = probe_after(2), output = probe_after(0), later = probe_after(1);
    assert_string_equal(gs_results_kernels_before(earlier), "0 to 3");
    assert_string_equal(gs_results_kernels_before(input), "3 to 5");
    assert_string_equal(gs_results_kernels_before(output), "3 to 5");
    assert_string_equal(gs_results_kernels_before(later), "5 to 6");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(probes_with_no_launch_between_them_share_the_kernels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
