/* The partition pass: micro-batches, the shares of the batch, the weights' owners, and the axis
 * that a tensor-parallel group cuts. */
#include "tests/scheduler/planner/drafts.h"

static const tg_draft_node *first_product(const tg_draft *draft) {
    const tg_draft_node *node = draft->nodes;
    while (!node->rule->is_product) node++;
    return node;
}

/* These tests give each axis another extent, so that the extent can name it. */
static tg_split split_of_axis(const tg_draft_node *node, int64_t extent) {
    int axis = 0;
    while (axis < node->rule->axis_count && node->rule->extents[axis] != extent) axis++;
    assert_true(axis < node->rule->axis_count);
    return node->splits[axis];
}

static void record_one_layer(int64_t samples) {
    tg_tensor *x = matrix(samples, 10);
    tg_tensor *w = weight(10, 12);
    tg_plan_begin();
    differentiate(tg_exp(tg_matmul(x, w)));
    end_graph(NULL);
}

TEST(the_batch_is_cut_into_micro_batches_and_each_among_the_groups) {
    use_machine(2, 0);
    given.strategy.mesh_shape.tp_groups = 2;
    given.strategy.micro_batch_size = 8;
    record_one_layer(24);
    const tg_draft *draft = draft_after(TG_PASS_PARTITION);
    assert_int_equal(draft->plan->batch, 24);
    assert_int_equal(draft->plan->micro_batches, 3);
    int products = 0;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        if (!node->rule->is_product) continue;
        products++;
        assert_int_equal(split_of_axis(node, 24).micro_batches, 3);
        assert_int_equal(split_of_axis(node, 24).tp_groups, 2);
        assert_int_equal(tg_tiles_of(split_of_axis(node, 10)), 1);
        assert_int_equal(tg_tiles_of(split_of_axis(node, 12)), 1);
    }
    assert_int_equal(products, 2); /* the layer's, and its weight's gradient */
}

/* The lookup's gradient adds to that of the tied output layer, which takes one more round. If the
 * recomputed nodes waited for it, the activations of all micro-batches would be held until then. */
TEST(recomputation_stays_in_the_round_of_its_forward_pass) {
    use_machine(1, 0);
    given.strategy.micro_batch_size = 8;
    given.strategy.recompute = TG_RECOMPUTE_CHEAP;
    tg_tensor *ids = tg_zeros(TG_SHAPE(24), TG_I32), *table = weight(20, 10), *w = weight(10, 10);
    tg_plan_begin();
    tg_tensor *h = tg_dropout(NULL, tg_matmul(tg_embedding(table, ids), w), 0.5);
    differentiate(tg_exp(tg_linear(h, table, NULL)));
    end_graph(NULL);
    const tg_draft *draft = draft_after(TG_PASS_PARTITION);
    int last_round = 0;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        if (node->batch_axis == TG_WHOLE) continue;
        last_round = (int)tg_max64(last_round, node->round);
        if (node->is_recomputed || node->rule->is_product) assert_int_equal(node->round, 0);
    }
    assert_true(draft->plan->recomputed_nodes > 0 && last_round == 1);
}

TEST(a_gpu_that_is_three_times_as_slow_gets_a_quarter_of_the_batch) {
    use_machine(2, 0);
    given.strategy.mesh_shape.tp_groups = 2;
    tg_device *slow = &given.machine.devices[1];
    slow->product_rate /= 3;
    slow->vector_rate /= 3;
    slow->memory_rate /= 3;
    slow->kernel_time *= 3;
    record_one_layer(32);
    const tg_draft *draft = draft_after(TG_PASS_PARTITION);
    tg_bounds shares =
        tg_bounds_of_split(draft->arena, split_of_axis(first_product(draft), 32), 32);
    assert_int_equal(shares.count, 2);
    assert_int_equal(shares.at[1], 24);
}

/* Layers of these widths in a row, with plain SGD. */
static const tg_draft *train_on_two_gpus(const int64_t *widths, int layers) {
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    use_machine(2, 0);
    given.options.fusion = false;
    given.strategy.mesh_shape.tp_groups = 2;
    tg_tensor *h = matrix(50, widths[0]);
    tg_tensor *weights[8];
    for (int l = 0; l < layers; l++) weights[l] = weight(widths[l], widths[l + 1]);
    tg_plan_begin();
    for (int l = 0; l < layers; l++) h = tg_matmul(h, weights[l]);
    const tg_gradients *gradients = differentiate(h);
    for (int l = 0; l < layers; l++)
        tg_sgd_update(weights[l], tg_gradient(gradients, weights[l]), NULL, NULL, &sgd);
    end_graph(NULL);
    return draft_after(TG_PASS_PARTITION);
}

