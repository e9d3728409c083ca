/* Whose inf or NaN a bad loss is blamed on, with results that arrive late. */
#include "tests/unit/late_backend.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static gs_forward *forward;

/* Gives its output. */
static gs_value run_layer(const char *name, gs_value input, double output)
{
    int module = gs_name_module("Net", name, "Layer", 0);
    gs_forward_enter(&(gs_scope){.module = module});
    gs_forward_input(&input);
    gs_value made = {late_number(output), .tensor = gs_name_tensor(module, "output", GS_ROLE_OUTPUT, GS_F16)};
    gs_forward_output(&made);
    gs_forward_exit();
    return (gs_value){.producer = made.ticket, .flags = GS_VALUE_COMPUTED};
}

static gs_origin blame(double batch, double first, double second)
{
    forward = late_replay()->origins.forward;
    gs_value last = run_layer("second", run_layer("first", (gs_value){.ticket = late_number(batch)}, first), second);
    gs_probe_wait();
    return gs_forward_blame(forward, NAN, &last, NULL).origin;
}

static int layer(const char *name)
{
    return gs_name_module("Net", name, "Layer", 0);
}

static void the_first_bad_output_is_the_birth(void **state)
{
    (void)state;
    assert_int_equal(blame(1, INFINITY, NAN).module, layer("first"));
    assert_int_equal(blame(1, 2, NAN).module, layer("second"));
}

static void a_bad_batch_is_no_layers_fault(void **state)
{
    (void)state;
    assert_int_equal(blame(NAN, NAN, NAN).phase, GS_PHASE_INPUT);
}

static void a_mask_that_turns_into_nan_is_born_there(void **state)
{
    (void)state;
    assert_int_equal(blame(1, -INFINITY, NAN).module, layer("second"));
}

static void clean_layers_leave_the_loss_to_blame(void **state)
{
    (void)state;
    gs_origin born = blame(1, 2, 3);
    assert_int_equal(born.phase, GS_PHASE_FORWARD);
    assert_int_equal(born.module, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_bad_output_is_the_birth),
        cmocka_unit_test(a_bad_batch_is_no_layers_fault),
        cmocka_unit_test(a_mask_that_turns_into_nan_is_born_there),
        cmocka_unit_test(clean_layers_leave_the_loss_to_blame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
