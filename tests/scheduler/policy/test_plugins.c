/* A user's policy, loaded by the command and by a program. */
#include "tests/support/command.h"

#include <starpu.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRAIN "train --data toy --batch 23 --steps 6 --gpus 0 --cpus 2 --split 3 "

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    toy_data toy = make_toy_data();
    write_toy_npy("toy", &toy);
    return 0;
}

static void the_example_trains_to_the_same_bits(void **state) {
    (void)state;
    expect_success(TRAIN "--out ours");
    assert_int_equal(symlink(EXAMPLE, "my policy.so"), 0);
    expect_success(TRAIN "--out theirs --sched 'my policy.so'");
    assert_contains((const char *)command_errors.data, "scheduler earliest-end");
    json_t *ours = read_metrics("ours", "loss");
    json_t *theirs = read_metrics("theirs", "loss");
    for (size_t step = 0; step < 6; step++)
        assert_true(number_at(ours, step, "loss") == number_at(theirs, step, "loss"));
    json_decref(ours);
    json_decref(theirs);
}

static double number(const json_t *task, const char *key) {
    return json_number_value(json_object_get(task, key));
}

static void a_policy_is_told_each_tasks_plan(void **state) {
    (void)state;
    tg_init_options options = tg_init_defaults();
    options.cpus = options.split = 2;
    options.gpus = 0;
    options.scheduler = PLUGINS "/probe.so";
    assert_int_equal(tg_init(&options), TG_OK);
    assert_string_equal(tg_info(TG_INFO_SCHEDULER), "probe");
    static const float zeros[64 * 64];
    tg_tensor *x = tg_from_array(zeros, TG_LENGTH(zeros), TG_SHAPE(64, 64), TG_F32);
    const char *outer = tg_set_label("square");
    assert_int_equal(tg_realize(tg_matmul(x, x)), TG_OK);
    tg_set_label(outer);
    tg_shutdown();

    FILE *lines = fopen("probe.jsonl", "re");
    assert_non_null(lines);
    int indices = 0, workers = 0;
    for (json_t *task; (task = json_loadf(lines, JSON_DISABLE_EOF_CHECK, NULL));
         json_decref(task)) {
        indices |= 1 << (int)number(task, "index");
        workers |= 1 << (int)number(task, "worker");
        assert_true(number(task, "length") == 2 && number(task, "device") == 0);
        assert_true(number(task, "start") == 0 && number(task, "duration") > 0);
        assert_true(number(task, "estimate") == number(task, "duration"));
        assert_close(number(task, "flops"), 2 * 32 * 64 * 64, 0);
        assert_close(number(task, "bytes"), 4 * (32 + 64 + 32) * 64, 0);
        assert_string_equal(json_string_value(json_object_get(task, "phase")), "forward");
        assert_string_equal(json_string_value(json_object_get(task, "label")), "square");
        assert_contains(json_string_value(json_object_get(task, "name")), "matmul");
    }
    fclose(lines);
    assert_true(indices == 3 && workers == 3);
}

static void count_one(void **buffers, void *count) {
    (void)buffers;
    ++*(int *)count;
}

static void ours_run_a_programs_own_starpu_tasks_too(void **state) {
    (void)state;
    static const char *const schedulers[] = {"tilegrad", "pinned"};
    for (size_t s = 0; s < TG_LENGTH(schedulers); s++) {
        tg_init_options options = tg_init_defaults();
        options.cpus = 2;
        options.gpus = 0;
        options.scheduler = schedulers[s];
        assert_int_equal(tg_init(&options), TG_OK);
        tg_tensor *sum = tg_sum(tg_ones(TG_SHAPE(64, 64), TG_F32));
        tg_realize(sum);
        int count = 0;
        struct starpu_codelet codelet = {.cpu_funcs = {count_one}};
        struct starpu_task *task = starpu_task_create();
        task->cl = &codelet;
        task->cl_arg = &count;
        task->synchronous = 1;
        assert_int_equal(starpu_task_submit(task), 0);
        assert_int_equal(count, 1);
        assert_true(tg_item(sum) == 64 * 64);
        tg_shutdown();
    }
}

static void what_is_no_policy_is_refused_with_the_cause(void **state) {
    (void)state;
    write_text("source.so",
               "/* The source, where the shared object should be. It is long enough to "
               "hold an ELF header. */");
    write_text("empty.so", "");
    assert_int_equal(mkfifo("pipe.so", 0600), 0);
    char start[4096];
    FILE *whole = fopen(EXAMPLE, "re");
    assert_int_equal(fread(start, sizeof start, 1, whole), 1);
    fclose(whole);
    write_file("cut.so", start, sizeof start);
    const char *const cases[][2] = {
        {"dmdaz", "no scheduler \"dmdaz\"; give the path of a .so file, or one of: tilegrad "},
        {"absent.so", "absent.so as a scheduler: No such file"},
        {"toy/", "not a shared object"},
        {"source.so", "not a shared object"},
        {"empty.so", "not a shared object"},
        {"pipe.so", "not a shared object"},
        {"cut.so", "cut short"},
        {PLUGINS "/no_export.so", "lacks TG_EXPORT_POLICY"},
        {PLUGINS "/newer_version.so", "built for version 1000 of the policy interface"},
        {PLUGINS "/other_starpu.so", "another StarPU (1.3,"},
        {PLUGINS "/no_push.so", "no push_task"},
        {PLUGINS "/no_name.so", "no policy_name"},
        {PLUGINS "/unknown_call.so", "tg_call_of_a_later_release"}};
    for (size_t c = 0; c < TG_LENGTH(cases); c++) {
        char arguments[1024];
        snprintf(arguments, sizeof arguments, "info --sched '%s'", cases[c][0]);
        expect_failure(2, cases[c][1], arguments);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_trains_to_the_same_bits),
        cmocka_unit_test(a_policy_is_told_each_tasks_plan),
        cmocka_unit_test(ours_run_a_programs_own_starpu_tasks_too),
        cmocka_unit_test(what_is_no_policy_is_refused_with_the_cause)};
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