TEST(six_equal_weights_go_whole_to_two_owners) {
    const tg_draft *draft = train_on_two_gpus((int64_t[]){64, 64, 64, 64, 64, 64, 64}, 6);
    int owned[2] = {0};
    for (int v = 0; v < draft->value_count; v++) {
        if (draft->values[v].successor == TG_NONE) continue;
        const tg_draft_value *updated = &draft->values[draft->values[v].successor];
        assert_int_equal(tg_tiles_of(updated->splits[0]), 1);
        owned[updated->first_tp_group]++;
    }
    assert_int_equal(owned[0], 3);
    assert_int_equal(owned[1], 3);
}

TEST(a_weight_that_would_unbalance_the_owners_is_cut_among_them) {
    const tg_draft *draft = train_on_two_gpus((int64_t[]){1024, 32, 32}, 2);
    int weights = 0;
    for (int v = 0; v < draft->value_count; v++) {
        if (draft->values[v].successor == TG_NONE) continue;
        const tg_draft_value *updated = &draft->values[draft->values[v].successor];
        assert_int_equal(updated->splits[0].tp_groups, updated->type.shape.dims[0] == 1024 ? 2 : 1);
        weights++;
    }
    assert_int_equal(weights, 2);
}

/* Each weight has 144 MiB, and a seventh of all the bytes. */
TEST(only_the_first_of_equal_large_weights_is_cut_among_the_owners) {
    int64_t widths[8];
    for (int w = 0; w < 8; w++) widths[w] = 6144;
    const tg_draft *draft = train_on_two_gpus(widths, 7);
    int first = first_product(draft)->inputs[1];
    for (int v = 0; v < draft->value_count; v++)
        if (draft->values[v].successor != TG_NONE)
            assert_int_equal(draft->values[draft->values[v].successor].splits[0].tp_groups,
                             v == first ? 2 : 1);
}

/* Whichever axis is cut, the operands that lack it are gone over by every core. */
static void assert_four_cores_cut(int64_t rows, int64_t depth, int64_t columns, int64_t cut) {
    use_machine(0, 4);
    tg_tensor *a = matrix(rows, depth);
    tg_tensor *b = matrix(depth, columns);
    tg_plan_begin();
    end_graph(tg_matmul(a, b));
    const tg_draft_node *product = first_product(draft_after(TG_PASS_PARTITION));
    for (int axis = 0; axis < product->rule->axis_count; axis++)
        assert_int_equal(product->splits[axis].members,
                         product->rule->extents[axis] == cut ? 4 : 1);
}

TEST(a_tall_product_is_cut_into_rows) {
    assert_four_cores_cut(1024, 8, 12, 1024);
}

TEST(a_wide_product_is_cut_into_columns) {
    assert_four_cores_cut(8, 12, 1024, 1024);
}

TEST(a_deep_product_is_cut_into_partial_sums) {
    assert_four_cores_cut(8, 1024, 12, 1024);
}

/* It takes under 5 microseconds, and handing a task to another core takes 10. */
TEST(a_tiny_product_stays_whole) {
    assert_four_cores_cut(4, 4, 4, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(the_batch_is_cut_into_micro_batches_and_each_among_the_groups),
        PASS_TEST(recomputation_stays_in_the_round_of_its_forward_pass),
        PASS_TEST(a_gpu_that_is_three_times_as_slow_gets_a_quarter_of_the_batch),
        PASS_TEST(six_equal_weights_go_whole_to_two_owners),
        PASS_TEST(a_weight_that_would_unbalance_the_owners_is_cut_among_them),
        PASS_TEST(only_the_first_of_equal_large_weights_is_cut_among_the_owners),
        PASS_TEST(a_tall_product_is_cut_into_rows),
        PASS_TEST(a_wide_product_is_cut_into_columns),
        PASS_TEST(a_deep_product_is_cut_into_partial_sums),
        PASS_TEST(a_tiny_product_stays_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
