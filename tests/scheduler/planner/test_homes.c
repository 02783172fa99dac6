/* Where each weight's state lives and is updated, and what then travels between GPUs and host. */
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/drafts.h"

#include <string.h>

enum { LAYERS = 6, WIDTH = 64, WEIGHT_BYTES = WIDTH * WIDTH * 4, STATE_BYTES = 3 * WEIGHT_BYTES };

/* The cores' products are so slow that they take no share of the batch. */
static void use_ranks(int ranks, int gpus, int cores) {
    use_machine(gpus, cores);
    given.machine = made_up_machine(ranks, gpus, cores);
    for (int d = ranks * gpus; d < given.machine.device_count; d++)
        given.machine.devices[d].product_rate = given.machine.devices[d].bf16_product_rate = 1e6;
}

static tg_tensor *parameter(tg_tensor *tensor) {
    tg_set_trainable(tensor, true);
    return tensor;
}

/* The weights and moments have yet to be made, so the prepared plan also has a first step. */
static tg_prepared_plan *plan_layers(int64_t samples, tg_dtype dtype) {
    tg_dict *weights = tg_dict_new();
    for (int l = 0; l < LAYERS; l++) {
        tg_tensor *w = parameter(tg_normal(NULL, TG_SHAPE(WIDTH, WIDTH), 0, 0.1, TG_F32));
        tg_dict_add(weights, (char[]){(char)('a' + l), '.', 'w', '\0'}, w);
    }
    tg_optimizer_options adam = tg_optimizer_defaults(TG_ADAMW, 1e-3);
    adam.clip = 1;
    tg_optimizer *optimizer = tg_optimizer_from_dict(weights, &adam);
    tg_tape *tape = tg_tape_new();
    tg_tensor *h = tg_zeros(TG_SHAPE(samples, WIDTH), dtype);
    tg_plan_begin();
    for (size_t l = 0; l < LAYERS; l++) h = tg_tanh(tg_linear(h, tg_dict_tensor(weights, l), NULL));
    tg_tensor *loss = tg_mean(tg_cast(h, TG_F32));
    tg_optimizer_step(optimizer, tg_backward(tape, loss));
    tg_prepared_plan *prepared = end_plan(&given.options, &loss, 1);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_dict_free(weights);
    return prepared;
}

static bool is_gpu(int device) {
    return given.machine.devices[device].kind != TG_DEVICE_CPU;
}

/* The calls of an op on GPUs, or else on cores. A `module` other than NULL keeps only its calls. */
static int count_calls(const tg_plan *plan, const char *op, const char *module, bool on_gpus) {
    int count = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        for (int c = 0; c < task->call_count && is_gpu(task->device) == on_gpus; c++) {
            const tg_plan_call *call = &plan->calls[task->first_call + c];
            char name[64];
            tg_describe_op(call->op, call->attrs, name, sizeof name);
            count += strstr(name, op) && (!module || strcmp(call->module, module) == 0);
        }
    }
    return count;
}

typedef struct {
    int64_t to_gpus, to_host;
} traffic;

/* Follows the slots of at least a kilobyte that the cores use. Each GPU that reads what they wrote
 * gets a copy, and so do they of what a GPU wrote. The first of two replays only finds the writers.
 */
static traffic traffic_with_cores(const tg_plan *plan) {
    traffic moved = {0};
    for (int s = 0; s < plan->slot_count; s++) {
        int writer = TG_NONE;
        bool has_copy[TG_MAX_OWN_DEVICES] = {false};
        for (int t = 0; t < 2 * plan->task_count && plan->slots[s].bytes >= 1024; t++) {
            const tg_plan_task *task = &plan->tasks[t % plan->task_count];
            for (int a = 0; a < task->access_count; a++) {
                if (task->accesses[a].slot != s) continue;
                if (t >= plan->task_count && task->accesses[a].mode & TG_READ &&
                    writer != TG_NONE && is_gpu(writer) != is_gpu(task->device) &&
                    !has_copy[task->device])
                    *(is_gpu(writer) ? &moved.to_host : &moved.to_gpus) += plan->slots[s].bytes;
                if (task->accesses[a].mode & TG_WRITE) {
                    writer = task->device;
                    memset(has_copy, 0, sizeof has_copy);
                }
                has_copy[task->device] = true;
            }
        }
    }
    return moved;
}

static void assert_sound(const tg_plan *plan) {
    const char *found = check_memories(plan, &given.machine);
    if (found) fail_msg("%s", found);
    assert_true(fits(plan, &given.machine));
}

static void assert_only_gradients_and_weights_travel(tg_dtype dtype) {
    given.options.updates_on_host = true;
    tg_prepared_plan *prepared = plan_layers(512, dtype);
    const tg_plan *plan = prepared->plan;
    assert_sound(plan);
    assert_int_equal(count_calls(plan, "adam", NULL, true), 0);
    assert_true(count_calls(plan, "square+sum", NULL, true) >= LAYERS);
    assert_int_equal(count_calls(plan, "square+sum", NULL, false), 0);
    traffic moved = traffic_with_cores(plan);
    assert_int_equal(moved.to_host, LAYERS * WEIGHT_BYTES);
    assert_int_equal(moved.to_gpus, LAYERS * WIDTH * WIDTH * tg_dtype_size(dtype));
    tg_plan_free(prepared);
}

