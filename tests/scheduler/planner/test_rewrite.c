/* The rewrite pass: fusion, activation checkpointing and the order of nodes. */
#include "tests/scheduler/planner/drafts.h"

TEST(a_chain_of_element_wise_ops_becomes_one_node) {
    use_machine(0, 1);
    tg_tensor *a = matrix(8, 8);
    tg_tensor *b = matrix(8, 8);
    tg_plan_begin();
    end_graph(tg_mul(tg_exp(tg_add(a, b)), a));
    const tg_draft *draft = draft_after(TG_PASS_REWRITE);
    assert_string_equal(ops_of(draft), "add+exp+mul");
    assert_int_equal(draft->nodes[0].input_count, 2);

    given.options.fusion = false;
    assert_string_equal(ops_of(draft_after(TG_PASS_REWRITE)), "add, exp, mul");
}

TEST(fusion_stops_at_a_value_that_a_product_reads) {
    use_machine(0, 1);
    tg_tensor *a = matrix(8, 8);
    tg_plan_begin();
    end_graph(tg_matmul(tg_exp(tg_neg(a)), a));
    assert_string_equal(ops_of(draft_after(TG_PASS_REWRITE)), "neg+exp, matmul");
}

/* The update is recorded last. Its increment comes from `exp`, and `sin` reads either the old
 * weight or something else. */
static const tg_draft *update_recorded_last(bool reads_old_weight) {
    use_machine(0, 1);
    given.options.fusion = false;
    tg_tensor *x = matrix(8, 8);
    tg_tensor *w = matrix(8, 8);
    tg_plan_begin();
    tg_tensor *increment = tg_exp(x);
    tg_tensor *y = tg_cos(tg_sin(reads_old_weight ? w : x));
    tg_assign_add(w, increment);
    end_graph(y);
    return draft_after(TG_PASS_REWRITE);
}

TEST(an_update_moves_up_to_its_gradient) {
    const tg_draft *draft = update_recorded_last(false);
    assert_string_equal(ops_of(draft), "exp, add, sin, cos");
    const tg_draft_node *update = &draft->nodes[1];
    assert_int_equal(draft->values[update->inputs[0]].successor, update->first_output);
}

TEST(an_update_stays_behind_the_readers_of_the_old_weight) {
    assert_string_equal(ops_of(update_recorded_last(true)), "exp, sin, add, cos");
}

/* The second weight's gradient reads the GELU's result, and the GELU's own gradient reads its
 * input. So the input is held anyway, and the result can be made again from it. */
/* The updates wait for one scale, and are recorded in another order than the weights are used. */
TEST(updates_on_gpus_take_the_order_in_which_the_weights_are_needed) {
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    use_machine(1, 0);
    tg_tensor *h = matrix(16, 8);
    tg_tensor *weights[] = {matrix(8, 9), matrix(9, 10), matrix(10, 11)};
    tg_tensor *gradients[] = {matrix(8, 9), matrix(9, 10), matrix(10, 11)};
    tg_plan_begin();
    for (int w = 0; w < 3; w++) h = tg_matmul(h, weights[w]);
    tg_tensor *scale = tg_sum(h);
    for (int w = 4; w > 1; w--) tg_sgd_update(weights[w % 3], gradients[w % 3], NULL, scale, &sgd);
    end_graph(NULL);
    const tg_draft *draft = draft_after(TG_PASS_REWRITE);
    for (int w = 0; w < 3; w++) {
        const tg_draft_node *update = &draft->nodes[draft->node_count - 3 + w];
        assert_int_equal(draft->values[update->first_output].type.shape.dims[0], 8 + w);
    }
}

TEST(cheap_checkpointing_repeats_an_activation_and_no_product) {
    use_machine(0, 1);
    given.options.fusion = false;
    tg_tensor *x = matrix(16, 8);
    tg_tensor *w1 = weight(8, 8);
    tg_tensor *w2 = weight(8, 8);
    tg_plan_begin();
    differentiate(tg_matmul(tg_gelu(tg_matmul(x, w1)), w2));
    end_graph(NULL);
    assert_int_equal(draft_after(TG_PASS_REWRITE)->plan->recomputed_nodes, 0);

    given.strategy.recompute = TG_RECOMPUTE_CHEAP;
    const tg_draft *draft = draft_after(TG_PASS_REWRITE);
    assert_int_equal(draft->plan->recomputed_nodes, 1);
    const tg_draft_node *again = draft->nodes;
    while (!again->is_recomputed) again++;
    assert_ptr_equal(again->op, draft->nodes[1].op);
    assert_int_equal(again->inputs[0], draft->nodes[0].first_output);
    assert_int_equal(again->phase, TG_PHASE_BACKWARD);
}

