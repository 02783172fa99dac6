/* Declared roles and the batch axis, from the calls that declare them to the plan. In most of these
 * graphs the sizes are misleading: the batch is the shortest axis, or there is none. */
#include "runtime/api/prepared.h"
#include "tests/support/checks.h"

enum { SAMPLES = 6, MICRO_BATCH = 2, TIME = 20, WIDTH = 32, HIDDEN = 96, RANK = 4 };

static void restart_with_micro_batch(int64_t samples) {
    restart_with((configuration){.cpus = 2, .micro_batch = samples});
    tg_seed(3);
}

static tg_tensor *noise(tg_shape shape) {
    tg_tensor *values = tg_normal(NULL, shape, 0, 0.2, TG_F32);
    assert_ok(tg_realize(values));
    return values;
}

static tg_tensor *parameter(tg_shape shape) {
    tg_tensor *values = noise(shape);
    assert_ok(tg_set_trainable(values, true));
    return values;
}

static void descend(tg_tensor *loss, tg_tensor *const *parameters, size_t count) {
    const tg_gradients *gradients = tg_backward(test_tape, loss);
    tg_sgd_options sgd = tg_sgd_defaults(0.5);
    for (size_t p = 0; p < count; p++)
        tg_sgd_update(parameters[p], tg_gradient(gradients, parameters[p]), NULL, NULL, &sgd);
}

/* Ends the plan that is being noted, and executes it. Only the counts of the result are valid. */
static tg_plan run_noted_plan(void) {
    tg_prepared_plan *prepared = tg_plan_end(NULL, 0);
    assert_non_null(prepared);
    tg_plan plan = *prepared->plan;
    assert_ok(tg_plan_execute(prepared));
    tg_plan_free(prepared);
    return plan;
}

/* `step` notes one step, and returns a tensor that the step updates. */
static void assert_cuts_the_samples(tg_tensor *(*step)(void)) {
    restart_with_micro_batch(0);
    tg_tensor *updated = step();
    assert_int_equal(run_noted_plan().micro_batches, 1);
    array expected = array_from(updated);

    restart_with_micro_batch(MICRO_BATCH);
    updated = step();
    tg_plan plan = run_noted_plan();
    assert_true(plan.has_samples);
    assert_int_equal(plan.batch, SAMPLES);
    assert_int_equal(plan.micro_batches, SAMPLES / MICRO_BATCH);
    assert_array(updated, expected, 1e-5);
}

static tg_tensor *frozen_in_f16(tg_shape shape) {
    tg_tensor *weight = tg_cast(noise(shape), TG_F16);
    assert_ok(tg_realize(weight));
    assert_ok(tg_set_role(weight, TG_ROLE_FROZEN));
    return weight;
}

/* LoRA. The widened copies of the base are by far the step's largest temporaries, and the product
 * of the two adapters has more bytes than any activation. */
static tg_tensor *train_adapters(void) {
    tg_tensor *up = frozen_in_f16(TG_SHAPE(HIDDEN, WIDTH));
    tg_tensor *down = frozen_in_f16(TG_SHAPE(WIDTH, HIDDEN));
    tg_tensor *last = frozen_in_f16(TG_SHAPE(WIDTH, WIDTH));
    tg_tensor *adapters[] = {parameter(TG_SHAPE(WIDTH, RANK)), parameter(TG_SHAPE(RANK, WIDTH))};
    tg_tensor *x = noise(TG_SHAPE(SAMPLES, WIDTH));
    tg_plan_begin();
    tg_tensor *h = tg_gelu(tg_linear(x, tg_cast(up, TG_F32), NULL));
    h = tg_linear(h, tg_cast(down, TG_F32), NULL);
    h = tg_linear(h, tg_add(tg_cast(last, TG_F32), tg_matmul(adapters[0], adapters[1])), NULL);
    descend(tg_mean_squared_error(h, x), adapters, COUNT(adapters));
    return adapters[0];
}

TEST(a_small_batch_is_found_beside_a_large_frozen_base) {
    assert_cuts_the_samples(train_adapters);
}

/* The state is updated in place as a weight is, but it has a row for each sample. */
static tg_tensor *train_with_carried_state(void) {
    tg_tensor *weight = parameter(TG_SHAPE(WIDTH, WIDTH));
    tg_tensor *state = noise(TG_SHAPE(SAMPLES, WIDTH));
    tg_tensor *x = noise(TG_SHAPE(SAMPLES, WIDTH));
    tg_plan_begin();
    tg_tensor *h = tg_tanh(tg_add(tg_matmul(x, weight), state));
    descend(tg_mean(tg_square(h)), &weight, 1);
    tg_assign_add(state, tg_detach(h));
    return state;
}

