/* What policies may and may not do with three emulated GPUs, of which the last is smaller. */
#include "runtime/api/prepared.h"
#include "runtime/exec/moves.h"
#include "runtime/platform/this_machine.h"
#include "tests/support/checks.h"
#include "tests/support/classifier.h"
#include "tests/support/dice.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/policy.h>
#include <unistd.h>

enum { SMALL_GPU = 2, CPU = 3, DEVICES = 4, STEPS = 6 };

static const char *const schedulers[] = {"tilegrad", "dmdas", "dmdar", "lws", "eager", EXAMPLE};

/* Kernels, by their planned device and the one that ran them. */
static atomic_int kernels[DEVICES][DEVICES];
static atomic_int slow_device;

static void count_and_delay(const char *op_name) {
    (void)op_name;
    int device = tg_worker_device(starpu_worker_get_id());
    dice die = {(uint64_t)kernels[tg_task_device(starpu_task_get_current())][device]++};
    if (device == slow_device)
        usleep(500);
    else if (roll(&die, 16) == 0)
        usleep((useconds_t)roll(&die, 200));
}

typedef struct {
    uint64_t fingerprint;
    double loss;
} result;

static result train(configuration wanted) {
    for (int d = 0; d < DEVICES * DEVICES; d++) kernels[d / DEVICES][d % DEVICES] = 0;
    wanted.before_kernel = count_and_delay;
    restart_with(wanted);
    classifier model = classifier_new(3);
    double loss = 0;
    /* Waiting lets the measurements of one step bear on the next. */
    for (int step = 0; step < STEPS; step++) {
        tg_scope scope = tg_scope_begin();
        loss = tg_item(classifier_step(&model, NULL));
        assert_ok(tg_scope_end(scope));
    }
    result trained = {classifier_fingerprint(&model), loss};
    classifier_free(&model);
    assert_ok(tg_error());
    return trained;
}

TEST(a_task_stays_on_workers_like_its_own_and_gives_the_same_bits) {
    uint64_t expected = 0;
    slow_device = 0;
    for (size_t s = 0; s < COUNT(schedulers); s++) {
        configuration all = {.gpus = 3, .cpus = 2, .split = 4, .scheduler = schedulers[s]};
        uint64_t fingerprint = train(all).fingerprint;
        if (s == 0) expected = fingerprint;
        assert_int_equal(fingerprint, expected);
        for (int planned = 0; planned < DEVICES; planned++) {
            for (int ran = 0; ran < DEVICES; ran++) {
                bool are_twins = planned < SMALL_GPU && ran < SMALL_GPU;
                if (planned != ran && (s == 0 || !are_twins))
                    assert_int_equal(kernels[planned][ran], 0);
            }
            if (s == 0) assert_true(kernels[planned][planned] > 0);
        }
    }
}

/* The last policy asks for the moves itself, and would otherwise run GPU 0's tasks on GPU 1. */
TEST(planned_moves_keep_each_task_on_its_device) {
    static const char *const confined[] = {"pinned", "dmdas", EXAMPLE, WANTS_MOVES};
    slow_device = 0;
    configuration all = {.gpus = 3, .cpus = 2, .split = 4};
    uint64_t expected = train(all).fingerprint;
    for (size_t s = 0; s < COUNT(confined); s++) {
        all.scheduler = confined[s];
        all.planned_moves = s > 0 && s < COUNT(confined) - 1;
        assert_int_equal(train(all).fingerprint, expected);
        assert_true(tg_moves_are_wanted());
        for (int planned = 0; planned < DEVICES; planned++)
            for (int ran = 0; ran < DEVICES; ran++)
                assert_true((kernels[planned][ran] > 0) == (planned == ran));
    }
}

