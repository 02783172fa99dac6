/* Plans for the presets on the shipped machines, compared with the summaries in expected/, so that
 * a change to the planner, to an op's account or to a machine's file shows in a diff. The times are
 * the planner's predictions. If a change is intended, rewrite the files, and read their diff:
 *
 *     build/tests/test_planner_summaries --rewrite */
#include "runtime/base/fingerprint.h"
#include "simulation/assumed.h"
#include "tests/scheduler/planner/planning.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((int64_t)1 << 20)

typedef struct {
    const char *name; /* of the expected file */
    const char *model;
    int batch;
    tg_dtype dtype;
    const char *machine;
    int gpus, cpus;
    int64_t memory; /* of each GPU, or else of the host; 0 is all that it has */
} summarized_case;

static const summarized_case cases[] = {
    {"mlp-2-cores", "mlp", 128, TG_F32, "64-cores", 0, 2, 0},
    {"cnn-2-cores", "cnn", 128, TG_F32, "64-cores", 0, 2, 0},
    {"gpt-mini-64-cores", "gpt-mini", 256, TG_F32, "64-cores", 0, 64, 0},
    {"gpt-mini-8-cores-400M", "gpt-mini", 32, TG_F32, "64-cores", 0, 8, 400 * MIB},
    {"gpt-mini-4-a100", "gpt-mini", 64, TG_BF16, "4xa100-pcie", 4, 1, 0},
    {"gpt2-1-h100", "gpt2", 32, TG_BF16, "8xh100", 1, 1, 0},
    {"gpt2-8-h100", "gpt2", 64, TG_BF16, "8xh100", 8, 1, 0},
    {"gpt2-1-h100-2G", "gpt2", 32, TG_BF16, "8xh100", 1, 1, 2048 * MIB}};

static bool rewrites;

static double mebibytes(int64_t bytes) {
    return (double)bytes / MIB;
}

/* It changes with a task's place, its calls or its slots, even if no total does. */
static uint32_t fingerprint_tasks(const tg_plan *plan) {
    uint64_t hash = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        const int numbers[] = {task->device, task->worker, task->call_count};
        hash = tg_fingerprint_bytes(hash, numbers, sizeof numbers);
        hash = tg_fingerprint_bytes(hash, task->accesses,
                                    (size_t)task->access_count * sizeof *task->accesses);
    }
    return (uint32_t)hash;
}

static void print_totals(FILE *out, const tg_plan *plan) {
    fprintf(out, "predicted step         %.3f ms, of which %.3f ms is waiting for released data\n",
            plan->duration * 1e3, plan->stall * 1e3);
    fprintf(out, "tensor-parallel groups %d, each of %d\n", plan->tp_groups, plan->tp_group_size);
    fprintf(out, "micro-batches          %" PRId64 "\n", plan->micro_batches);
    fprintf(out, "recomputed nodes       %d\n", plan->recomputed_nodes);
    fprintf(out, "tasks                  %d, with the fingerprint %08" PRIx32 "\n",
            plan->task_count, fingerprint_tasks(plan));
    fprintf(out, "slots                  %d\n", plan->slot_count);
    fprintf(out, "scratch per worker     %.2f MiB\n",
            mebibytes(
                tg_max64(plan->scratch_bytes[TG_DEVICE_CPU], plan->scratch_bytes[TG_DEVICE_CUDA])));
    fprintf(out, "offloaded to the host  %.2f MiB\n", mebibytes(plan->offloaded_bytes));
}

static void print_devices(FILE *out, const tg_plan *plan, const tg_machine *machine) {
    fprintf(out, "\n%-10s %8s %12s %10s\n", "device", "tasks", "work, ms", "peak, MiB");
    for (int d = 0; d < machine->device_count; d++) {
        int tasks = 0;
        double work = 0;
        for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count;
             task++) {
            tasks += task->device == d;
            work += task->device == d ? task->duration : 0;
        }
        if (tasks == 0) continue;
        fprintf(out, "%s %-6d %8d %12.3f %10.2f\n",
                machine->devices[d].kind == TG_DEVICE_CPU ? "CPU" : "GPU",
                machine->devices[d].index, tasks, work * 1e3, mebibytes(plan->peak_bytes[d]));
    }
}

static void print_moves(FILE *out, const tg_plan *plan) {
    static const char *const names[] = {[TG_WRITE_BACK] = "write back",
                                        [TG_DROP] = "drop",
                                        [TG_DISCARD] = "discard",
                                        [TG_FETCH] = "fetch"};
    if (plan->move_count > 0) fprintf(out, "\n%-10s %8s %12s\n", "move", "count", "MiB");
    for (int kind = 0; kind < TG_COUNT_OF(names); kind++) {
        int count = 0;
        int64_t bytes = 0;
        for (const tg_plan_move *move = plan->moves; move < plan->moves + plan->move_count;
             move++) {
            if ((int)move->kind != kind) continue;
            count++;
            for (int s = 0; s < move->slot_count; s++) bytes += plan->slots[move->slots[s]].bytes;
        }
        if (count > 0) fprintf(out, "%-10s %8d %12.2f\n", names[kind], count, mebibytes(bytes));
    }
}

typedef struct {
    char name[96]; /* the phase, and then the op */
    int calls;
    double time;
} op_row;

