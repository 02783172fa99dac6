/* Counts the work of tg_linear_cross_entropy when labels are ignored, on the cores and on emulated
 * GPUs. test_projections.c checks its results. */
#include "ops/cross_entropy/linear.h"
#include "simulation/simgrid/redirect.h"
#include "tests/support/checks.h"
#include "tools/counter/witness.h"

#include <math.h>
#include <string.h>

enum { SAMPLES = 4, SEQ = 320, ROWS = SAMPLES * SEQ, WIDTH = 8, CLASSES = 64 };

static const configuration machines[] = {
    {"core", .cpus = 1},
    {"cores", .cpus = 2, .tp_groups = 2, .micro_batch = 1},
    {"gpu", .gpus = 1},
    {"gpu-micro-batches", .gpus = 1, .micro_batch = 1},
    {"data-parallel", .gpus = 2, .tp_groups = 2},
    {"tensor-parallel", .gpus = 2, .tp_groups = 1, .split = 2, .micro_batch = 2}};

static _Atomic int64_t multiply_adds, moves, allocations, wrong_accounts;

static _Thread_local bool (*real_multiply)(const tg_call *, const tg_gemm *);

static bool count_and_multiply(const tg_call *call, const tg_gemm *gemm) {
    multiply_adds += gemm->c.shape.rows * gemm->c.shape.columns * gemm->a.shape.columns;
    return real_multiply(call, gemm);
}

REDIRECT(tg_run_cpu_chunks);
bool INSTEAD_OF(tg_run_cpu_chunks)(const tg_call *call, tg_dtype factor_dtype,
                                   bool (*multiply)(const tg_call *, const tg_gemm *),
                                   tg_take_rows *take_rows) {
    real_multiply = multiply;
    return ORIGINAL(tg_run_cpu_chunks)(call, factor_dtype, count_and_multiply, take_rows);
}

static void count_launches(const witnessed_kernel *kernel) {
    if (strcmp(kernel->calls->op->name, "linear_cross_entropy") != 0) return;
    double seen = 0, stated = 0;
    for (size_t i = 0; i < kernel->launch_count; i++) {
        seen += flops_of(&kernel->launches[i]);
        moves += strstr(kernel->launches[i].name, "move_rows") != NULL;
    }
    multiply_adds += (int64_t)seen / 2;
    tg_account planned;
    tg_account_of(kernel->calls, &(tg_device){.kind = TG_DEVICE_CUDA}, false, &planned);
    for (int i = 0; i < kernel->account.count; i++)
        stated += (double)kernel->account.launches[i].repeats * kernel->account.launches[i].flops;
    wrong_accounts += fabs(seen - stated) > 1e-9 * seen ||
                      launches_in(&kernel->account) != (int64_t)kernel->launch_count;
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++)
        wrong_accounts += kernel->account.workspace_bytes[use] > planned.workspace_bytes[use];
}

static void count_allocations(const emulated_event *event) {
    allocations += event->kind == EMULATED_NEW_MEMORY;
}

/* The last so many tokens of each sample are trained. */
static tg_status fill_labels(const void *trained, int64_t first, int64_t count, void *data) {
    for (int64_t i = 0; i < count * SEQ; i++)
        ((int32_t *)data)[i] = SEQ - i % SEQ <= ((const int *)trained)[first + i / SEQ]
                                   ? (int32_t)(i % CLASSES)
                                   : TG_IGNORED_LABEL;
    return TG_OK;
}