TEST(planned_moves_are_refused_where_tasks_could_leave_their_devices) {
    stop_library();
    configuration twins = {.gpus = 2, .scheduler = "heteroprio", .planned_moves = true};
    assert_status(configuration_start(&twins), TG_ERROR_ARGUMENT);
    assert_non_null(strstr(tg_error_message(), "cannot keep a task to one GPU"));
    twins.scheduler = "modular-heft";
    assert_status(configuration_start(&twins), TG_ERROR_ARGUMENT);
    assert_non_null(strstr(tg_error_message(), "only beside CPU workers"));
    twins = (configuration){.gpus = 2, .scheduler = WANTS_MOVES, .free_placement = true};
    assert_status(configuration_start(&twins), TG_ERROR_ARGUMENT);
    assert_non_null(strstr(tg_error_message(), "cannot be combined with free placement"));
    twins.scheduler = "pinned";
    assert_ok(configuration_start(&twins));
}

/* The plan gives the one GPU everything, and the CPU, which is then device 1, nothing. */
TEST(free_placement_relieves_a_slow_gpu) {
    slow_device = 0;
    double expected = train((configuration){.gpus = 1, .cpus = 1}).loss;
    assert_int_equal(kernels[0][1], 0);
    for (size_t s = 0; s < COUNT(schedulers) - 1; s++) {
        configuration freed = {.gpus = 1,
                               .cpus = 1,
                               .unfused = true,
                               .scheduler = schedulers[s],
                               .free_placement = true};
        assert_true(fabs(train(freed).loss - expected) < 1e-4);
        if (kernels[0][1] == 0) fail_msg("%s left the CPU idle", schedulers[s]);
    }
}

TEST(free_placement_relieves_a_slow_cpu_but_ours_swaps_no_gpus) {
    slow_device = CPU;
    train((configuration){.gpus = 3, .cpus = 1, .split = 4, .free_placement = true});
    assert_true(kernels[CPU][0] + kernels[CPU][1] + kernels[CPU][SMALL_GPU] > 0);
    for (int planned = 0; planned < CPU; planned++)
        for (int ran = 0; ran < CPU; ran++)
            if (planned != ran) assert_int_equal(kernels[planned][ran], 0);
}

static void add_one(const tg_tile *tile) {
    *(float *)tg_tile_result(tile, 0) = *(const float *)tg_tile_input(tile, 0) + 1;
}

TEST(free_placement_leaves_an_op_without_a_gpu_kernel_on_the_cpu) {
    restart_with(
        (configuration){.gpus = 2, .cpus = 1, .scheduler = "eager", .free_placement = true});
    tg_custom_op op = tg_custom_op_defaults("add_one", "N->N", add_one);
    tg_tensor *x = VECTOR(0);
    for (int i = 0; i < 20; i++) x = tg_add_scalar(tg_apply(&op, &x, 1), 1);
    assert_values(x, 40);
}

TEST(a_placement_cannot_move_an_op_to_a_device_without_its_kernel) {
    configuration mixed = {.gpus = 1, .cpus = 1, .free_placement = true};
    restart_with(mixed);
    tg_custom_op op = tg_custom_op_defaults("add_one", "N->N", add_one);
    tg_tensor *x = VECTOR(0);
    tg_plan_begin();
    x = tg_apply(&op, &x, 1);
    tg_prepared_plan *plan = tg_plan_end(&x, 1);
    FILE *file = tmpfile();
    fprintf(file,
            "{\"format\": \"tilegrad-placement\", \"version\": 1, \"plan\": \"%016" PRIx64
            "\", \"tasks\": [{\"task\": 0, \"worker\": \"cuda 0\"}]}",
            plan->plan->identity);
    fflush(file);
    tg_plan_free(plan);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    mixed.placement = path;
    restart_with(mixed);
    fclose(file);
    x = VECTOR(0);
    assert_raises(tg_realize(tg_apply(&op, &x, 1)), TG_ERROR_ARGUMENT,
                  "task 0 (add_one) is on cuda 0, for which add_one has no kernel");
    stop_library();
    tg_error_clear();
}