static int by_name(const void *a, const void *b) {
    return strcmp(((const op_row *)a)->name, ((const op_row *)b)->name);
}

static void print_ops(FILE *out, const tg_plan *plan) {
    static const char *const phases[] = {[TG_PHASE_FORWARD] = "1 forward",
                                         [TG_PHASE_BACKWARD] = "2 backward",
                                         [TG_PHASE_OPTIMIZER] = "3 update"};
    tg_arena arena = {0};
    op_row *rows = TG_NEW(&arena, op_row, plan->call_count);
    int count = 0;
    for (const tg_plan_call *call = plan->calls; call < plan->calls + plan->call_count; call++) {
        char op[64];
        op_row own = {0};
        tg_describe_op(call->op, call->attrs, op, sizeof op);
        snprintf(own.name, sizeof own.name, "%-11s %s", phases[call->phase], op);
        int r = 0;
        while (r < count && by_name(&rows[r], &own) != 0) r++;
        if (r == count) rows[count++] = own;
        rows[r].calls++;
        rows[r].time += call->time;
    }
    qsort(rows, (size_t)count, sizeof *rows, by_name);
    fprintf(out, "\n%-11s %-48s %8s %12s\n", "phase", "op", "calls", "work, ms");
    for (const op_row *row = rows; row < rows + count; row++)
        fprintf(out, "%-60s %8d %12.3f\n", row->name, row->calls, row->time * 1e3);
    tg_arena_free(&arena);
}

static tg_machine machine_for(const summarized_case *given) {
    tg_init_options workers = tg_init_defaults();
    workers.gpus = given->gpus;
    workers.cpus = given->cpus;
    assert_int_equal(
        tg_assume_machine(&(tg_simulation_options){.machine = given->machine}, &workers), TG_OK);
    tg_machine machine = tg_assumed()->description.machine;
    machine.host_memory = tg_assumed()->description.host_memory;
    if (given->memory > 0) limit_memory(&machine, given->memory);
    return machine;
}

/* As the command trains by default: with AdamW, clipping only a language model's gradients. */
static training_step step_for(const summarized_case *given) {
    training_step step = {.optimizer = tg_optimizer_defaults(TG_ADAMW, 1e-3)};
    json_t *config = json_loads(tg_preset_config(given->model), 0, NULL);
    if (tg_preset_needs_sizes(given->model))
        json_object_update_new(
            config, json_pack("{s[iii] si}", "input_shape", 1, 28, 28, "num_classes", 10));
    tg_model_options options = tg_model_defaults();
    options.dtype = given->dtype;
    step.model = tg_build_model(config, &(tg_model_origin){0}, &options);
    assert_non_null(step.model);
    const tg_language *language = step.model->language;
    step.samples =
        language ? TG_SHAPE(given->batch, language->context) : TG_SHAPE(given->batch, 1, 28, 28);
    step.optimizer.clip = language ? 1 : 0;
    return step;
}

static void summarize(FILE *out, const summarized_case *given) {
    tg_machine machine = machine_for(given);
    training_step step = step_for(given);
    tg_planner_options options = default_options(&machine);
    tg_prepared_plan *prepared = plan_step(&step, &options);
    assert_true(fits(prepared->plan, &machine));
    fprintf(out, "%s in %s with the batch %s, on %s\n\n", given->model, tg_dtype_name(given->dtype),
            tg_format_shape(step.samples).text, given->machine);
    print_totals(out, prepared->plan);
    print_devices(out, prepared->plan, &machine);
    print_moves(out, prepared->plan);
    print_ops(out, prepared->plan);
    tg_plan_free(prepared);
    tg_model_free(step.model);
}

static void assert_same_lines(const char *path, FILE *expected, FILE *actual) {
    char wanted[256];
    char found[256];
    for (int line = 1; !feof(expected) || !feof(actual); line++) {
        if (!fgets(wanted, sizeof wanted, expected)) wanted[0] = '\0';
        if (!fgets(found, sizeof found, actual)) found[0] = '\0';
        if (strcmp(wanted, found) != 0)
            fail_msg("%s:%d: the plan has changed; --rewrite accepts that\n-%s+%s", path, line,
                     wanted, found);
    }
}

static void the_plan_is_as_expected(void **state) {
    const summarized_case *given = *state;
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.txt", EXPECTED_FOLDER, given->name);
    FILE *actual = rewrites ? fopen(path, "w") : tmpfile();
    FILE *expected = fopen(path, "r");
    if (!actual || !expected) fail_msg("cannot open %s; --rewrite makes it", path);
    summarize(actual, given);
    assert_int_equal(fflush(actual), 0);
    rewind(actual);
    if (!rewrites) assert_same_lines(path, expected, actual);
    fclose(actual);
    fclose(expected);
}

int main(int argc, char **argv) {
    rewrites = argc == 2 && strcmp(argv[1], "--rewrite") == 0;
    if (argc > 1 && !rewrites) {
        fprintf(stderr, "usage: %s [--rewrite]\n", argv[0]);
        return EXIT_FAILURE;
    }
    struct CMUnitTest tests[TG_COUNT_OF(cases)];
    for (int c = 0; c < TG_COUNT_OF(cases); c++)
        tests[c] = (struct CMUnitTest){.name = cases[c].name,
                                       .test_func = the_plan_is_as_expected,
                                       .initial_state = (void *)&cases[c]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