TEST(four_bytes_a_parameter_go_out_and_two_come_back) {
    use_ranks(1, 1, 4);
    assert_only_gradients_and_weights_travel(TG_BF16);
}

TEST(four_gpus_move_no_more_than_one) {
    use_ranks(1, 4, 4);
    given.options.tp_groups = 4;
    assert_only_gradients_and_weights_travel(TG_BF16);
    assert_only_gradients_and_weights_travel(TG_F32);
}

TEST(each_rank_keeps_its_own_share_on_its_host) {
    use_ranks(2, 1, 4);
    given.options.updates_on_host = true;
    tg_prepared_plan *prepared = plan_layers(512, TG_BF16);
    assert_sound(prepared->plan);
    for (int rank = 0; rank < 2; rank++)
        assert_int_equal(prepared->plan->outline.hosts[rank].bytes[TG_MEMORY_OPTIMIZER_STATE],
                         LAYERS / 2 * 2 * WEIGHT_BYTES);
    tg_plan_free(prepared);
}

TEST(every_gpu_of_hundreds_has_work_and_every_host_its_batch) {
    enum { RANKS = 70, GPUS = 2 };
    use_ranks(RANKS, GPUS, 0);
    given.options.tp_groups = RANKS * GPUS;
    tg_prepared_plan *prepared = plan_layers(8 * RANKS * GPUS, TG_F32);
    const tg_plan *plan = prepared->plan;
    assert_null(check_reads(plan));
    assert_null(check_times(plan, &given.machine));
    for (int d = 0; d < RANKS * GPUS; d++) assert_true(plan->peak_bytes[d] > 0);
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        for (const tg_plan_access *a = task->accesses; a < task->accesses + task->access_count; a++)
            if (plan->slots[a->slot].input >= 0 &&
                plan->slots[a->slot].kind == TG_MEMORY_ACTIVATIONS)
                assert_true(tg_is_slot_on_host(plan, a->slot, task->device / GPUS));
    tg_plan_free(prepared);
}

TEST(a_plan_is_made_for_the_most_ranks) {
    use_ranks(4096, 1, 0);
    tg_prepared_plan *prepared = plan_layers(8, TG_F32);
    assert_int_equal(prepared->plan->device_count, 4096);
    assert_null(check_reads(prepared->plan));
    tg_plan_free(prepared);
}

TEST(the_first_step_makes_the_state_at_its_home) {
    use_ranks(1, 1, 4);
    given.options.updates_on_host = true;
    tg_prepared_plan *prepared = plan_layers(8, TG_BF16);
    const tg_plan *first = prepared->early_plans[0];
    assert_int_equal(count_calls(first, "random", NULL, false), LAYERS);
    assert_int_equal(traffic_with_cores(first).to_host, LAYERS * WEIGHT_BYTES);
    assert_true(first->peak_bytes[0] < prepared->plan->peak_bytes[0] + WEIGHT_BYTES);
    tg_plan_free(prepared);
}

/* Without a move, a gradient would leave only once its update could start. */
TEST(a_gradient_is_sent_ahead_even_by_a_gpu_with_room_for_it) {
    use_ranks(1, 1, 4);
    given.options.updates_on_host = true;
    tg_prepared_plan *prepared = plan_layers(512, TG_BF16);
    const tg_plan *plan = prepared->plan;
    int64_t sent = 0;
    for (const tg_plan_move *move = plan->moves; move < plan->moves + plan->move_count; move++)
        for (int s = 0; s < move->slot_count; s++)
            if (move->kind == TG_WRITE_BACK || !is_gpu(move->device))
                sent += plan->slots[move->slots[s]].bytes == WEIGHT_BYTES;
    assert_int_equal(sent, LAYERS);
    tg_plan_free(prepared);
}

TEST(the_room_on_a_gpu_goes_to_the_weights_that_are_needed_first) {
    use_ranks(1, 1, 4);
    tg_prepared_plan *prepared = plan_layers(8, TG_BF16);
    given.strategy.updates_on_host = true;
    given.strategy.room_for_state = 2 * STATE_BYTES + WEIGHT_BYTES;
    tg_attempt attempt = tg_attempt_plan(&prepared->steady.graph, &given.options, given.strategy);
    assert_int_equal(attempt.homes.movable, LAYERS * STATE_BYTES);
    assert_int_equal(attempt.homes.kept, 2 * STATE_BYTES);
    for (int l = 0; l < LAYERS; l++)
        assert_int_equal(count_calls(attempt.plan, "adam", (char[]){(char)('a' + l), '\0'}, l < 2),
                         1);
    tg_plan_unref(attempt.plan);
    tg_plan_free(prepared);
}

