/* Each framework's rule, on sequences whose scales follow from its source. PyTorch's is also set beside the real
 * GradScaler, in tests/whatif. */
#include "analyzer/whatif/policy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

static policy with_window(framework of, double init_scale, int64_t growth_interval)
{
    policy rule = policy_defaults(of, 1);
    rule.init_scale = init_scale;
    rule.growth_interval = growth_interval;
    return rule;
}

/* `turns` has x for an overflow and a dot for a clean turn. `expected` has log2 of the scale after each, as a digit,
 * or ! where the run ends. */
static void expect_scales(policy rule, const char *turns, const char *expected)
{
    char scales[64] = {0};
    policy_state state = policy_start(&rule);
    for (int i = 0; turns[i] && !state.aborted; i++) {
        policy_turn(&rule, &state, turns[i] == 'x');
        scales[i] = state.aborted ? '!' : (char)('0' + (int)log2(state.scale));
    }
    assert_string_equal(scales, expected);
}

static double scale_after(policy rule, int turns, bool overflowed)
{
    policy_state state = policy_start(&rule);
    for (int i = 0; i < turns && !state.aborted; i++)
        policy_turn(&rule, &state, overflowed);
    return state.aborted ? -state.scale : state.scale;
}

static void pytorch_restarts_its_count_on_an_overflow(void **state)
{
    (void)state;
    expect_scales(with_window(PYTORCH, 32, 3), "......x..x...xx", "556667666555654");
}

static void pytorch_stays_within_fp32(void **state)
{
    (void)state;
    assert_true(scale_after(with_window(PYTORCH, 0x1p120, 1), 20, false) == 0x1p127);
    assert_true(scale_after(with_window(PYTORCH, 1, 1), 149, true) == 0x1p-149);
    assert_true(scale_after(with_window(PYTORCH, 1, 1), 150, true) == 0);
}

static void megatron_refills_its_hysteresis_only_by_growth(void **state)
{
    (void)state;
    expect_scales(with_window(MEGATRON, 32, 3), "x..x.x...xx", "55544333443");
    expect_scales(with_window(MEGATRON, 4, 3), "xxxxx...", "21000001");
}

static void deepspeed_grows_a_turn_late_and_aborts_at_its_floor(void **state)
{
    (void)state;
    expect_scales(with_window(DEEPSPEED, 32, 3), ".......xx....", "5556667766667");
    expect_scales(with_window(DEEPSPEED_LEGACY, 32, 3), ".......xx....", "5566677766677");
    expect_scales(with_window(DEEPSPEED, 4, 3), "xxxxx", "210!");
    expect_scales(with_window(DEEPSPEED, 1, 3), "xx", "0!");
}

static void fairseq_tolerates_rare_overflows_and_aborts_near_zero(void **state)
{
    (void)state;
    policy rule = with_window(FAIRSEQ, 32, 6);
    expect_scales(rule, "..x......", "554444445");
    rule.tolerance = 0.3;
    expect_scales(rule, "...x.x..x", "555554443");
    assert_true(scale_after(policy_defaults(FAIRSEQ, 1), 20, true) == 0x1p-13);
    assert_true(scale_after(policy_defaults(FAIRSEQ, 1), 21, true) == -0x1p-13);
    assert_int_equal(policy_defaults(FAIRSEQ, 8 * 4).growth_interval, 512);
}

static void apex_has_a_ceiling(void **state)
{
    (void)state;
    policy changes = NO_CHANGES;
    changes.framework = APEX;
    changes.init_scale = 0x1p30;
    assert_true(policy_changed(policy_defaults(PYTORCH, 1), &changes, 1).init_scale == 0x1p24);
    assert_true(scale_after(with_window(APEX, 0x1p16, 1), 20, false) == 0x1p24);
}

static void what_is_not_changed_stays_as_recorded(void **state)
{
    (void)state;
    policy recorded = with_window(PYTORCH, 64, 50), changes = NO_CHANGES;
    changes.min_scale = 256;
    policy floored = policy_changed(recorded, &changes, 1);
    assert_true(floored.init_scale == 256 && floored.min_scale == 256 && floored.growth_interval == 50);

    changes = NO_CHANGES;
    changes.framework = MEGATRON;
    policy named = policy_changed(recorded, &changes, 1);
    assert_true(named.init_scale == 0x1p32 && named.growth_interval == 1000 && named.hysteresis == 2);
}

static void literals_are_floats_in_c_and_python(void **state)
{
    (void)state;
    assert_string_equal(spell_literal(65536).s, "65536.0");
    assert_string_equal(spell_literal(0.3f).s, "0.3");
    assert_string_equal(spell_literal(0x1p40).s, "1.0995116e+12");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pytorch_restarts_its_count_on_an_overflow),
        cmocka_unit_test(pytorch_stays_within_fp32),
        cmocka_unit_test(megatron_refills_its_hysteresis_only_by_growth),
        cmocka_unit_test(deepspeed_grows_a_turn_late_and_aborts_at_its_floor),
        cmocka_unit_test(fairseq_tolerates_rare_overflows_and_aborts_near_zero),
        cmocka_unit_test(apex_has_a_ceiling),
        cmocka_unit_test(what_is_not_changed_stays_as_recorded),
        cmocka_unit_test(literals_are_floats_in_c_and_python),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
