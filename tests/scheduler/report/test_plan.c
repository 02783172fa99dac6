/* `tilegrad plan` describes the step that training would repeat, without allocating or reading
 * it. */
#include "scheduler/report/report.h"
#include "tests/scheduler/report/handwritten_traces.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* This test must come first, because getrusage gives the largest memory of all the commands so
 * far. */
static void a_huge_model_is_planned_without_being_allocated(void **state) {
    (void)state;
    write_text("huge.json",
               "{\"model_type\": \"mlp\", \"input_shape\": [784], \"num_classes\": 10, "
               "\"hidden_sizes\": [65536, 65536, 65536]}");
    expect_status(1, "plan --model huge.json --data synthetic --gpus 0 --memory 1G --json");
    json_t *plan = json_load_file("stdout", 0, NULL);
    double weights = 4.0 * 2 * 65536 * 65536;
    assert_true(number_in(plan, "devices.0.peak_bytes") > 3 * weights);
    assert_true(json_is_false(value_in(plan, "fits")));
    json_decref(plan);
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    assert_true(1024.0 * (double)usage.ru_maxrss < weights / 32);
}

static double busy_share_on_two_cores(const char *flags) {
    char *command = tg_text("plan %s --seq 64 --cpus 2 --gpus 0", flags);
    json_t *plan = run_for_json(command);
    free(command);
    double busy = 0;
    size_t index;
    json_t *task;
    json_array_foreach(value_in(plan, "task_list"), index, task) busy += number_in(task, "ms");
    return busy / (2 * number_in(plan, "step_ms"));
}

/* With batches this small, products are cut along their depth and the halves are added. Those of
 * the narrow model are short enough to be merged with what follows. */
static void no_half_of_a_product_waits_for_the_other(void **state) {
    (void)state;
    write_text("short.json", "{\"model_type\": \"gpt2\", \"n_layer\": 2, \"vocab_size\": 8192}");
    write_text("narrow.json", "{\"model_type\": \"gpt2\", \"n_layer\": 2, \"vocab_size\": 256, "
                              "\"n_embd\": 384}");
    assert_true(busy_share_on_two_cores("--model short.json --batch 4") > 0.98);
    assert_true(busy_share_on_two_cores("--model narrow.json --batch 2") > 0.95);
}

static void assert_is_last_step(json_t *plan, json_t *trace) {
    size_t count = 0;
    size_t index;
    json_t *event;
    json_array_foreach(value_in(trace, "traceEvents"), index, event) {
        if (json_integer_value(json_object_get(json_object_get(event, "args"), "step")) != 4)
            continue;
        json_t *planned = json_array_get(value_in(plan, "task_list"), count++);
        assert_string_equal(text_in(planned, "name"), text_in(event, "name"));
        assert_string_equal(text_in(planned, "tile"), text_in(event, "args.tile"));
        assert_string_equal(text_in(planned, "module"), text_in(event, "args.module"));
    }
    assert_close(number_in(plan, "tasks"), (double)count, 0);
}

static void the_plan_is_the_step_that_training_repeats(void **state) {
    (void)state;
    const char *cases[] = {"--model mlp", "--model cnn --batch 16 --clip 1",
                           "--split 3 --no-fusion --optimizer sgd --momentum 0.9"};
    for (size_t c = 0; c < TG_LENGTH(cases); c++) {
        char *command = tg_text("plan %s --data synthetic --cpus 2 --gpus 0 --steps 4 --out run%zu "
                                "--trace trace%zu.json",
                                cases[c], c, c);
        char *path = tg_text("trace%zu.json", c);
        json_t *plan = run_for_json(command);
        assert_int_equal(access(path, F_OK), -1);
        expect_success("train %s", command + strlen("plan"));
        json_t *trace = json_load_file(path, 0, NULL);
        assert_is_last_step(plan, trace);
        json_decref(trace);
        free(path);
        free(command);
    }
}

static void neither_samples_nor_weights_are_read(void **state) {
    (void)state;
    write_npy("spoilt", "x.npy", "<f4", "(2, 2)", (float[]){1, NAN, 3, 4}, 16);
    write_npy("spoilt", "y.npy", "|u1", "(2,)", (uint8_t[]){0, 1}, 2);
    expect_failure(1, "not finite", "train --data spoilt --out refused");
    expect_success("plan --data spoilt");

    expect_success("train --data synthetic --steps 1 --out trained");
    write_text("trained/model/model.safetensors", "spoilt");
    expect_success("plan --model trained --data synthetic");
    assert_contains((char *)command_output.data, "Predicted step");
}

static void the_drawing_has_the_edges_and_keeps_names_as_text(void **state) {
    (void)state;
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    options.fusion = false;
    tg_init(&options);
    tg_plan_begin();
    const char *outer = tg_set_label("a\"]; b -> c \\N &lt;");
    tg_tensor *result = tg_exp(tg_ones(TG_SHAPE(4), TG_F32));
    tg_set_label(outer);
    tg_prepared_plan *plan = tg_plan_end(&result, 1);
    FILE *out = fopen("plan.txt", "w");
    assert_int_equal(tg_report_plan(plan, NULL, false, "plan.dot", out), TG_OK);
    fclose(out);
    tg_plan_free(plan);
    tg_shutdown();
    buffer drawing = read_file("plan.dot");
    assert_contains((char *)drawing.data,
                    "label=\"exp\\na\\\"]; b -> c \\\\N &amp;lt;\\n[0:4] of [4]");
    assert_contains((char *)drawing.data,
                    "\n    t0 -> t1 [label=\"a\\\"]; b -> c \\\\N &amp;lt;: ");
    expect_failure(1, "No such file", "plan --data synthetic --dot absent/plan.dot");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_huge_model_is_planned_without_being_allocated),
        cmocka_unit_test(no_half_of_a_product_waits_for_the_other),
        cmocka_unit_test(the_plan_is_the_step_that_training_repeats),
        cmocka_unit_test(neither_samples_nor_weights_are_read),
        cmocka_unit_test(the_drawing_has_the_edges_and_keeps_names_as_text),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
