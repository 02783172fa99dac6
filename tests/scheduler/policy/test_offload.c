/* Training on emulated GPUs that have less memory than the model wants. What a GPU holds is read
 * from the emulator, not from our own accounts. */
#include "tests/support/checks.h"
#include "tools/emulator/emulator.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 10, WIDTH = 32, HIDDEN = 96, LAYERS = 6, STEPS = 4, MOST_GPUS = 4 };

static int64_t held_at_start[MOST_GPUS];
static _Atomic int64_t most_held[MOST_GPUS];
static atomic_int kernels, moved_blocks;

static int64_t held_on_this_gpu(void) {
    size_t left, total;
    cudaMemGetInfo(&left, &total);
    return (int64_t)(total - left);
}

static void note_memory(const char *op_name) {
    (void)op_name;
    int gpu;
    cudaGetDevice(&gpu);
    int64_t held = held_on_this_gpu() - held_at_start[gpu];
    if (held > most_held[gpu]) most_held[gpu] = held;
    kernels++;
}

/* None of these steps' kernels copies within a card. */
static void note_move(const emulated_event *event) {
    moved_blocks += event->kind == EMULATED_DEVICE_COPY;
}

static void start(configuration wanted) {
    wanted.before_kernel = note_memory;
    restart_with(wanted);
    for (int gpu = 0; gpu < wanted.gpus; gpu++) {
        cudaSetDevice(gpu);
        held_at_start[gpu] = held_on_this_gpu();
        most_held[gpu] = 0;
    }
    kernels = moved_blocks = 0;
    emulated_set_witness(note_move);
}

typedef struct {
    double losses[STEPS];
    int64_t peak; /* of the fullest GPU */
} result;

/* The weights and their moments outweigh the activations, so micro-batches alone would not do. */
static tg_status train(configuration wanted, result *trained) {
    start(wanted);
    tg_scope whole = tg_scope_begin();
    tg_seed(5);
    tg_module *layers[3 * LAYERS];
    for (tg_module **layer = layers; layer < layers + COUNT(layers); layer += 3) {
        layer[0] = tg_linear_layer(WIDTH, HIDDEN, NULL);
        layer[1] = tg_function_layer(tg_gelu);
        layer[2] = tg_linear_layer(HIDDEN, WIDTH, NULL);
    }
    tg_module *model = tg_sequential(layers, COUNT(layers));
    tg_optimizer *optimizer = tg_adamw(model, 0.01);
    tg_tensor *losses[STEPS] = {0};
    for (int step = 0; step < STEPS && tg_error() == TG_OK; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(test_tape);
        tg_tensor *x = tg_normal(NULL, TG_SHAPE(BATCH, WIDTH), 0, 10, TG_F32);
        tg_tensor *labels = tg_random_integers(NULL, TG_SHAPE(BATCH), 0, 3, TG_I64);
        losses[step] = tg_cross_entropy(tg_forward(model, x), labels);
        tg_optimizer_step(optimizer, tg_backward(test_tape, losses[step]));
        tg_scope_return(scope, losses[step]);
    }
    for (int step = 0; step < STEPS && tg_error() == TG_OK; step++)
        trained->losses[step] = tg_item(losses[step]);
    tg_wait_all();
    trained->peak = 0;
    for (int gpu = 0; gpu < wanted.gpus; gpu++)
        if (most_held[gpu] > trained->peak) trained->peak = most_held[gpu];
    tg_optimizer_free(optimizer);
    tg_module_free(model);
    return tg_scope_end(whole);
}

static void assert_same_losses(const result *actual, const result *expected) {
    for (int step = 0; step < STEPS; step++)
        assert_true(is_close(actual->losses[step], expected->losses[step], 1e-5));
}

TEST(half_the_memory_gives_the_same_losses) {
    const configuration machines[] = {{.gpus = 1},
                                      {.gpus = 1, .scheduler = "dmdas"},
                                      {.gpus = 3},
                                      {.gpus = 3, .tp_groups = 3},
                                      {.gpus = 4, .tp_groups = 4, .micro_batch = 5},
                                      {.gpus = 2, .split = 2}};
    result reference, whole, limited;
    assert_ok(train(machines[0], &reference));
    assert_true(reference.losses[STEPS - 1] < reference.losses[0] - 0.1);
    assert_int_equal(moved_blocks, 0);
    int moved_on_several = 0;
    for (size_t m = 0; m < COUNT(machines); m++) {
        configuration machine = machines[m];
        assert_ok(train(machine, &whole));
        assert_same_losses(&whole, &reference);
        machine.gpu_memory = whole.peak / 2;
        assert_ok(train(machine, &limited));
        assert_same_losses(&limited, &reference);
        assert_in_range(limited.peak, 1, machine.gpu_memory);
        if (machine.gpus > 1) moved_on_several += moved_blocks;
    }
    /* Otherwise nothing here would show that cards can compact while they copy from each other. */
    assert_true(moved_on_several > 0);
}

/* As in ZeRO sharding, each of four GPUs holds all the weights and gradients, but only a quarter of
 * Adam's two moments. The limit on memory keeps the planner from also copying these small weights
 * into bundles. Separate blocks keep the slabs' room to grow out of the figure. */
TEST(replicas_share_the_optimizers_state) {
    result shared;
    assert_ok(train(
        (configuration){.gpus = 4, .tp_groups = 4, .gpu_memory = 8 << 20, .separates_blocks = true},
        &shared));
    int64_t weights = (int64_t)sizeof(float) * LAYERS * 2 * WIDTH * HIDDEN;
    assert_in_range(shared.peak, weights, 4 * weights);
}

