/* The search for a backward origin, on small graphs whose results arrive late. A node's site is its id plus 1. */
#include "tests/unit/late_backend.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static gs_search *search;

static void add_nodes(int count, int argument)
{
    for (int id = 0; id < count; id++)
        gs_search_add(&(gs_search_node){id, {.phase = GS_PHASE_BACKWARD, .site = id + 1}, argument, false});
}

static void see(int node, gs_search_role role, double value)
{
    gs_search_see(&(gs_search_value){.ticket = late_number(value), .node = node, .role = role});
}

static void start(int node, double given)
{
    gs_search_see(&(gs_search_value){.node = node, .role = GS_SEARCH_START});
    see(node, GS_SEARCH_GIVEN, given);
}

static void test_with(int node, gs_search_role role, double value)
{
    gs_search_see(&(gs_search_value){.node = node, .role = GS_SEARCH_TESTED});
    see(node, role, value);
}

static void give(int node, double result, int target)
{
    gs_search_see(&(gs_search_value){late_number(result), node, GS_SEARCH_RESULT, 0, target});
}

static gs_origin finish(void)
{
    gs_probe_wait();
    return gs_search_finish(search).origin;
}

static gs_cure cure_of_one(gs_search_role role, double evidence, double result)
{
    add_nodes(1, 0);
    start(0, 1);
    test_with(0, role, evidence);
    give(0, result, GS_SEARCH_PARAMETER);
    return finish().cure;
}

static void a_trial_or_a_saved_nan_decides_the_cure(void **state)
{
    (void)state;
    assert_int_equal(cure_of_one(GS_SEARCH_TRIAL, 0, INFINITY), GS_CURABLE);
    assert_int_equal(cure_of_one(GS_SEARCH_TRIAL, NAN, INFINITY), GS_INCURABLE);
    assert_int_equal(cure_of_one(GS_SEARCH_SAVED, 3, NAN), GS_CURABLE);
    assert_int_equal(cure_of_one(GS_SEARCH_SAVED, NAN, NAN), GS_INCURABLE);
    assert_int_equal(cure_of_one(GS_SEARCH_SAVED, NAN, INFINITY), GS_CURE_UNTESTED);
    assert_int_equal(cure_of_one(GS_SEARCH_SAVED, -INFINITY, NAN), GS_CURE_UNTESTED);
}

static void an_untested_node_is_judged_by_its_argument(void **state)
{
    (void)state;
    for (int is_zero = 0; is_zero < 2; is_zero++) {
        add_nodes(1, gs_search_argument(GS_SINGULAR_AT_ZERO, late_number(is_zero ? 0 : 0.5)));
        start(0, 1);
        give(0, INFINITY, GS_SEARCH_PARAMETER);
        assert_int_equal(finish().cure, is_zero ? GS_INCURABLE : GS_CURE_UNTESTED);
    }
}

static void a_birth_counts_only_if_it_reaches_a_parameter(void **state)
{
    (void)state;
    for (int masked = 0; masked < 2; masked++) {
        add_nodes(2, 0);
        start(0, 1);
        give(0, NAN, 1);
        start(1, NAN);
        give(1, masked ? 0 : NAN, GS_SEARCH_PARAMETER);
        assert_int_equal(finish().site, masked ? 0 : 1);
    }
}

static void a_bad_gradient_from_outside_is_no_birth(void **state)
{
    (void)state;
    add_nodes(1, 0);
    start(0, INFINITY);
    give(0, INFINITY, GS_SEARCH_PARAMETER);
    assert_int_equal(finish().phase, GS_PHASE_NONE);
}

static void where_two_meet_the_milder_is_blamed(void **state)
{
    (void)state;
    for (int incurable = 0; incurable < 2; incurable++) {
        add_nodes(3, 0);
        for (int node = 0; node < 2; node++) {
            start(node, 1);
            test_with(node, GS_SEARCH_TRIAL, node == incurable ? NAN : 0);
            give(node, INFINITY, 2);
        }
        start(2, INFINITY);
        give(2, INFINITY, GS_SEARCH_PARAMETER);
        assert_int_equal(finish().cure, GS_CURABLE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trial_or_a_saved_nan_decides_the_cure),
        cmocka_unit_test(an_untested_node_is_judged_by_its_argument),
        cmocka_unit_test(a_birth_counts_only_if_it_reaches_a_parameter),
        cmocka_unit_test(a_bad_gradient_from_outside_is_no_birth),
        cmocka_unit_test(where_two_meet_the_milder_is_blamed),
    };
    search = late_replay()->origins.search;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
