/* Times training steps on one GPU, for scripts/gpu-check.sh. No time makes it fail. An emulated GPU
 * gets sizes that it can finish.
 *
 * Usage: test_gpu_benchmark COMMAND classifiers|gpt2 */
#include "scheduler/report/document.h"
#include "tests/support/command.h"

#include <stdlib.h>
#include <string.h>

enum { KERNELS_SHOWN = 10, FULL_BATCH = 32, FULL_SEQUENCE = 1024 };

typedef struct {
    const char *hardware;
    double memory; /* that plans may use */
} card;

static card find_card(void) {
    expect_success("plan --data synthetic --batch 1 --gpus 1 --json");
    json_t *plan = json_load_file("stdout", 0, NULL);
    assert_non_null(plan);
    card found = {
        strcmp(tg_string_at(plan, "hardware"), "real") == 0 ? "real" : "emulated",
        tg_number_at(json_array_get(json_object_get(plan, "devices"), 0), "memory_bytes")};
    json_decref(plan);
    return found;
}

static bool is_real(card gpu) {
    return strcmp(gpu.hardware, "real") == 0;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median time of the run's first `count` steps. */
static double median_step(const char *run, int count) {
    json_t *lines = read_metrics(run, "step_ms");
    double *times = test_calloc((size_t)count, sizeof *times);
    for (int i = 0; i < count; i++) times[i] = number_at(lines, (size_t)i, "step_ms");
    qsort(times, (size_t)count, sizeof *times, compare);
    double median = times[count / 2];
    test_free(times);
    json_decref(lines);
    return median;
}

static void time_classifier(const char *model, int batch, int steps) {
    char run[64];
    snprintf(run, sizeof run, "%s-%d", model, batch);
    expect_success("train --model %s --data synthetic --gpus 1 --steps %d --batch %d --out %s",
                   model, steps, batch, run);
    print_message("%s, batch %d: the median step takes %.3f ms\n", model, batch,
                  median_step(run, steps));
}

static void classifiers(void **state) {
    (void)state;
    const char *const models[] = {"mlp", "cnn"};
    bool is_full_size = is_real(find_card());
    for (size_t m = 0; m < TG_LENGTH(models); m++) {
        time_classifier(models[m], is_full_size ? 128 : 2, is_full_size ? 200 : 3);
        if (is_full_size) time_classifier(models[m], 4096, 200);
    }
}

/* Kernels that do the same work, as those of like layers do, share a row. */
static void add_kernel(json_t *kernel, double ms, int steps, json_t *by_work, json_t *rows) {
    char work[640];
    snprintf(work, sizeof work, "%s %s %g %g", tg_string_at(kernel, "op"),
             tg_string_at(kernel, "phase"), tg_number_at(kernel, "flops"),
             tg_number_at(kernel, "bytes"));
    if (!json_object_get(by_work, work)) {
        json_object_set_new(by_work, work, json_copy(kernel));
        json_array_append(rows, json_object_get(by_work, work));
    }
    json_t *row = json_object_get(by_work, work);
    tg_add_to(row, "count", 1.0 / steps);
    tg_add_to(row, "ms", ms / steps);
    tg_add_to(row, "floor_ms", tg_number_at(kernel, "floor_us") / 1e3 / steps);
}

/* The mean step's kernels, the slowest row first. */
static json_t *read_kernels(const char *path, int steps) {
    json_t *trace = json_load_file(path, 0, NULL);
    assert_non_null(trace);
    json_t *lists = json_array(), *by_work = json_object(), *rows = json_array();
    size_t e, k;
    json_t *event, *time;
    json_array_foreach(json_object_get(trace, "traceEvents"), e, event) {
        const json_t *args = json_object_get(event, "args");
        if (strcmp(tg_string_at(event, "name"), "kernel_list") == 0)
            json_array_append(lists, json_object_get(args, "kernels"));
        const json_t *list = json_array_get(lists, (size_t)tg_number_at(args, "kernel_list"));
        json_array_foreach(json_object_get(args, "kernel_us"), k, time) {
            add_kernel(json_array_get(list, k), json_number_value(time) / 1e3, steps, by_work,
                       rows);
        }
    }
    json_decref(lists);
    json_decref(by_work);
    json_decref(trace);
    tg_sort_by(rows, "ms");
    return rows;
}

static double sum_from(const json_t *rows, size_t first, const char *key) {
    double sum = 0;
    for (size_t r = first; r < json_array_size(rows); r++) sum += number_at(rows, r, key);
    return sum;
}

static void print_kernels(const json_t *rows) {
    print_message("%9s %9s %7s  %-10s %s\n", "ms", "floor", "kernels", "phase",
                  "op (first module)");
    for (size_t r = 0; r < KERNELS_SHOWN && r < json_array_size(rows); r++) {
        const json_t *row = json_array_get(rows, r);
        const char *module = tg_string_at(row, "module");
        print_message("%9.2f %9.2f %7.0f  %-10s %.60s%s%s%s\n", tg_number_at(row, "ms"),
                      tg_number_at(row, "floor_ms"), tg_number_at(row, "count"),
                      tg_string_at(row, "phase"), tg_string_at(row, "op"), *module ? " (" : "",
                      module, *module ? ")" : "");
    }
    const char *const names[] = {"the others", "all"};
    for (size_t line = 0, first = KERNELS_SHOWN; line < TG_LENGTH(names); line++, first = 0)
        print_message("%9.2f %9.2f %7.0f  %-10s %s\n", sum_from(rows, first, "ms"),
                      sum_from(rows, first, "floor_ms"), sum_from(rows, first, "count"), "",
                      names[line]);
}

/* Tracing slows a step a little, so only the steps that follow the timed ones are traced. */
static void time_transformer(card gpu, const char *model, int batch, int sequence, int timed) {
    int traced = (timed + 3) / 4;
    expect_success("train --model %s --data synthetic --gpus 1 --dtype bf16 --batch %d --seq %d "
                   "--steps %d --trace trace.json --trace-steps %d:%d --out transformer",
                   model, batch, sequence, timed + traced, timed + 1, timed + traced);
    fputs((const char *)command_errors.data, stdout);
    json_t *rows = read_kernels("trace.json", traced);
    double step = median_step("transformer", timed), least = sum_from(rows, 0, "floor_ms");
    assert_true(least > 0);
    print_message("A step of %s in bf16 at %d x %d takes %.1f ms (%s), or %.0f tokens a second.\n"
                  "That is %.2f times its floor on an H100, %.1f ms. Its slowest kernels:\n",
                  model, batch, sequence, step, gpu.hardware, 1e3 * batch * sequence / step,
                  step / least, least);
    print_kernels(rows);
    json_decref(rows);
}

static void gpt2(void **state) {
    (void)state;
    card gpu = find_card();
    if (!is_real(gpu)) {
        write_text("tiny-gpt2.json",
                   "{\"model_type\": \"gpt2\", \"vocab_size\": 67, \"n_embd\": 64,"
                   " \"n_layer\": 1, \"n_head\": 1, \"n_positions\": 16}");
        time_transformer(gpu, "tiny-gpt2.json", 2, 16, 2);
        return;
    }
    /* Half a GiB for each sequence lets the step run without micro-batches, as it does on an
     * H100. */
    int batch = FULL_BATCH;
    while (batch > 1 && batch * 0x1p29 > gpu.memory) batch /= 2;
    time_transformer(gpu, "gpt2", batch, FULL_SEQUENCE, 20);
}

int main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    command_path = argv[1];
    const struct CMUnitTest tests[] = {cmocka_unit_test(classifiers), cmocka_unit_test(gpt2)};
    cmocka_set_test_filter(argv[2]);
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
