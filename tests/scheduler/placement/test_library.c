/* Placements in a program of the user's own, which cannot know ahead which plans it will make. */
#include "tests/support/files.h"

#include <starpu.h>
#include <stdatomic.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

static atomic_int ran_on;

static void note_worker(const tg_tile *tile) {
    ran_on = starpu_worker_get_id();
    *(float *)tg_tile_result(tile, 0) = 1;
}

static void start_with(const char *placement) {
    tg_error_clear();
    tg_init_options options = tg_init_defaults();
    options.cpus = 2;
    options.gpus = 0;
    options.placement = placement;
    assert_int_equal(tg_init(&options), TG_OK);
}

/* A graph of one task. */
static tg_tensor *probe(int64_t length) {
    static tg_custom_op op;
    static const float zeros[2];
    op = tg_custom_op_defaults("probe", "N->N", note_worker);
    tg_tensor *x = tg_from_array(zeros, (size_t)length, TG_SHAPE(length), TG_F32);
    return tg_apply(&op, &x, 1);
}

static void save_probe_on_second_core(void) {
    start_with(NULL);
    tg_plan_begin();
    tg_tensor *result = probe(1);
    tg_prepared_plan *plan = tg_plan_end(&result, 1);
    assert_int_equal(tg_plan_save_placement(plan, "probe.json"), TG_OK);
    tg_plan_free(plan);
    tg_shutdown();

    char text[1024] = "";
    FILE *file = fopen("probe.json", "re");
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    strstr(text, "\"worker\": \"cpu 0\"")[strlen("\"worker\": \"cpu ")] = '1';
    write_text("probe.json", text);
}

static void only_the_plan_that_it_is_for_follows_a_placement(void **state) {
    (void)state;
    save_probe_on_second_core();
    start_with("probe.json");
    assert_string_equal(tg_info(TG_INFO_SCHEDULER), "pinned");
    for (int64_t turn = 0; turn < 6; turn++) {
        tg_realize(probe(2 - turn % 2));
        tg_wait_all();
        assert_int_equal(ran_on, turn % 2);
    }
    tg_shutdown();
    assert_int_equal(tg_error(), TG_OK);
}

static void a_placement_that_was_never_followed_is_an_error_at_the_end(void **state) {
    (void)state;
    save_probe_on_second_core();
    start_with("probe.json");
    assert_int_equal(tg_realize(probe(2)), TG_OK);
    tg_shutdown();
    assert_int_equal(tg_error(), TG_ERROR_ARGUMENT);
    assert_contains(tg_error_message(), "Its task 0 is \"probe\" on [0:1] of [1], and here that is "
                                        "\"probe\" on [0:2] of [2]");
}

static void a_training_loop_is_stopped_once_its_step_is_steady(void **state) {
    (void)state;
    save_probe_on_second_core();
    start_with("probe.json");
    tg_module *model = tg_linear_layer(3, 2, NULL);
    tg_optimizer *optimizer = tg_adamw(model, 0.1);
    tg_tape *tape = tg_tape_new();
    int steps = 0;
    for (; steps < 10 && tg_error() == TG_OK; steps++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(tape);
        tg_tensor *loss = tg_sum(tg_forward(model, tg_ones(TG_SHAPE(4, 3), TG_F32)));
        tg_optimizer_step(optimizer, tg_backward(tape, loss));
        tg_scope_pass(scope);
    }
    assert_int_equal(tg_error(), TG_ERROR_ARGUMENT);
    assert_contains(tg_error_message(), "than the steady step here");
    assert_int_equal(steps, 3);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
    tg_shutdown();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_plan_that_it_is_for_follows_a_placement),
        cmocka_unit_test(a_placement_that_was_never_followed_is_an_error_at_the_end),
        cmocka_unit_test(a_training_loop_is_stopped_once_its_step_is_steady)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