TEST(planned_moves_give_any_policy_the_same_bits_within_the_limit) {
    static const char *const schedulers[] = {"pinned", "dmdas"};
    configuration machine = {.gpus = 3, .tp_groups = 3, .planned_moves = true};
    result ours, other;
    assert_ok(train(machine, &ours));
    machine.gpu_memory = ours.peak / 2;
    assert_ok(train(machine, &ours));
    for (size_t s = 0; s < COUNT(schedulers); s++) {
        machine.scheduler = schedulers[s];
        assert_ok(train(machine, &other));
        for (int step = 0; step < STEPS; step++)
            assert_true(other.losses[step] == ours.losses[step]);
        assert_in_range(other.peak, 1, machine.gpu_memory);
    }
}

TEST(too_little_is_refused_before_any_kernel) {
    result trained;
    assert_status(train((configuration){.gpus = 2, .gpu_memory = 4 << 10}, &trained),
                  TG_ERROR_MEMORY);
    assert_non_null(strstr(tg_error_message(), "MiB on a GPU"));
    assert_int_equal(kernels, 0);
}

TEST(a_host_too_small_for_the_offload_is_named) {
    result trained;
    configuration cramped = {.gpus = 1, .gpu_memory = 200 << 10, .memory = 16 << 10};
    assert_status(train(cramped, &trained), TG_ERROR_MEMORY);
    assert_int_equal(kernels, 0);
}

/* The loss holds its logits in a workspace, of 8 KiB for each row. Equal logits make it
 * log(CLASSES). */
static void check_a_wide_loss(int64_t rows) {
    enum { CLASSES = 2048 };
    tg_scope scope = tg_scope_begin();
    tg_tensor *loss = tg_linear_cross_entropy(tg_zeros(TG_SHAPE(rows, 4), TG_F32),
                                              tg_ones(TG_SHAPE(CLASSES, 4), TG_F32),
                                              tg_zeros(TG_SHAPE(rows), TG_I64), NULL);
    assert_true(is_close(tg_item(loss), log(CLASSES), 1e-5));
    assert_ok(tg_scope_end(scope));
}

/* Makes up to four tensors in one plan. They stay on the GPU until the caller's scope ends. */
static void make_tensors(int count, int64_t kib) {
    tg_tensor *tensors[4];
    for (int t = 0; t < count; t++)
        tensors[t] = tg_normal(NULL, TG_SHAPE(kib * 256), 1, 1e-3, TG_F32);
    assert_ok(tg_realize_all(tensors, (size_t)count));
    for (int t = 0; t < count; t++) assert_true(is_close(tg_item(tg_mean(tensors[t])), 1, 1e-3));
}

TEST(an_earlier_plans_workspace_makes_way_for_tiles) {
    start((configuration){.gpus = 1, .gpu_memory = 1 << 20});
    check_a_wide_loss(64);
    make_tensors(4, 200);
}

/* The first tensor leaves a slab whose size does not suit the plan, which only just fits. */
TEST(a_nearly_full_plan_survives_an_earlier_plans_slab) {
    start((configuration){.gpus = 1, .gpu_memory = 1 << 20});
    tg_scope scope = tg_scope_begin();
    make_tensors(1, 288);
    assert_ok(tg_scope_end(scope));
    make_tensors(4, 248);
}

TEST(a_card_that_is_full_of_tiles_still_gives_a_workspace) {
    setenv("TILEGRAD_EMULATED_MEMORY_MIB", "10", 1);
    start((configuration){.gpus = 1});
    unsetenv("TILEGRAD_EMULATED_MEMORY_MIB");
    for (int t = 0; t < 35; t++) make_tensors(1, 256);
    check_a_wide_loss(64);
}

/* The product rounds its weight into one workspace, and the loss holds its logits in another. */
TEST(workspaces_of_different_kinds_add_up) {
    for (int64_t limit = 700 << 10; limit < 1300 << 10; limit += 100 << 10) {
        start((configuration){.gpus = 1, .gpu_memory = limit});
        tg_tensor *weight = tg_normal(NULL, TG_SHAPE(512, 256), 1, 1e-3, TG_F32);
        tg_tensor *x = tg_linear(tg_ones(TG_SHAPE(1, 256), TG_BF16), weight, NULL);
        tg_tensor *loss = tg_linear_cross_entropy(tg_zeros(TG_SHAPE(32, 4), TG_F32),
                                                  tg_ones(TG_SHAPE(2048, 4), TG_F32),
                                                  tg_zeros(TG_SHAPE(32), TG_I64), NULL);
        assert_true(is_close(tg_item(tg_add(loss, tg_mean(x))), 256 + log(2048), 1e-2));
        assert_in_range(most_held[0], 1, limit);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LISTED(half_the_memory_gives_the_same_losses),
        LISTED(replicas_share_the_optimizers_state),
        LISTED(planned_moves_give_any_policy_the_same_bits_within_the_limit),
        LISTED(too_little_is_refused_before_any_kernel),
        LISTED(a_host_too_small_for_the_offload_is_named),
        LISTED(an_earlier_plans_workspace_makes_way_for_tiles),
        LISTED(a_nearly_full_plan_survives_an_earlier_plans_slab),
        LISTED(a_card_that_is_full_of_tiles_still_gives_a_workspace),
        LISTED(workspaces_of_different_kinds_add_up)};
    return run_group(&(test_group){"offload", tests, COUNT(tests), .runs_once = true});
}