TEST(a_state_that_is_carried_between_steps_is_no_weight) {
    assert_cuts_the_samples(train_with_carried_state);
}

/* The layer and the loss both imply the time axis. The declared tensor is fused away. */
static tg_tensor *train_with_time_first(void) {
    tg_tensor *weight = parameter(TG_SHAPE(WIDTH, WIDTH));
    tg_tensor *x = noise(TG_SHAPE(TIME, SAMPLES, WIDTH));
    tg_plan_begin();
    tg_tensor *scaled = tg_set_batch_axis(tg_mul_scalar(x, 2), -2);
    descend(tg_mean_squared_error(tg_linear(tg_tanh(scaled), weight, NULL), x), &weight, 1);
    return weight;
}

TEST(the_programs_own_declaration_overrides_the_layers) {
    assert_cuts_the_samples(train_with_time_first);
}

static tg_tensor *train_with_positions(void) {
    tg_tensor *weights[] = {parameter(TG_SHAPE(2 * TIME, WIDTH)),
                            parameter(TG_SHAPE(WIDTH, WIDTH))};
    tg_tensor *x = noise(TG_SHAPE(SAMPLES, TIME, WIDTH));
    tg_plan_begin();
    tg_tensor *positions = tg_embedding(weights[0], tg_arange(0, TIME, 1, TG_I32));
    tg_tensor *h = tg_linear(tg_add(x, positions), weights[1], NULL);
    descend(tg_mean(tg_square(h)), weights, COUNT(weights));
    return weights[0];
}

TEST(positions_that_all_samples_share_are_not_the_batch) {
    assert_cuts_the_samples(train_with_positions);
}

TEST(the_positions_of_a_single_sample_are_no_samples) {
    restart_with_micro_batch(1);
    tg_tensor *head = parameter(TG_SHAPE(HIDDEN, RANK));
    tg_tensor *x = noise(TG_SHAPE(1, TIME, RANK));
    tg_plan_begin();
    descend(tg_linear_cross_entropy(x, head, tg_zeros(TG_SHAPE(1, TIME), TG_I32), NULL), &head, 1);
    assert_int_equal(run_noted_plan().micro_batches, 1);
}

/* One step of a tiled Cholesky factorization updates the tiles right of a panel: A(i, j) loses
 * L(i) L(j)^T. It is differentiated here, since the micro-batch size applies only then. */
TEST(a_graph_that_is_no_network_has_no_samples) {
    enum { TILES = 2 };
    restart_with_micro_batch(MICRO_BATCH);
    tg_tensor *panel[TILES], *tiles[TILES][TILES];
    for (int i = 0; i < TILES; i++) {
        panel[i] = watched(noise(TG_SHAPE(WIDTH, WIDTH)));
        for (int j = 0; j <= i; j++) tiles[i][j] = noise(TG_SHAPE(WIDTH, WIDTH));
    }
    tg_plan_begin();
    tg_tensor *residue = tg_scalar(0, TG_F32);
    for (int i = 0; i < TILES; i++) {
        for (int j = 0; j <= i; j++) {
            tg_tensor *rest =
                tg_sub(tiles[i][j], tg_matmul(panel[i], tg_transpose(panel[j], 0, 1)));
            residue = tg_add(residue, tg_sum(tg_square(rest)));
        }
    }
    tg_realize(gradient_of(residue, panel[0]));
    tg_plan plan = run_noted_plan();
    assert_false(plan.has_samples);
    assert_int_equal(plan.micro_batches, 1);
}

TEST(a_graph_without_samples_is_still_sliced_to_fit_in_memory) {
    enum { SIDE = 512 };
    restart_with((configuration){.cpus = 1, .memory = SIDE * SIDE * sizeof(float) / 4});
    tg_tensor *column = tg_ones(TG_SHAPE(SIDE, 2), TG_F32);
    tg_tensor *row = tg_ones(TG_SHAPE(2, SIDE), TG_F32);
    assert_values(tg_sum(tg_matmul(column, row)), 2 * SIDE * SIDE);
}

static int inputs_with_role(const tg_graph *graph, tg_role role, int rank) {
    int count = 0;
    for (const tg_graph_value *v = graph->values; v < graph->values + graph->value_count; v++)
        count += v->is_stored && v->declared.role == role && v->type.shape.rank == rank;
    return count;
}