TEST(a_policy_that_would_hang_is_refused) {
    stop_library();
    configuration all = {.gpus = 3, .cpus = 1, .scheduler = "modular-gemm"};
    assert_status(configuration_start(&all), TG_ERROR_ARGUMENT);
    assert_non_null(strstr(tg_error_message(), "while there are CPU workers"));
    all.scheduler = "heteroprio";
    assert_status(configuration_start(&all), TG_ERROR_ARGUMENT);
    assert_non_null(strstr(tg_error_message(), "one model of GPU"));
    all.free_placement = true;
    assert_ok(configuration_start(&all));
}

static double expected_lengths[DEVICES];
static double planned_duration;

static void ask_as_dmdas_does(const char *op_name) {
    (void)op_name;
    struct starpu_task *task = starpu_task_get_current();
    planned_duration = tg_task_planned_duration(task);
    for (int w = 0; w < DEVICES; w++)
        expected_lengths[tg_worker_device(w)] =
            starpu_task_worker_expected_length(task, (unsigned)w, task->sched_ctx, 0) * 1e-6;
}

static void do_nothing(const tg_tile *tile) {
    (void)tile;
}

/* The op's stated operations dwarf every other term of its cost. */
TEST(each_worker_has_an_estimate_of_its_own) {
    restart_with((configuration){.gpus = 3, .cpus = 1, .before_kernel = ask_as_dmdas_does});
    tg_custom_op op = tg_custom_op_defaults("heavy", "N->N", do_nothing);
    op.on_cuda = do_nothing;
    op.cost = 1e12;
    tg_tensor *x = VECTOR(0);
    assert_ok(tg_realize(tg_apply(&op, &x, 1)));
    tg_wait_all();
    for (int d = 0; d < DEVICES; d++) {
        double rate = tg_this_machine()->devices[d].vector_rate;
        assert_true(fabs(expected_lengths[d] * rate / op.cost - 1) < 0.01);
    }
    assert_true(fabs(expected_lengths[0] / planned_duration - 1) < 1e-6);
    assert_true(fabs(expected_lengths[SMALL_GPU] / expected_lengths[1] - 2) < 0.01);
}

static void assert_link(unsigned from, unsigned to, double rate) {
    assert_true(fabs(starpu_transfer_predict(from, to, 1 << 30) * 1e-6 * rate / 0x1p30 - 1) < 0.01);
}

TEST(starpu_predicts_transfers_at_the_machines_rates) {
    restart_with((configuration){.gpus = 3, .cpus = 1});
    for (int a = 0; a < CPU; a++) {
        const tg_device *gpu = &tg_this_machine()->devices[a];
        unsigned node = starpu_worker_get_memory_node((unsigned)a);
        assert_link(STARPU_MAIN_RAM, node, gpu->host_rate);
        assert_link(node, STARPU_MAIN_RAM, gpu->host_rate);
        assert_link(node, starpu_worker_get_memory_node((unsigned)(a + 1) % CPU), gpu->link_rate);
    }
}

int main(void) {
    setenv("TILEGRAD_EMULATED_SMALL_GPUS", "1", 1);
    const struct CMUnitTest tests[] = {
        LISTED(a_task_stays_on_workers_like_its_own_and_gives_the_same_bits),
        LISTED(planned_moves_keep_each_task_on_its_device),
        LISTED(planned_moves_are_refused_where_tasks_could_leave_their_devices),
        LISTED(free_placement_relieves_a_slow_gpu),
        LISTED(free_placement_relieves_a_slow_cpu_but_ours_swaps_no_gpus),
        LISTED(free_placement_leaves_an_op_without_a_gpu_kernel_on_the_cpu),
        LISTED(a_placement_cannot_move_an_op_to_a_device_without_its_kernel),
        LISTED(a_policy_that_would_hang_is_refused),
        LISTED(each_worker_has_an_estimate_of_its_own),
        LISTED(starpu_predicts_transfers_at_the_machines_rates)};
    return run_group(&(test_group){"policies on GPUs", tests, COUNT(tests), .runs_once = true});
}
