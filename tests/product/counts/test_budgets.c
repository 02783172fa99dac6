/* Holds counted steps to their budgets, so that a slower step fails with no clock in the test.
 * Usage: test_count_budgets COUNTER [SIMULATING_COMMAND] */
#include "tests/product/counts/model_configs.h"
#include "tests/support/command.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static const transformer gpt2 = {GPT2, 768, 12, 12, 12, 3072, 50257, 0, 0},
                         odd_vocabulary = {LLAMA, 2048, 4, 32, 8, 8192, 49153, 0, 0},
                         llama_8b = {LLAMA, 4096, 2, 32, 8, 14336, 128256, 0, 0},
                         qwen3_8b = {QWEN3, 4096, 2, 32, 8, 12288, 151936, 128, 0},
                         gemma2_2b = {GEMMA2, 2304, 4, 8, 4, 9216, 256000, 256, 4096};

typedef struct {
    const char *name;
    const transformer *model;
    /* The budget is for what one more layer adds to the step, its update included. */
    bool is_one_layer;
    int batch, sequence;
    double dropout;
    double floor_ms, launches; /* at most */
} budget;

/* The steps are counted on one H100, in bf16. Whoever makes a step cheaper should lower its
 * budget. */
static const budget budgets[] = {
    {"gpt2", &gpt2, false, 32, 1024, 0, 51, 340},
    {"gpt2 with dropout", &gpt2, false, 32, 1024, 0.1, 54, 415},
    {"an odd vocabulary", &odd_vocabulary, false, 8, 2048, 0, 70, 235},
    {"a layer of Llama-8B", &llama_8b, true, 4, 4096, 0, 43, 50},
    {"a layer of Llama-8B at 8,192 tokens", &llama_8b, true, 2, 8192, 0, 50, 50},
    {"a layer of Qwen3-8B", &qwen3_8b, true, 2, 8192, 0, 46, 55},
    {"four layers of Gemma 2 2B", &gemma2_2b, false, 2, 8192, 0, 181, 300},
};

static const char *counter, *simulator;

static void use_counter(const char *gpus) {
    command_path = counter;
    setenv("TILEGRAD_EMULATED_GPUS", gpus, 1);
}

typedef struct {
    double floor_ms, launches, operations;
} figures;

static figures count_step(const budget *row, const transformer *model) {
    char flags[128];
    snprintf(flags, sizeof flags,
             "--model config.json --dtype bf16 --batch %d --seq %d --dropout %g", row->batch,
             row->sequence, row->dropout);
    write_config(model);
    use_counter("1");
    expect_success("train %s", flags);
    figures found = {printed_number("floor_ms"), printed_number("launches"),
                     operations_per_token(model, row->sequence) * row->batch * row->sequence};
    assert_int_equal(printed_number("allocations"), 0);
    assert_int_equal(printed_number("misaligned_products"), 0);
    assert_int_equal(printed_number("unaccounted_launches"), 0);
    /* A count that lost some of the work would meet any budget. */
    assert_true(printed_number("flops") >= 0.99 * found.operations);
    return found;
}

static void keeps_its_budget(void **state) {
    const budget *row = *state;
    figures step = count_step(row, row->model);
    if (row->is_one_layer) {
        transformer deeper = *row->model;
        deeper.layers++;
        figures more = count_step(row, &deeper);
        step = (figures){more.floor_ms - step.floor_ms, more.launches - step.launches,
                         more.operations - step.operations};
    }
    print_message("counted: %.0f launches, and a floor of %.2f ms, which is %.3f times the "
                  "operations at 680 TFLOP/s\n",
                  step.launches, step.floor_ms, step.floor_ms / (step.operations / 680e9));
    assert_true(step.floor_ms <= row->floor_ms);
    assert_true(step.launches <= row->launches);
}

/* Frozen weights spare a third of the products. The only casts are those that round the adapters,
 * which take 6 bytes for each of their parameters. */