/* Returns for how many rows a step made its products. */
static double rows_computed(tg_dtype dtype, bool is_frozen, const int trained[static SAMPLES]) {
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(test_tape);
    tg_tensor *hidden = tensor_from(array_full(TG_SHAPE(SAMPLES, SEQ, WIDTH), 0.5), dtype);
    tg_tensor *gain = tensor_from(array_full(TG_SHAPE(WIDTH), 1), dtype);
    tg_tensor *weight = tensor_from(array_zeros(TG_SHAPE(CLASSES, WIDTH)), dtype);
    tg_set_trainable(gain, true);
    tg_set_trainable(weight, !is_frozen);
    tg_tensor *labels = tg_from_rows(TG_SHAPE(SAMPLES, SEQ), TG_I32, fill_labels, trained,
                                     SAMPLES * sizeof *trained);
    tg_tensor *x = tg_mul(tg_set_batch_axis(hidden, 0), gain);
    tg_tensor *loss = tg_linear_cross_entropy(x, weight, labels, NULL);
    tg_gradients *gradients = tg_backward(test_tape, loss);
    tg_tensor *results[] = {loss, tg_gradient(gradients, gain),
                            is_frozen ? loss : tg_gradient(gradients, weight)};
    multiply_adds = moves = 0;
    assert_ok(tg_submit_step(loss, results, COUNT(results)));
    tg_wait_all();
    assert_near(loss, 1e-4, log(CLASSES));
    assert_ok(tg_scope_pass(scope));
    assert_int_equal(wrong_accounts, 0);
    return (double)multiply_adds / (WIDTH * CLASSES * (is_frozen ? 2 : 3));
}

static void check_work(tg_dtype dtype, bool is_frozen) {
    const int cases[][SAMPLES] = {
        {80, 80, 80, 80}, {0, SEQ, 0, 0}, {0, 0, 1, 0}, {290, 300, 280, 270}};
    assert_true(rows_computed(dtype, is_frozen, (int[]){SEQ, SEQ, SEQ, SEQ}) == ROWS);
    assert_int_equal(moves, 0);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
    for (size_t c = 0; c < COUNT(cases); c++) {
        double trained = cases[c][0] + cases[c][1] + cases[c][2] + cases[c][3];
        double rows = rows_computed(dtype, is_frozen, cases[c]);
        if (rows < trained || rows > trained + ROWS / 16.0)
            fail_msg("%s: %g rows were computed for %g trained ones", current_configuration().name,
                     rows, trained);
    }
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
}

TEST(only_the_trained_rows_are_multiplied) {
    for (size_t m = 0; m < COUNT(machines); m++) {
        restart_with(machines[m]);
        check_work(TG_F32, false);
        check_work(TG_BF16, true);
    }
    restart_with((configuration){"gpu", .gpus = 1});
    check_work(TG_F64, false);
    check_work(TG_BF16, false);
}

TEST(other_labels_allocate_nothing) {
    restart_with((configuration){"gpu", .gpus = 1});
    for (int step = 0; step < 6; step++) rows_computed(TG_BF16, false, (int[]){SEQ, SEQ, SEQ, SEQ});
    allocations = 0;
    for (int trained = 1; trained < SEQ; trained += 70)
        rows_computed(TG_BF16, false, (int[]){trained, trained, trained, trained});
    assert_int_equal(allocations, 0);
}

/* The host's copy of these labels is out of date by the time the loss reads them. */
TEST(labels_that_the_step_changes_are_not_counted_on_the_host) {
    tg_tensor *labels = tensor_from(array_full(TG_SHAPE(ROWS), TG_IGNORED_LABEL), TG_I32);
    assert_ok(tg_assign(labels, tg_add_scalar(labels, 101)));
    tg_tensor *x = tg_ones(TG_SHAPE(ROWS, WIDTH), TG_F32);
    tg_tensor *weight = tg_ones(TG_SHAPE(CLASSES, WIDTH), TG_F32);
    assert_near(tg_linear_cross_entropy(x, weight, labels, NULL), 1e-4, log(CLASSES));
}

int main(void) {
    static const struct CMUnitTest tests[] = {
        LISTED(only_the_trained_rows_are_multiplied), LISTED(other_labels_allocate_nothing),
        LISTED(labels_that_the_step_changes_are_not_counted_on_the_host)};
    start_witnessing((witness){count_launches, count_allocations});
    return run_group(&(test_group){"trained_rows", tests, COUNT(tests), .runs_once = true});
}
