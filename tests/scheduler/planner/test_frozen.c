/* What a plan holds, moves and computes for weights that are not trained. */
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/drafts.h"

#include <stdio.h>
#include <string.h>

enum { LAYERS = 16, WIDTH = 256, CLASSES = 192, RANK = 2, WEIGHT_BYTES = WIDTH * WIDTH * 2 };
enum { FROZEN_BYTES = LAYERS * (WEIGHT_BYTES + WIDTH * 4) + CLASSES * WIDTH * 2 };

static tg_tensor *frozen(tg_shape shape, tg_dtype dtype) {
    tg_tensor *tensor = tg_zeros(shape, dtype);
    tg_set_role(tensor, TG_ROLE_FROZEN);
    return tensor;
}

/* A step in bf16 through frozen layers, between an embedding and a head that are tied. The layers
 * from `first` up to `end` have adapters. */
static tg_prepared_plan *plan_adapters(int64_t samples, int first, int end) {
    tg_tensor *table = frozen(TG_SHAPE(CLASSES, WIDTH), TG_BF16);
    tg_tensor *weights[LAYERS], *gains[LAYERS], *factors[LAYERS][2];
    tg_dict *trained = tg_dict_new();
    for (int l = 0; l < LAYERS; l++) {
        weights[l] = frozen(TG_SHAPE(WIDTH, WIDTH), TG_BF16);
        gains[l] = frozen(TG_SHAPE(WIDTH), TG_F32);
        for (int f = 0; f < 2 && l >= first && l < end; f++) {
            char name[16];
            snprintf(name, sizeof name, "%d.%d", l, f);
            factors[l][f] = f == 0 ? matrix(RANK, WIDTH) : matrix(WIDTH, RANK);
            tg_set_trainable(factors[l][f], true);
            tg_dict_add(trained, name, factors[l][f]);
        }
    }
    tg_optimizer_options adam = tg_optimizer_defaults(TG_ADAMW, 1e-3);
    tg_optimizer *optimizer = tg_optimizer_from_dict(trained, &adam);
    tg_tape *tape = tg_tape_new();
    tg_tensor *ids = tg_zeros(TG_SHAPE(samples), TG_I32);
    tg_plan_begin();
    tg_tensor *h = tg_embedding(table, ids);
    for (int l = 0; l < LAYERS; l++) {
        tg_tensor *x = tg_rms_norm(h, gains[l], 1e-5);
        h = tg_linear(x, weights[l], NULL);
        if (l >= first && l < end)
            h = tg_add(h, tg_linear(tg_linear(x, factors[l][0], NULL), factors[l][1], NULL));
    }
    tg_tensor *loss = tg_linear_cross_entropy(h, table, ids, NULL);
    tg_optimizer_step(optimizer, tg_backward(tape, loss));
    tg_prepared_plan *prepared = end_plan(&given.options, &loss, 1);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_dict_free(trained);
    const char *found = check_memories(prepared->plan, &given.machine);
    if (found) fail_msg("%s", found);
    assert_true(fits(prepared->plan, &given.machine));
    return prepared;
}

static int count_calls(const tg_plan *plan, const char *op, tg_phase phase) {
    int count = 0;
    for (const tg_plan_call *call = plan->calls; call < plan->calls + plan->call_count; call++)
        count += call->phase == phase && strcmp(call->op->name, op) == 0;
    return count;
}

static bool is_frozen_matrix(const tg_plan_slot *slot) {
    return slot->kind == TG_MEMORY_WEIGHTS && slot->bytes >= WEIGHT_BYTES / 2;
}

/* The bytes of frozen matrices in one device's moves of one kind. */
static int64_t moved(const tg_plan *plan, int device, tg_move_kind kind) {
    int64_t bytes = 0;
    for (const tg_plan_move *move = plan->moves; move < plan->moves + plan->move_count; move++)
        for (int s = 0; s < move->slot_count && move->device == device && move->kind == kind; s++)
            if (is_frozen_matrix(&plan->slots[move->slots[s]]))
                bytes += plan->slots[move->slots[s]].bytes;
    return bytes;
}

/* A cast, a copy or a gradient of a frozen matrix would have its shape, and those of a norm's
 * weight would be further results of the norm's gradient. */
