/* The command gives the CPU's losses on GPUs. Usage: test_gpu_training COMMAND GPUS */
#include "scheduler/trace/format.h"
#include "tests/support/command.h"

#include <stdlib.h>
#include <string.h>

enum { STEPS = 5, MOST_TRACKS = 64 };

static int available_gpus;

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    toy_data toy = make_toy_data();
    write_toy_npy("toy", &toy);
    return 0;
}

/* How many workers of this kind ran a task. */
static int busy_workers(const char *kind) {
    json_t *trace = json_load_file("trace.json", 0, NULL), *event;
    assert_non_null(trace);
    bool is_busy[MOST_TRACKS] = {false};
    int count = 0;
    size_t e;
    json_array_foreach(json_object_get(trace, "traceEvents"), e, event) {
        const char *category, *device;
        int track;
        if (json_unpack(event, "{ss si s{ss}}", "cat", &category, "tid", &track, "args", "device",
                        &device) != 0 ||
            strcmp(category, "task") != 0 || strcmp(device, kind) != 0)
            continue;
        track -= TG_FIRST_WORKER_TRACK;
        assert_in_range(track, 0, MOST_TRACKS - 1);
        count += !is_busy[track];
        is_busy[track] = true;
    }
    json_decref(trace);
    return count;
}

/* The batch is prime, and the third one is the short end of an epoch. */
static json_t *train(const char *model, int gpus, int cpus, const char *flags) {
    static int runs;
    char run[32];
    snprintf(run, sizeof run, "run%d", runs++);
    expect_success("train --model %s --data toy --batch 23 --steps %d --gpus %d --cpus %d "
                   "--split %d %s --trace trace.json --trace-steps 1:%d --out %s",
                   model, STEPS, gpus, cpus, gpus + cpus, flags, STEPS, run);
    assert_int_equal(busy_workers("cuda"), gpus);
    assert_int_equal(busy_workers("cpu"), cpus);
    return read_metrics(run, "loss");
}

static void expect_losses(const json_t *expected, json_t *actual, double tolerance) {
    for (size_t step = 0; step < STEPS; step++)
        assert_close(number_at(actual, step, "loss"), number_at(expected, step, "loss"), tolerance);
    json_decref(actual);
}

static void gives_the_cpus_losses(void **state) {
    const struct { int gpus, cpus; } machines[] = {{1, 0}, {2, 0}, {3, 0}, {16, 0}, {1, 1}, {2, 1}};
    json_t *expected = train(*state, 0, 1, "");
    for (size_t m = 0; m < TG_LENGTH(machines); m++) {
        if (machines[m].gpus > available_gpus) continue;
        print_message("%d GPU and %d CPU workers\n", machines[m].gpus, machines[m].cpus);
        expect_losses(expected, train(*state, machines[m].gpus, machines[m].cpus, ""), 1e-4);
    }
    json_decref(expected);
}

static void every_scheduler_gives_the_same_bits(void **state) {
    (void)state;
    int gpus = available_gpus > 1 ? 2 : 1;
    json_t *expected = train("cnn", gpus, 1, "");
    expect_losses(expected, train("cnn", gpus, 1, ""), 0);
    expect_losses(expected, train("cnn", gpus, 1, "--sched dmdas"), 0);
    json_decref(expected);
}

static void gpus_are_used_unasked(void **state) {
    (void)state;
    expect_success("train --data toy --steps 2 --trace trace.json --trace-steps 1:2 --out plain");
    assert_true(busy_workers("cuda") > 0);
}

int main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    command_path = argv[1];
    available_gpus = (int)strtol(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {{"mlp", gives_the_cpus_losses, NULL, NULL, "mlp"},
                                       {"cnn", gives_the_cpus_losses, NULL, NULL, "cnn"},
                                       cmocka_unit_test(every_scheduler_gives_the_same_bits),
                                       cmocka_unit_test(gpus_are_used_unasked)};
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