/* The share of the weights that the search leaves to the cores, with room on the GPU for this share
 * of the state. */
static double share_for_cores(double room) {
    limit_memory(&given.machine, (int64_t)(room * LAYERS * STATE_BYTES));
    tg_prepared_plan *prepared = plan_layers(8, TG_BF16);
    assert_sound(prepared->plan);
    assert_true(fits(prepared->early_plans[0], &given.machine));
    double share = prepared->plan->outline.updated_on_host;
    tg_plan_free(prepared);
    return share;
}

TEST(the_cores_get_only_the_state_that_does_not_fit) {
    use_ranks(1, 1, 16);
    assert_true(share_for_cores(2) == 0);
    double some = share_for_cores(1);
    assert_true(some > 0 && some < share_for_cores(0.4));
}

TEST(a_slow_core_is_not_given_the_update) {
    use_ranks(1, 1, 1);
    given.machine.devices[1].memory_rate = given.machine.devices[0].host_rate / 4;
    assert_true(share_for_cores(0.8) == 0);
}

/* At home on the host, each parameter takes 18 bytes there, and at most 16 if it is offloaded. */
TEST(a_host_without_room_for_the_gradients_does_not_update) {
    use_ranks(1, 1, 16);
    double with_room = share_for_cores(0.4);
    given.machine.host_memory = given.machine.devices[1].memory = LAYERS * WEIGHT_BYTES * 33 / 8;
    assert_true(with_room > 0.8);
    assert_true(share_for_cores(0.4) < with_room);
}

TEST(a_programs_own_optimizer_runs_on_the_host_too) {
    use_ranks(1, 1, 4);
    given.strategy.updates_on_host = true;
    tg_tensor *x = matrix(8, WIDTH), *w = parameter(matrix(WIDTH, WIDTH)),
              *velocity = matrix(WIDTH, WIDTH);
    tg_set_role(velocity, TG_ROLE_OPTIMIZER_STATE);
    tg_tape *tape = tg_tape_new();
    tg_plan_begin();
    tg_tensor *gradient = tg_gradient(tg_backward(tape, tg_sum(tg_exp(tg_matmul(x, w)))), w);
    tg_no_grad_begin();
    tg_assign(velocity, tg_add(tg_mul_scalar(velocity, 0.9), gradient));
    tg_assign_add(w, tg_mul_scalar(tg_tanh(velocity), -0.1));
    tg_no_grad_end();
    end_graph(NULL);
    tg_tape_free(tape);
    const tg_plan *plan = draft_after(TG_PASS_MEMORY)->plan;
    assert_int_equal(count_calls(plan, "tanh", NULL, false), 1);
    traffic moved = traffic_with_cores(plan);
    assert_int_equal(moved.to_host, WEIGHT_BYTES);
    assert_int_equal(moved.to_gpus, WEIGHT_BYTES);
}

static int lookups_on_cores(int64_t tokens) {
    use_ranks(1, 1, 16);
    given.strategy.updates_on_host = true;
    tg_tensor *table = parameter(matrix(1024, WIDTH)), *ids = tg_zeros(TG_SHAPE(tokens), TG_I32);
    tg_tape *tape = tg_tape_new();
    tg_plan_begin();
    tg_gradients *gradients = tg_backward(tape, tg_sum(tg_exp(tg_embedding(table, ids))));
    tg_sgd_update(table, tg_gradient(gradients, table), NULL, NULL, NULL);
    end_graph(NULL);
    tg_tape_free(tape);
    return count_calls(draft_after(TG_PASS_MEMORY)->plan, "embedding", NULL, false);
}

TEST(a_few_rows_are_looked_up_where_the_table_lives) {
    assert_int_equal(lookups_on_cores(16), 1);
}

TEST(the_table_goes_to_the_gpu_for_more_rows_than_it_has) {
    assert_int_equal(lookups_on_cores(2048), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(four_bytes_a_parameter_go_out_and_two_come_back),
        PASS_TEST(four_gpus_move_no_more_than_one),
        PASS_TEST(each_rank_keeps_its_own_share_on_its_host),
        PASS_TEST(every_gpu_of_hundreds_has_work_and_every_host_its_batch),
        PASS_TEST(a_plan_is_made_for_the_most_ranks),
        PASS_TEST(the_first_step_makes_the_state_at_its_home),
        PASS_TEST(a_gradient_is_sent_ahead_even_by_a_gpu_with_room_for_it),
        PASS_TEST(the_room_on_a_gpu_goes_to_the_weights_that_are_needed_first),
        PASS_TEST(the_cores_get_only_the_state_that_does_not_fit),
        PASS_TEST(a_slow_core_is_not_given_the_update),
        PASS_TEST(a_host_without_room_for_the_gradients_does_not_update),
        PASS_TEST(a_programs_own_optimizer_runs_on_the_host_too),
        PASS_TEST(a_few_rows_are_looked_up_where_the_table_lives),
        PASS_TEST(the_table_goes_to_the_gpu_for_more_rows_than_it_has)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