static void adapters_add_no_copy_and_no_misaligned_product(void **state) {
    (void)state;
    write_config(&llama_8b);
    use_counter("1");
    expect_success("train --model config.json --dtype bf16 --lora 16 --batch 1 --seq 2048");
    assert_int_equal(printed_number("allocations"), 0);
    assert_int_equal(printed_number("misaligned_products"), 0);
    assert_int_equal(printed_number("unaccounted_launches"), 0);
    double when_all_are_trained = operations_per_token(&llama_8b, 2048) * 2048;
    assert_close(printed_number("flops") / when_all_are_trained, 0.68, 0.015);
    assert_true(printed_number("floor_ms") <= 14.5);

    json_t *count = json_loads((const char *)command_output.data, 0, NULL), *row;
    size_t index;
    double copied = 0;
    json_array_foreach(json_object_get(count, "kernels"), index, row) {
        const char *op = json_string_value(json_object_get(row, "op"));
        if (strcmp(op, "cast") == 0 || strcmp(op, "copy") == 0 ||
            strcmp(json_string_value(json_object_get(row, "name")), "repack") == 0)
            copied += json_number_value(json_object_get(row, "bytes"));
    }
    json_decref(count);
    double adapters = 2 * 16 * (2 * (4096 + 4096) + 2 * (4096 + 1024) + 3 * (4096 + 14336));
    assert_close(copied / adapters, 6, 0.1);
}

static void use_simulator(void) {
    if (!simulator) skip();
    command_path = simulator;
}

static void a_simulated_step_is_not_under_its_floor(void **state) {
    (void)state;
    const struct {
        const char *gpus, *flags;
    } steps[] = {{"1", "--model gpt2 --dtype bf16 --batch 32"},
                 {"1", "--model gpt2 --dtype bf16 --batch 1 --seq 64"},
                 {"1", "--model gpt2 --batch 8 --dropout 0.1"},
                 {"1", "--model config.json --dtype bf16 --batch 4 --seq 4096"},
                 {"1", "--model mlp"},
                 {"8", "--model gpt2 --dtype bf16 --batch 64"}};
    write_config(&llama_8b);
    for (size_t s = 0; s < TG_LENGTH(steps); s++) {
        use_simulator();
        expect_success("simulate --machine 8xh100 --gpus %s --json %s", steps[s].gpus,
                       steps[s].flags);
        double simulated = printed_number("step_ms");
        use_counter(steps[s].gpus);
        expect_success("train %s", steps[s].flags);
        print_message("%s: %.2f ms simulated, and a floor of %.2f\n", steps[s].flags, simulated,
                      printed_number("floor_ms"));
        assert_true(simulated >= printed_number("floor_ms"));
    }
}

/* Returns the figures of a plan that do not depend on the card's exact rates. The plan goes through
 * a file, since it is too long for command_output. */
static json_t *outline_of_plan(const char *flags) {
    char line[2 * PATH_MAX];
    snprintf(line, sizeof line, "-c '\"$0\" plan --json %s >plan.json' '%s'", flags, command_path);
    command_path = "/bin/sh";
    expect_status(0, line);
    json_t *plan = json_load_file("plan.json", 0, NULL), *item;
    json_t *outline = json_object();
    const char *keys[] = {"teams", "team_size", "micro_batches", "recomputed_ops"};
    for (size_t k = 0; k < TG_LENGTH(keys); k++)
        assert_int_equal(json_object_set(outline, keys[k], json_object_get(plan, keys[k])), 0);
    size_t index;
    json_array_foreach(json_object_get(plan, "tiling"), index, item) {
        json_object_del(item, "ms");
        char *tiles = json_dumps(item, 0);
        json_object_set_new(outline, tiles, json_true());
        free(tiles);
    }
    json_decref(plan);
    return outline;
}

#define SMALL_BATCH "--model gpt2 --dtype bf16 --batch 64"

static void eight_cards_get_the_plan_of_8xh100(void **state) {
    (void)state;
    use_counter("8");
    expect_success("train " SMALL_BATCH);
    assert_int_equal(printed_number("gpus_used"), 8);
    assert_int_equal(printed_number("allocations"), 0);
    /* Seven cards send each weight's gradient to its owner, and fetch the weight, in 2 bytes or 4.
     */
    assert_in_range(printed_number("peer_bytes"), 7 * 124e6 * 4, 7 * 125e6 * 8);
    json_t *counted = outline_of_plan(SMALL_BATCH);
    use_simulator();
    json_t *described = outline_of_plan("--machine 8xh100 " SMALL_BATCH);
    assert_true(json_equal(counted, described));
    json_decref(counted);
    json_decref(described);
}

