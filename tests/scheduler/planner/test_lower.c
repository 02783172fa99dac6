/* The lower pass: tile ops, their buffers, prices and dependencies, and the transfers between them.
 */
#include "tests/scheduler/planner/drafts.h"

static const tg_plan_operand *result_of(const tg_plan_call *call) {
    return &call->operands[call->input_count];
}

/* On a core: 1 microsecond for the call, 120 for 2 * 10 * 20 * 30 operations, and 44 for the
 * 4 * (200 + 600 + 300) bytes. */
TEST(a_call_costs_its_operations_and_its_bytes) {
    use_machine(0, 1);
    tg_tensor *a = matrix(10, 20);
    tg_tensor *b = matrix(20, 30);
    tg_plan_begin();
    end_graph(tg_matmul(a, b));
    const tg_draft *draft = draft_after(TG_PASS_LOWER);
    assert_int_equal(draft->tile_op_count, 1);
    assert_microseconds(draft->tile_ops[0].time, 165);
    const tg_draft_buffer *result = &draft->buffers[result_of(draft->calls)->access];
    assert_int_equal(result->bytes, 1200);
    assert_true(result->is_output);
}

TEST(a_view_becomes_an_offset_and_strides) {
    use_machine(0, 1);
    tg_tensor *a = matrix(10, 20);
    tg_plan_begin();
    end_graph(tg_exp(tg_transpose(tg_slice(a, 0, 3, 9, 2), 0, 1)));
    const tg_draft *draft = draft_after(TG_PASS_LOWER);
    assert_int_equal(draft->call_count, 1);
    const tg_plan_operand *read = &draft->calls[0].operands[0];
    assert_int_not_equal(draft->buffers[read->access].input, TG_NONE);
    assert_int_equal(read->offset, 3 * 20 * 4);
    assert_memory_equal(read->view.dims, ((int64_t[]){20, 3}), 2 * sizeof(int64_t));
    assert_memory_equal(read->view.strides, ((int64_t[]){1, 40}), 2 * sizeof(int64_t));
}

/* `sin` may not take the input's memory. `cos` takes the result of `sin`, which only it reads.
 * `exp` may not take that in turn, since `add` is yet to read it. */
TEST(a_result_takes_the_memory_of_a_temporary_that_nothing_else_reads) {
    use_machine(0, 1);
    given.options.fusion = false;
    tg_tensor *x = matrix(8, 8);
    tg_plan_begin();
    tg_tensor *shared = tg_cos(tg_sin(x));
    end_graph(tg_add(shared, tg_exp(shared)));
    const tg_plan_call *calls = draft_after(TG_PASS_LOWER)->calls;
    assert_int_not_equal(result_of(&calls[0])->access, calls[0].operands[0].access);
    assert_int_equal(result_of(&calls[1])->access, calls[1].operands[0].access);
    assert_int_not_equal(result_of(&calls[2])->access, calls[2].operands[0].access);
}

TEST(an_update_in_place_waits_for_the_readers_of_the_old_weight) {
    use_machine(0, 1);
    tg_tensor *x = matrix(8, 8);
    tg_tensor *w = matrix(8, 8);
    tg_plan_begin();
    tg_tensor *y = tg_matmul(x, w);
    tg_assign_add(w, x);
    end_graph(y);
    const tg_draft *draft = draft_after(TG_PASS_LOWER);
    assert_int_equal(draft->plan->overwritten_count, 1);
    assert_int_equal(result_of(&draft->calls[1])->access, draft->calls[0].operands[1].access);
    assert_int_equal(draft->tile_ops[1].dependency_count, 1);
    assert_int_equal(draft->tile_ops[1].dependencies[0], 0);
}

/* Each GPU multiplies half the depth. The second one's 2 * 2 * 4 bytes then cross to the first, in
 * 4 + 16 / 200 microseconds. */
TEST(a_cut_depth_gives_partial_results_and_their_sum) {
    use_machine(2, 0);
    tg_tensor *a = matrix(2, 8192);
    tg_tensor *b = matrix(8192, 2);
    tg_plan_begin();
    end_graph(tg_matmul(a, b));
    const tg_draft *draft = draft_after(TG_PASS_LOWER);
    assert_int_equal(draft->tile_op_count, 3);
    const tg_plan_call *sum = &draft->calls[2];
    for (int half = 0; half < 2; half++) {
        assert_int_equal(draft->tile_ops[half].part, half);
        assert_int_equal(draft->calls[half].operands[0].view.origin[1], 4096 * half);
        assert_int_equal(draft->calls[half].operands[0].view.dims[1], 4096);
        assert_int_equal(sum->operands[half].access, result_of(&draft->calls[half])->access);
        assert_int_equal(draft->tile_ops[2].dependencies[half], half);
    }
    assert_int_equal(draft->transfer_count, 1);
    assert_int_equal(draft->transfers[0].from_tile_op, 1);
    assert_microseconds(draft->transfers[0].time, 4.08);
}

TEST(a_gradient_accumulates_from_the_second_micro_batch_on) {
    use_machine(0, 1);
    given.strategy.micro_batch_size = 8;
    tg_tensor *x = matrix(24, 10);
    tg_tensor *w = weight(10, 12);
    tg_plan_begin();
    differentiate(tg_exp(tg_matmul(x, w)));
    end_graph(NULL);
    const tg_draft *draft = draft_after(TG_PASS_LOWER);
    const tg_plan_call *first = NULL;
    int seen = 0;
    for (const tg_tile_op *op = draft->tile_ops; op < draft->tile_ops + draft->tile_op_count;
         op++) {
        if (op->phase != TG_PHASE_BACKWARD || op->work != TG_PRODUCT) continue;
        const tg_plan_call *call = &draft->calls[op->first_call];
        if (!first) first = call;
        assert_int_equal(op->micro_batch, seen);
        assert_int_equal(call->accumulate[0], seen > 0);
        assert_int_equal(result_of(call)->access, result_of(first)->access);
        seen++;
    }
    assert_int_equal(seen, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(a_call_costs_its_operations_and_its_bytes),
        PASS_TEST(a_view_becomes_an_offset_and_strides),
        PASS_TEST(a_result_takes_the_memory_of_a_temporary_that_nothing_else_reads),
        PASS_TEST(an_update_in_place_waits_for_the_readers_of_the_old_weight),
        PASS_TEST(a_cut_depth_gives_partial_results_and_their_sum),
        PASS_TEST(a_gradient_accumulates_from_the_second_micro_batch_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