TEST(modules_and_optimizers_declare_their_tensors) {
    tg_module *model =
        TG_SEQUENTIAL(tg_linear_layer(WIDTH, HIDDEN, NULL), tg_linear_layer(HIDDEN, WIDTH, NULL));
    assert_ok(tg_module_set_trainable(tg_module_child(model, "0"), false));
    tg_optimizer *optimizer = tg_adamw(model, 0.1);
    tg_tensor *x = noise(TG_SHAPE(SAMPLES, WIDTH));
    tg_plan_begin();
    tg_tensor *loss = tg_mean_squared_error(tg_forward(model, x), x);
    tg_optimizer_step(optimizer, tg_backward(test_tape, loss));
    tg_prepared_plan *prepared = tg_plan_end(NULL, 0);
    assert_non_null(prepared);
    for (int rank = 1; rank <= 2; rank++) {
        assert_int_equal(inputs_with_role(&prepared->steady.graph, TG_ROLE_FROZEN, rank), 1);
        assert_int_equal(inputs_with_role(&prepared->steady.graph, TG_ROLE_PARAMETER, rank), 1);
        assert_int_equal(inputs_with_role(&prepared->steady.graph, TG_ROLE_OPTIMIZER_STATE, rank),
                         2);
    }
    assert_int_equal(inputs_with_role(&prepared->steady.graph, TG_ROLE_NONE, 2), 1);
    tg_plan_free(prepared);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
}

TEST(a_functional_update_declares_its_tensors) {
    tg_tensor *weight = VECTOR(1), *gradient = VECTOR(2), *velocity = VECTOR(0);
    assert_ok(tg_set_trainable(gradient, false));
    assert_ok(tg_sgd_update(weight, gradient, velocity, NULL, NULL));
    assert_int_equal(tg_role_of(weight), TG_ROLE_PARAMETER);
    assert_int_equal(tg_role_of(gradient), TG_ROLE_NONE);
    assert_int_equal(tg_role_of(velocity), TG_ROLE_OPTIMIZER_STATE);
}

static int64_t plans_built_by_step(tg_tensor *x, tg_tensor *weight) {
    int64_t before = tg_count(TG_COUNT_PLANS_BUILT);
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(test_tape);
    descend(tg_mean_squared_error(tg_linear(x, weight, NULL), x), &weight, 1);
    tg_realize(weight);
    assert_ok(tg_scope_end(scope));
    return tg_count(TG_COUNT_PLANS_BUILT) - before;
}

TEST(a_step_is_planned_again_only_when_a_declaration_changes) {
    restart_with((configuration){.cpus = 1});
    tg_tensor *x = noise(TG_SHAPE(TIME, SAMPLES, WIDTH));
    tg_tensor *weight = parameter(TG_SHAPE(WIDTH, WIDTH));
    assert_int_equal(plans_built_by_step(x, weight), 1);
    assert_int_equal(plans_built_by_step(x, weight), 0);
    assert_int_equal(plans_built_by_step(tg_set_batch_axis(x, 1), weight), 1);
    assert_int_equal(plans_built_by_step(x, weight), 0);
    assert_ok(tg_set_role(x, TG_ROLE_FROZEN));
    assert_int_equal(plans_built_by_step(x, weight), 1);
    assert_int_equal(plans_built_by_step(tg_set_batch_axis(x, 1), weight), 0);
}

TEST(bad_declarations_are_refused) {
    assert_raises(tg_set_batch_axis(VECTOR(1, 2), 1), TG_ERROR_SHAPE, "set_batch_axis", "[2]");
    assert_raises(tg_set_batch_axis(NULL, 0), TG_ERROR_ARGUMENT, "set_batch_axis", "NULL");
    assert_raises(tg_set_role(VECTOR(1), (tg_role)4), TG_ERROR_ARGUMENT, "4 is no role");
    assert_raises(tg_set_role(NULL, TG_ROLE_FROZEN), TG_ERROR_ARGUMENT, "set_role", "NULL");
    assert_int_equal(tg_role_of(NULL), TG_ROLE_NONE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LISTED(a_small_batch_is_found_beside_a_large_frozen_base),
        LISTED(a_state_that_is_carried_between_steps_is_no_weight),
        LISTED(the_programs_own_declaration_overrides_the_layers),
        LISTED(positions_that_all_samples_share_are_not_the_batch),
        LISTED(the_positions_of_a_single_sample_are_no_samples),
        LISTED(a_graph_that_is_no_network_has_no_samples),
        LISTED(a_graph_without_samples_is_still_sliced_to_fit_in_memory),
        LISTED(modules_and_optimizers_declare_their_tensors),
        LISTED(a_functional_update_declares_its_tensors),
        LISTED(a_step_is_planned_again_only_when_a_declaration_changes),
        LISTED(bad_declarations_are_refused)};
    return run_group(&(test_group){"roles", tests, COUNT(tests), .runs_once = true});
}