/* Both layers have a result and a weight's gradient, and the second an input's gradient too. The
 * second's three products have rows of 10 floats. */
static void a_small_step_is_counted_as_by_hand(void **state) {
    (void)state;
    use_counter("1");
    expect_success("train --model mlp --batch 256 --optimizer sgd");
    assert_contains((const char *)command_output.data, "\"hardware\": \"counted\"");
    assert_int_equal(printed_number("flops"), 2 * 256 * (2 * 784 * 128 + 3 * 128 * 10));
    assert_int_equal(printed_number("misaligned_products"), 3);
    assert_int_equal(printed_number("gpus_used"), 1);
    assert_int_equal(printed_number("peer_bytes"), 0);
    /* The pixels go up as bytes, and the labels and the loss are little beside them. */
    assert_in_range(printed_number("host_bytes"), 256 * 784, 256 * (784 + 32));
    /* Each launch of this step is so short that its floor is the 2 us that any launch takes. */
    assert_close(printed_number("floor_ms"), 2e-3 * printed_number("launches"), 1e-6);
}

/* The whole of Llama-8B has 120 GiB of state, so one card leaves much of it on the host. */
static void offloading_takes_no_room_on_this_host(void **state) {
    (void)state;
    transformer whole = llama_8b;
    whole.layers = 32;
    write_config(&whole);
    use_counter("1");
    expect_success("train --model config.json --dtype bf16 --batch 1 --seq 512");
    assert_true(printed_number("host_bytes") > 40e9);
    struct rusage used;
    assert_int_equal(getrusage(RUSAGE_CHILDREN, &used), 0);
    assert_in_range(used.ru_maxrss, 0, 4 << 20); /* in KiB */
}

/* The weights and their state alone are more than the limit. If a planned release is late, as it
 * can be on a busy host, StarPU evicts a tile that may not have been to the host before, and that
 * pins memory once. So a case gets a few tries, whereas a step that allocates by design fails all.
 */
static void a_steady_step_allocates_nothing_however_short_memory_is(void **state) {
    (void)state;
    const struct {
        const char *gpus, *flags;
    } steps[] = {
        {"1", "--cpus 0"}, {"1", "--cpus 1"}, {"1", "--cpus 0 --sched dmdar"}, {"2", "--cpus 0"}};
    for (size_t s = 0; s < TG_LENGTH(steps); s++) {
        use_counter(steps[s].gpus);
        int tries = 3;
        do
            expect_success("train --model gpt2 --dtype bf16 --batch 8 --gpu-memory 1G %s",
                           steps[s].flags);
        while (printed_number("allocations") != 0 && --tries > 0);
        assert_true(printed_number("host_bytes") > 100e6);
        assert_int_equal(printed_number("unaccounted_launches"), 0);
        if (printed_number("allocations") != 0)
            fail_msg("%s GPUs, %s: %g allocations", steps[s].gpus, steps[s].flags,
                     printed_number("allocations"));
    }
}

static void a_step_that_cannot_be_counted_is_refused(void **state) {
    (void)state;
    use_counter("1");
    expect_failure(2, "no GPU to count on", "train --gpus 0");
    expect_failure(1, "not enough memory", "train --model gpt2 --gpu-memory 1M");
}

int main(int argc, char **argv) {
    if (argc < 2) return EXIT_FAILURE;
    counter = argv[1];
    simulator = argv[2];
    setenv("TILEGRAD_EMULATED_COUNTS_ONLY", "1", 1);
    struct CMUnitTest tests[7 + TG_LENGTH(budgets)] = {
        cmocka_unit_test(adapters_add_no_copy_and_no_misaligned_product),
        cmocka_unit_test(a_small_step_is_counted_as_by_hand),
        cmocka_unit_test(offloading_takes_no_room_on_this_host),
        cmocka_unit_test(a_steady_step_allocates_nothing_however_short_memory_is),
        cmocka_unit_test(a_step_that_cannot_be_counted_is_refused),
        cmocka_unit_test(eight_cards_get_the_plan_of_8xh100),
        cmocka_unit_test(a_simulated_step_is_not_under_its_floor)};
    for (size_t b = 0; b < TG_LENGTH(budgets); b++)
        tests[7 + b] =
            (struct CMUnitTest){budgets[b].name, keeps_its_budget, NULL, NULL, (void *)&budgets[b]};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
