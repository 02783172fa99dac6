/* The command trains and evaluates classifiers on a toy data set, under various flags. */
#include <glob.h>
#include <math.h>
#include <string.h>

#include "tests/support/command.h"

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    toy_data toy = make_toy_data();
    write_toy_npy("toy", &toy);
    write_held_out_toy("held");
    return 0;
}

static void both_models_learn_and_eval_repeats_the_last_figure(void **state) {
    (void)state;
    const char *models[] = {"mlp", "cnn"};
    for (size_t i = 0; i < TG_LENGTH(models); i++) {
        const char *run = models[i];
        expect_success("train --model %s --data toy --val held --batch 16 --epochs 10 --out %s",
                       run, run);
        assert_contains((char *)command_output.data, "validation accuracy: 100.00% (50 samples");
        assert_null(strchr((char *)command_errors.data, '\r'));
        expect_success("eval --model %s --data held --batch 16 --json", run);
        assert_close(printed_number("loss"), last_metric(run, "val_loss"), 0);
        assert_close(printed_number("accuracy"), last_metric(run, "val_accuracy"), 0);
        assert_close(printed_number("samples"), TOY_COUNT, 0);
        expect_success("eval --model %s/model --data toy --batch 7 --json", run);
        assert_close(printed_number("loss"), last_metric(run, "val_loss"), 1e-6);
    }
}

static void metrics_have_each_step_and_evaluation_once(void **state) {
    (void)state;
    expect_success("train --data toy --val held --steps 6 --eval-every 3 --clip 1 --lr 0.004 "
                   "--schedule linear --warmup 2 --out 'deep/my \"rün\"'");
    const char *run = "deep/my \"rün\"";
    const double rates[] = {0.002, 0.004, 0.004, 0.003, 0.002, 0.001};
    json_t *lines = read_metrics(run, "step"), *steps = read_metrics(run, "loss");
    assert_int_equal(json_array_size(lines), 8);
    for (size_t i = 0; i < TG_LENGTH(rates); i++) {
        assert_close(number_at(steps, i, "step"), (double)i + 1, 0);
        assert_close(number_at(steps, i, "lr"), rates[i], 1e-12);
        assert_true(number_at(steps, i, "step_ms") > 0 && number_at(steps, i, "grad_norm") > 0);
    }
    /* The batch is the whole set, so a step's loss is that of an evaluation just before it. */
    assert_close(number_at(lines, 3, "val_loss"), number_at(steps, 3, "loss"), 1e-6);
    assert_close(number_at(lines, 7, "val_samples"), TOY_COUNT, 0);

    json_t *record = json_load_file("deep/my \"rün\"/run.json", 0, NULL);
    const char *out;
    double decay;
    assert_int_equal(
        json_unpack(record, "{s{ss sf}}", "options", "out", &out, "weight_decay", &decay), 0);
    assert_string_equal(out, run);
    assert_close(decay, 0.01, 0);
    json_decref(record);
    json_decref(lines);
    json_decref(steps);
}

static void the_seed_alone_decides_a_run(void **state) {
    (void)state;
    const char *sets[] = {"toy", "synthetic"};
    for (size_t i = 0; i < TG_LENGTH(sets); i++) {
        double losses[3];
        for (int attempt = 0; attempt < 3; attempt++) {
            char run[32];
            snprintf(run, sizeof run, "%s%d", sets[i], attempt);
            expect_success("train --data %s --batch 16 --steps 9 --seed %d --out %s", sets[i],
                           attempt / 2, run);
            losses[attempt] = last_metric(run, "loss");
        }
        assert_true(losses[0] == losses[1] && losses[1] != losses[2]);
    }
}