static void assert_held_once(int64_t samples) {
    tg_prepared_plan *prepared = plan_adapters(samples, 0, LAYERS);
    const tg_plan *plan = prepared->plan;
    for (const tg_plan_call *call = plan->calls; call < plan->calls + plan->call_count; call++) {
        for (int o = 0; o < call->output_count; o++) {
            const tg_view *result = &call->operands[call->input_count + o].view;
            assert_false(result->rank == 2 && result->full[1] == WIDTH &&
                         (result->full[0] == WIDTH || result->full[0] == CLASSES));
        }
        if (strcmp(call->op->name, "rms_norm_gradient") == 0)
            assert_int_equal(call->output_count, 1);
    }
    const int64_t *bytes = plan->outline.devices[0].bytes;
    int64_t adapters = (int64_t)LAYERS * 2 * RANK * WIDTH * 4;
    assert_in_range(bytes[TG_MEMORY_WEIGHTS], FROZEN_BYTES, FROZEN_BYTES + 2 * adapters);
    assert_in_range(bytes[TG_MEMORY_GRADIENTS], 1, 2 * adapters);
    tg_plan_free(prepared);
}

/* With more rows than columns, the head and its loss are one op. */
TEST(a_weight_is_held_once_and_has_no_gradient) {
    for (int gpus = 0; gpus < 2; gpus++) {
        use_machine(gpus, 1 - gpus);
        assert_held_once(8);
        assert_held_once(WIDTH + 8);
    }
}

TEST(the_backward_pass_ends_at_the_first_trained_layer) {
    use_machine(1, 0);
    tg_prepared_plan *prepared = plan_adapters(WIDTH + 8, LAYERS - 3, LAYERS - 2);
    assert_int_equal(count_calls(prepared->plan, "rms_norm_gradient", TG_PHASE_BACKWARD), 2);
    /* Two go through the layers above, and three give the adapter's two gradients. */
    assert_int_equal(count_calls(prepared->plan, "matmul", TG_PHASE_BACKWARD), 2 + 3);
    tg_plan_free(prepared);
}

/* Each layer that the gradient passes needs its norm's input again, but not its product's. */
TEST(no_activation_is_kept_for_a_frozen_weight) {
    use_machine(1, 0);
    enum { SAMPLES = 512, ACTIVATION = SAMPLES * WIDTH * 2 };
    tg_prepared_plan *low = plan_adapters(SAMPLES, 0, 1);
    tg_prepared_plan *high = plan_adapters(SAMPLES, LAYERS - 1, LAYERS);
    assert_in_range(low->plan->peak_bytes[0] - high->plan->peak_bytes[0], (LAYERS - 3) * ACTIVATION,
                    (LAYERS + 1) * ACTIVATION);
    assert_true(high->plan->outline.devices[0].bytes[TG_MEMORY_ACTIVATIONS] < 5 * ACTIVATION);
    tg_plan_free(low);
    tg_plan_free(high);
}

/* With few rows the head and its loss are separate ops, and the logits are the largest value. */
TEST(the_logits_give_their_memory_to_their_gradient) {
    use_machine(0, 2);
    enum { ROWS = 64, TOKENS = 4096, LOGITS = ROWS * TOKENS * 4 };
    tg_tensor *x = matrix(ROWS, WIDTH), *head = frozen(TG_SHAPE(TOKENS, WIDTH), TG_BF16);
    tg_tensor *ids = tg_zeros(TG_SHAPE(ROWS), TG_I32);
    tg_set_trainable(x, true);
    tg_tape *tape = tg_tape_new();
    tg_plan_begin();
    tg_tensor *results[] = {tg_linear_cross_entropy(x, head, ids, NULL), NULL};
    results[1] = tg_gradient(tg_backward(tape, results[0]), x);
    tg_prepared_plan *prepared = end_plan(&given.options, results, 2);
    tg_tape_free(tape);
    assert_in_range(prepared->plan->peak_bytes[0] - TOKENS * WIDTH * 2, LOGITS, LOGITS * 3 / 2);
    tg_plan_free(prepared);
}

