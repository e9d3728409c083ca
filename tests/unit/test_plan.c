/* What the plan asks for, as updates and incidents come. */
#include "tracer/runtime/origin/plan.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static gs_planner *planners[8]; /* so that they are not lost */
static int planner_count;

static gs_planner *planner_after(int healthy_updates)
{
    gs_planner *made = planners[planner_count++] = gs_planner_new(&(gs_orders){.probe_layers = true});
    while (healthy_updates-- > 0)
        gs_plan_end_update(made, false, false);
    return made;
}

static void audits_come_at_the_start_on_a_new_pattern_and_now_and_then(void **state)
{
    (void)state;
    gs_planner *planner = planner_after(0);
    int audits = 0;
    for (int update = 0; update < 300; update++) {
        audits += gs_plan_requests(planner)->audit;
        gs_plan_end_update(planner, false, update == 50);
    }
    assert_int_equal(audits, 4 + 2 + 2);
}

static void a_forward_birth_is_watched_until_its_op_is_known(void **state)
{
    (void)state;
    gs_planner *planner = planner_after(10);
    int module = gs_name_module("Net", "block", "Block", 0);
    gs_birth birth = {.origin = {GS_PHASE_FORWARD, module}};
    int coarse = gs_plan_origin(planner, &birth, 1);
    assert_true(gs_module(module)->watched);
    assert_int_equal(gs_plan_requests(planner)->watched_places, 1);

    gs_birth exact = birth;
    exact.origin.op = gs_name_op("log");
    int found = gs_plan_origin(planner, &exact, 1);
    assert_int_not_equal(found, coarse);
    assert_int_equal(gs_plan_requests(planner)->watched_places, 0);
    assert_int_equal(gs_plan_origin(planner, &birth, 1), found);
}

static void the_watch_of_a_routine_overflow_ends_by_itself(void **state)
{
    (void)state;
    gs_planner *planner = planner_after(10);
    gs_plan_origin(planner, &(gs_birth){.origin = {GS_PHASE_BACKWARD, gs_name_module("Net", "head", "Linear", 0)}},
                   65536);
    int watched = 0;
    for (int update = 0; update < 300; update++) {
        gs_plan_end_update(planner, update == 0, false);
        watched += gs_plan_requests(planner)->watch_backward;
    }
    assert_int_equal(watched, 64);
}

static void a_long_streak_is_scanned_ever_more_rarely(void **state)
{
    (void)state;
    gs_planner *planner = planner_after(10);
    int scans = 0;
    for (int update = 0; update < 1000; update++) {
        scans += gs_plan_scan_is_due(planner);
        gs_plan_end_update(planner, true, false);
    }
    assert_int_equal(scans, 4 + 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(audits_come_at_the_start_on_a_new_pattern_and_now_and_then),
        cmocka_unit_test(a_forward_birth_is_watched_until_its_op_is_known),
        cmocka_unit_test(the_watch_of_a_routine_overflow_ends_by_itself),
        cmocka_unit_test(a_long_streak_is_scanned_ever_more_rarely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