static void workers_tiling_and_policy_change_only_rounding(void **state) {
    (void)state;
    const char *ways[] = {"--dtype f32", "--cpus 1 --gpus 0", "--split 3", "--no-fusion",
                          "--sched lws"};
    for (size_t i = 0; i < TG_LENGTH(ways); i++) {
        char run[32];
        snprintf(run, sizeof run, "way%zu", i);
        expect_success(
            "train --model cnn --data toy --batch 23 --steps 5 --clip 0.5 --optimizer sgd "
            "--lr 0.1 --momentum 0.9 %s --out %s",
            ways[i], run);
        assert_close(last_metric(run, "loss"), last_metric("way0", "loss"), 1e-5);
    }
}

static void bf16_stays_near_f32(void **state) {
    (void)state;
    const char *flags[] = {"mlp", "mlp --dtype bf16", "cnn", "cnn --dtype bf16"};
    double losses[TG_LENGTH(flags)];
    for (size_t i = 0; i < TG_LENGTH(flags); i++) {
        char run[32];
        snprintf(run, sizeof run, "typed%zu", i);
        expect_success("train --model %s --data toy --steps 5 --out %s", flags[i], run);
        losses[i] = last_metric(run, "loss");
        if (i % 2 == 0) continue;
        assert_close(losses[i], losses[i - 1], 0.01);
        assert_true(losses[i] != losses[i - 1]);
    }
}

static void a_folder_gives_weights_and_a_config_fresh_ones(void **state) {
    (void)state;
    write_text("config.json", "\xef\xbb\xbf{\"model_type\": \"mlp\", \"input_shape\": [48],\r\n"
                              "\"num_classes\": 5, \"hidden_sizes\": [7, 9]}");
    expect_success(
        "train --model config.json --data toy --val held --steps 40 --lr 0.02 --out base");
    assert_contains((char *)command_errors.data, "465 parameters");
    expect_success("train --model base/model --data toy --steps 1 --out tuned");
    assert_close(last_metric("tuned", "loss"), last_metric("base", "val_loss"), 1e-6);
    expect_success("train --model base/model/config.json --data toy --steps 1 --out fresh");
    assert_close(last_metric("fresh", "loss"), log(5), 0.4);
}

static void each_run_without_out_gets_a_new_folder(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++) expect_success("train --data toy --steps 1");
    glob_t found;
    assert_int_equal(glob("runs/mlp-*/model/model.safetensors", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 3);
    globfree(&found);
}

static size_t traced_tasks(const char *steps, const char *run) {
    expect_success("train --data toy --steps 8 --trace trace.json --trace-steps %s --out %s", steps,
                   run);
    json_t *trace = json_load_file("trace.json", 0, NULL), *event;
    size_t index, count = 0;
    json_array_foreach(json_object_get(trace, "traceEvents"), index, event) {
        const char *category = json_string_value(json_object_get(event, "cat"));
        count += category && strcmp(category, "task") == 0;
    }
    json_decref(trace);
    return count;
}

static void the_trace_covers_the_steps_asked_for(void **state) {
    (void)state;
    size_t one_step = traced_tasks("4:4", "traced1");
    assert_true(one_step > 0);
    assert_int_equal(traced_tasks("4:6", "traced3"), 3 * one_step);
    assert_int_equal(traced_tasks("7:", "traced2"), 2 * one_step);
}

static void info_and_help_succeed(void **state) {
    (void)state;
    expect_success("info");
    assert_contains((char *)command_output.data, TG_VERSION);
    assert_contains((char *)command_output.data, "dmdas");
    expect_success("train --help");
    assert_contains((char *)command_output.data, "--weight-decay");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_models_learn_and_eval_repeats_the_last_figure),
        cmocka_unit_test(metrics_have_each_step_and_evaluation_once),
        cmocka_unit_test(the_seed_alone_decides_a_run),
        cmocka_unit_test(workers_tiling_and_policy_change_only_rounding),
        cmocka_unit_test(bf16_stays_near_f32),
        cmocka_unit_test(a_folder_gives_weights_and_a_config_fresh_ones),
        cmocka_unit_test(each_run_without_out_gets_a_new_folder),
        cmocka_unit_test(the_trace_covers_the_steps_asked_for),
        cmocka_unit_test(info_and_help_succeed),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