static void use_gpus(int ranks, int gpus, int64_t memory) {
    use_machine(gpus, 0);
    given.machine = made_up_machine(ranks, gpus, 0);
    given.options.tp_groups = ranks * gpus;
    limit_memory(&given.machine, memory);
}

TEST(gpus_with_room_each_keep_a_replica) {
    use_gpus(2, 2, AMPLE_MEMORY);
    tg_prepared_plan *prepared = plan_adapters(16, 0, LAYERS);
    for (int gpu = 0; gpu < 4; gpu++) {
        assert_true(prepared->plan->outline.devices[gpu].bytes[TG_MEMORY_WEIGHTS] >= FROZEN_BYTES);
        assert_int_equal(moved(prepared->plan, gpu, TG_FETCH), 0);
    }
    tg_plan_free(prepared);
}

/* Some GPU of each rank never lets a weight go, so the others can fetch it from there. */
static void assert_shared_out(int ranks, int gpus) {
    use_gpus(ranks, gpus, FROZEN_BYTES * 3 / 4);
    tg_prepared_plan *prepared = plan_adapters((int64_t)4 * ranks * gpus, 0, LAYERS);
    const tg_plan *plan = prepared->plan;
    assert_true(plan->outline.is_sharded[TG_MEMORY_WEIGHTS]);
    for (int gpu = 0; gpu < ranks * gpus; gpu++) {
        assert_int_equal(moved(plan, gpu, TG_WRITE_BACK), 0);
        assert_true(moved(plan, gpu, TG_DROP) > FROZEN_BYTES / 4);
        assert_int_equal(moved(plan, gpu, TG_FETCH), moved(plan, gpu, TG_DROP));
    }
    for (int slot = 0; slot < plan->slot_count; slot++) {
        uint64_t droppers = 0;
        for (const tg_plan_move *move = plan->moves; move < plan->moves + plan->move_count; move++)
            for (int s = 0; s < move->slot_count && move->kind == TG_DROP; s++)
                droppers |= (uint64_t)(move->slots[s] == slot) << move->device;
        for (int rank = 0, all = (1 << gpus) - 1; rank < ranks; rank++)
            assert_false(is_frozen_matrix(&plan->slots[slot]) &&
                         (int)(droppers >> rank * gpus & (uint64_t)all) == all);
    }
    tg_plan_free(prepared);
}

TEST(gpus_without_room_share_the_weights_out) {
    assert_shared_out(1, 4);
    assert_shared_out(2, 3);
}

/* A write-back of what no task writes copies nothing, since the host has it still. */
TEST(a_lone_gpu_streams_them_ahead_of_their_use) {
    use_gpus(1, 1, FROZEN_BYTES * 3 / 4);
    tg_prepared_plan *prepared = plan_adapters(16, 0, LAYERS);
    const tg_plan *plan = prepared->plan;
    assert_in_range(moved(plan, 0, TG_FETCH), FROZEN_BYTES / 4, FROZEN_BYTES * 3 / 2);
    int64_t early = 0;
    for (const tg_plan_move *move = plan->moves; move < plan->moves + plan->move_count; move++)
        for (int s = 0; s < move->slot_count && move->kind == TG_FETCH; s++)
            if (is_frozen_matrix(&plan->slots[move->slots[s]]) && move->partner < move->position)
                early += plan->slots[move->slots[s]].bytes;
    assert_true(early >= moved(plan, 0, TG_FETCH) * 3 / 4);
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        for (const tg_plan_access *a = task->accesses; a < task->accesses + task->access_count; a++)
            assert_false(is_frozen_matrix(&plan->slots[a->slot]) && a->mode & TG_WRITE);
    tg_plan_free(prepared);
}

int main(void) {
    const struct CMUnitTest tests[] = {PASS_TEST(a_weight_is_held_once_and_has_no_gradient),
                                       PASS_TEST(the_backward_pass_ends_at_the_first_trained_layer),
                                       PASS_TEST(no_activation_is_kept_for_a_frozen_weight),
                                       PASS_TEST(the_logits_give_their_memory_to_their_gradient),
                                       PASS_TEST(gpus_with_room_each_keep_a_replica),
                                       PASS_TEST(gpus_without_room_share_the_weights_out),
                                       PASS_TEST(a_lone_gpu_streams_them_ahead_of_their_use)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