/* Ten products in a row would hold nine equal activations, of which one crosses any border. So a
 * segment has sqrt(9 * 1) = 3 of them, and the backward pass is left with the 3rd, 6th and 9th. */
TEST(checkpointing_by_segments_holds_the_square_root_of_the_activations) {
    enum { LAYERS = 10 };
    use_machine(0, 1);
    given.options.fusion = false;
    given.strategy.recompute = TG_RECOMPUTE_SEGMENTS;
    tg_tensor *h = matrix(16, 8);
    tg_tensor *weights[LAYERS];
    for (int layer = 0; layer < LAYERS; layer++) weights[layer] = weight(8, 8);
    tg_plan_begin();
    for (int layer = 0; layer < LAYERS; layer++) h = tg_matmul(h, weights[layer]);
    differentiate(h);
    end_graph(NULL);

    const tg_draft *draft = draft_after(TG_PASS_REWRITE);
    assert_int_equal(draft->plan->recomputed_nodes, 6);
    int layer = 0;
    for (const tg_draft_node *node = draft->nodes; layer < LAYERS; node++) {
        if (node->op->is_view || node->phase != TG_PHASE_FORWARD) continue;
        layer++;
        bool is_held = false;
        for (const tg_draft_node *later = node; later < draft->nodes + draft->node_count; later++)
            for (int i = 0; i < later->input_count && later->phase == TG_PHASE_BACKWARD; i++)
                is_held |= draft->values[later->inputs[i]].root == node->first_output;
        assert_int_equal(is_held, layer % 3 == 0);
    }
}

/* Both the first step of 17 products, which also makes their weights, and the later steps. */
static void assert_recomputed(int segment_halvings, int expected) {
    use_machine(1, 0);
    given.options.fusion = false;
    given.strategy.recompute = TG_RECOMPUTE_SEGMENTS;
    given.strategy.segment_halvings = segment_halvings;
    tg_dict *weights = tg_dict_new();
    for (int w = 0; w < 17; w++) {
        tg_tensor *made = tg_normal(NULL, TG_SHAPE(64, 64), 0, 0.1, TG_F32);
        tg_set_trainable(made, true);
        tg_dict_add(weights, (char[]){(char)('a' + w), '\0'}, made);
    }
    tg_optimizer_options sgd = tg_optimizer_defaults(TG_SGD, 0.1);
    tg_optimizer *optimizer = tg_optimizer_from_dict(weights, &sgd);
    tg_tape *tape = tg_tape_new();
    tg_tensor *h = matrix(16, 64);
    tg_plan_begin();
    for (size_t w = 0; w < 17; w++) h = tg_matmul(h, tg_dict_tensor(weights, w));
    tg_tensor *loss = tg_sum(h);
    tg_optimizer_step(optimizer, tg_backward(tape, loss));
    tg_prepared_plan *prepared = end_plan(&given.options, &loss, 1);
    const tg_graph *graphs[] = {&prepared->early[0].graph, &prepared->steady.graph};
    assert_true(graphs[0]->node_count > graphs[1]->node_count);
    for (int g = 0; g < 2; g++) {
        tg_plan *plan = tg_attempt_plan(graphs[g], &given.options, given.strategy).plan;
        assert_int_equal(plan->recomputed_nodes, expected);
        tg_plan_unref(plan);
    }
    tg_plan_free(prepared);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_dict_free(weights);
}

/* With the input there are 17 activations, so three segments of five end, and each drops four. */
TEST(weights_that_a_step_makes_do_not_lengthen_its_segments) {
    assert_recomputed(0, 12);
}

/* Five segments of three end. */
TEST(halved_segments_recompute_less) {
    assert_recomputed(1, 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(a_chain_of_element_wise_ops_becomes_one_node),
        PASS_TEST(fusion_stops_at_a_value_that_a_product_reads),
        PASS_TEST(an_update_moves_up_to_its_gradient),
        PASS_TEST(an_update_stays_behind_the_readers_of_the_old_weight),
        PASS_TEST(updates_on_gpus_take_the_order_in_which_the_weights_are_needed),
        PASS_TEST(cheap_checkpointing_repeats_an_activation_and_no_product),
        PASS_TEST(checkpointing_by_segments_holds_the_square_root_of_the_activations),
        PASS_TEST(weights_that_a_step_makes_do_not_lengthen_its_segments),
        PASS_TEST(halved_segments_recompute_less)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
