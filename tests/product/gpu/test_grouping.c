/* How a training step's work is grouped on emulated GPUs: into tasks on one, and into copies
 * between several. Neither may change a loss. */
#include "tests/support/checks.h"
#include "tools/emulator/emulator.h"

#include <stdatomic.h>

/* A layer is a product with a bias, and a norm, so it has four small weights. */
enum { STEPS = 4, BATCH = 16, WIDTH = 24, LAYERS = 24, WEIGHTS = 4 * LAYERS };

static atomic_int peer_copies;

static void count_copy(const emulated_event *event) {
    peer_copies += event->kind == EMULATED_PEER_COPY;
}

/* The counts are of the last step. */
typedef struct {
    double losses[STEPS];
    int peer_copies;
    int64_t tasks;
} result;

static result train(configuration wanted) {
    restart_with(wanted);
    emulated_set_witness(count_copy);
    tg_seed(5);
    tg_module *layers[2 * LAYERS];
    for (tg_module **layer = layers; layer < layers + COUNT(layers); layer += 2) {
        layer[0] = tg_linear_layer(WIDTH, WIDTH, NULL);
        layer[1] = tg_layer_norm_layer(TG_SHAPE(WIDTH), 1e-5, NULL);
    }
    tg_module *model = tg_sequential(layers, COUNT(layers));
    tg_optimizer_options options = tg_optimizer_defaults(TG_SGD, 0.05);
    options.clip = 1;
    tg_optimizer *optimizer = tg_optimizer_new(model, &options);
    tg_tensor *x = tg_normal(NULL, TG_SHAPE(BATCH, 8, WIDTH), 0, 1, TG_F32);
    assert_ok(tg_realize(x));
    result trained;
    for (int step = 0; step < STEPS; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(test_tape);
        peer_copies = 0;
        int64_t tasks = tg_count(TG_COUNT_TASKS_SUBMITTED);
        tg_tensor *loss = tg_mean(tg_square(tg_sub(tg_forward(model, x), x)));
        tg_optimizer_step(optimizer, tg_backward(test_tape, loss));
        trained.losses[step] = tg_item(loss);
        tg_wait_all();
        trained.tasks = tg_count(TG_COUNT_TASKS_SUBMITTED) - tasks;
        trained.peer_copies = peer_copies;
        assert_ok(tg_scope_end(scope));
    }
    tg_optimizer_free(optimizer);
    tg_module_free(model);
    return trained;
}

static result train_as_the_cpu_does(configuration wanted) {
    static result expected;
    if (expected.tasks == 0) expected = train((configuration){.cpus = 1});
    assert_true(expected.losses[STEPS - 1] < expected.losses[0] - 0.01);
    result actual = train(wanted);
    for (int step = 0; step < STEPS; step++)
        assert_true(is_close(actual.losses[step], expected.losses[step], 1e-4));
    return actual;
}

TEST(a_lone_gpu_has_one_task_unless_it_is_short_of_memory) {
    assert_int_equal(train_as_the_cpu_does((configuration){.gpus = 1}).tasks, 1);
    assert_true(train_as_the_cpu_does((configuration){.gpus = 1, .gpu_memory = 256 << 10}).tasks >
                1);
}

/* One by one, each weight would go to every other GPU, and each of those would send a gradient. */
TEST(small_buffers_travel_together) {
    const int counts[] = {2, 3, 8};
    for (size_t c = 0; c < COUNT(counts); c++) {
        int gpus = counts[c];
        result trained = train_as_the_cpu_does((configuration){.gpus = gpus, .tp_groups = gpus});
        print_message("%d GPUs: %d copies\n", gpus, trained.peer_copies);
        assert_in_range(trained.peer_copies, 2 * (gpus - 1), 2 * WEIGHTS * (gpus - 1) / 4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {LISTED(a_lone_gpu_has_one_task_unless_it_is_short_of_memory),
                                       LISTED(small_buffers_travel_together)};
    return run_group(&(test_group){
        .name = "grouping", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
