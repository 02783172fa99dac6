/* Prints the time of a training step on one GPU, for scripts/gpu-check.sh. It judges no time.
 * Usage: test_gpu_benchmark COMMAND STEPS BATCH... */
#include "tests/cli/command.h"

#include <stdlib.h>

static char **arguments;

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_step(const char *run) {
    json_t *lines = read_metrics(run, "step_ms");
    size_t count = json_array_size(lines);
    double *times = test_calloc(count, sizeof *times);
    for (size_t i = 0; i < count; i++) times[i] = number_at(lines, i, "step_ms");
    qsort(times, count, sizeof *times, compare);
    double median = times[count / 2];
    test_free(times);
    json_decref(lines);
    return median;
}

static void time_steps(void **state) {
    const char *model = *state;
    for (char **batch = arguments + 3; *batch; batch++) {
        char run[64];
        snprintf(run, sizeof run, "%s-%s", model, *batch);
        expect_success("train --model %s --data synthetic --gpus 1 --steps %s --batch %s --out %s",
                       model, arguments[2], *batch, run);
        print_message("%s, batch %s: the median step takes %.3f ms\n", model, *batch,
                      median_step(run));
    }
}

int main(int argc, char **argv) {
    if (argc < 4) return EXIT_FAILURE;
    command_path = argv[1];
    arguments = argv;
    const struct CMUnitTest tests[] = {{"mlp", time_steps, NULL, NULL, "mlp"},
                                       {"cnn", time_steps, NULL, NULL, "cnn"}};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
