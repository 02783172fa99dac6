/* A model's loss over packed rows, and its gradients, against the reference on each example
 * alone. */
#include <math.h>
#include <string.h>

#include "tests/nn/models/reference.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"

enum { ROWS = 4, TOKENS = ROWS * CONTEXT, LAYOUTS = 2 };

/* Only the tokens after an example's prompt are trained. */
typedef struct {
    int length, prompt;
} example;

/* Each list fills the rows, and has a row with no trained token. The phi3 design takes LongRoPE's
 * long factors from 10 tokens on. */
static const example layouts[LAYOUTS][16] = {
    {{10, 2}, {9, 0}, {3, 1}, {1, 0}, {13, 9}, {1, 1}, {1, 1}, {19, 19}, {9, 7}, {10, 3}},
    {{7, 7}, {12, 12}, {19, 4}, {2, 0}, {11, 10}, {6, 1}, {14, 0}, {5, 3}}};

static uint16_t tokens[TOKENS + 1];

/* What the reference gives for a design: the loss of each layout, and for the first one the slope
 * along one direction for each weight. */
static struct {
    reference model;
    double losses[LAYOUTS], slopes[MAX_WEIGHTS];
} expected[DESIGNS];

static double loss_of_examples_alone(reference *model, const example *layout) {
    double sum = 0, count = 0, logits[CONTEXT][VOCABULARY];
    for (const uint16_t *text = tokens; layout->length > 0; text += layout++->length) {
        reference_logits(model, text, layout->length, logits);
        for (int t = layout->prompt; t < layout->length; t++, count++) {
            double total = 0;
            for (int token = 0; token < VOCABULARY; token++) total += exp(logits[t][token]);
            sum += log(total) - logits[t][text[t + 1]];
        }
    }
    return sum / count;
}

static double loss_after_moving(reference *model, const weight *w, double distance) {
    dice die = {1};
    for (int i = 0; i < w->count; i++) w->values[i] += roll(&die, 2) ? distance : -distance;
    double loss = loss_of_examples_alone(model, layouts[0]);
    die = (dice){1};
    for (int i = 0; i < w->count; i++) w->values[i] -= roll(&die, 2) ? distance : -distance;
    return loss;
}

static void ask_reference(int d) {
    const double step = 0x1p-20;
    reference *model = &expected[d].model;
    *model = reference_new(&designs[d]);
    for (int l = 0; l < LAYOUTS; l++)
        expected[d].losses[l] = loss_of_examples_alone(model, layouts[l]);
    for (int w = 0; w < model->weight_count; w++)
        expected[d].slopes[w] = (loss_after_moving(model, &model->weights[w], step) -
                                 loss_after_moving(model, &model->weights[w], -step)) /
                                (2 * step);
}

/* Between a module's layout and that of transformers, which stores GPT-2's matrices turned. */
static tg_tensor *turned_if_stored_so(const weight *w, tg_tensor *x) {
    return w->shape.rank == 2 && strstr(w->name, ".c_") ? tg_transpose(x, 0, 1) : x;
}

static tg_model *model_like(const reference *source, tg_dtype dtype) {
    tg_model_options options = tg_model_defaults();
    options.dtype = dtype;
    options.dropout = 0;
    options.skips_tokenizer = true;
    tg_model *model = tg_model_from_config(source->design->config, NULL, &options);
    for (const weight *w = source->weights; w < source->weights + source->weight_count; w++) {
        tg_tensor *own = tg_module_tensor(tg_model_module(model), w->name);
        tg_tensor *values = tensor_from((array){w->shape, w->count, w->values, 0}, TG_F32);
        tg_no_grad_begin();
        assert_ok(tg_assign(own, tensor_from(array_from(turned_if_stored_so(w, values)), TG_F32)));
        tg_no_grad_end();
    }
    return model;
}

static tg_tensor *packed_loss(const tg_model *model, const example *layout) {
    int32_t ids[TOKENS], labels[TOKENS], first_keys[TOKENS], at = 0;
    for (; layout->length > 0; layout++) {
        for (int t = 0; t < layout->length; t++, at++) {
            ids[at] = tokens[at];
            labels[at] = t < layout->prompt ? TG_IGNORED_LABEL : tokens[at + 1];
            first_keys[at] = at % CONTEXT - t;
        }
    }
    assert_int_equal(at, TOKENS);
    tg_shape shape = TG_SHAPE(ROWS, CONTEXT);
    tg_model_loss_options options = tg_model_loss_defaults();
    options.first_keys = tg_from_array(first_keys, TOKENS, shape, TG_I32);
    return tg_model_loss_with(model, tg_from_array(ids, TOKENS, shape, TG_I32),
                              tg_from_array(labels, TOKENS, shape, TG_I32), &options);
}

/* `results` gets the gradient of each of the reference's weights, and then the loss. */
static void take_step(const tg_model *model, const reference *source, const example *layout,
                      tg_tensor **results) {
    tg_tape_reset(test_tape);
    tg_tensor *loss = results[source->weight_count] = packed_loss(model, layout);
    tg_gradients *gradients = tg_backward(test_tape, loss);
    for (int w = 0; w < source->weight_count; w++)
        results[w] = tg_gradient(gradients,
                                 tg_module_tensor(tg_model_module(model), source->weights[w].name));
    assert_ok(tg_submit_step(loss, results, (size_t)source->weight_count + 1));
}

static void check_design(int d, tg_dtype dtype) {
    const reference *source = &expected[d].model;
    double tolerance = dtype == TG_BF16 ? 0.04 : 2e-5;
    tg_scope scope = tg_scope_begin();
    tg_model *model = model_like(source, dtype);
    tg_tensor *results[LAYOUTS][MAX_WEIGHTS + 1];
    take_step(model, source, layouts[0], results[0]);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
    take_step(model, source, layouts[1], results[1]);
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    if (current_configuration().micro_batch) assert_true(tg_count(TG_COUNT_MICRO_BATCHES) > 1);
    for (int l = 0; l < LAYOUTS; l++) {
        double loss = tg_item(results[l][source->weight_count]);
        if (!(fabs(loss - expected[d].losses[l]) <= tolerance))
            fail_msg("%s, %s: the loss is %g, not %g", designs[d].name,
                     current_configuration().name, loss, expected[d].losses[l]);
    }
    for (int w = 0; w < source->weight_count; w++) {
        array gradient = array_from(turned_if_stored_so(&source->weights[w], results[0][w]));
        double along = 0, square = 0;
        dice die = {1};
        for (int64_t i = 0; i < gradient.count; i++) {
            along += roll(&die, 2) ? gradient.data[i] : -gradient.data[i];
            square += gradient.data[i] * gradient.data[i];
        }
        if (!(fabs(along - expected[d].slopes[w]) <= 5 * tolerance * (sqrt(square) + 0.02)))
            fail_msg("%s, %s: %s has the slope %g, not %g", designs[d].name,
                     current_configuration().name, source->weights[w].name, along,
                     expected[d].slopes[w]);
    }
    tg_model_free(model);
    assert_ok(tg_scope_pass(scope));
}

TEST(every_family_keeps_its_examples_apart) {
    for (int d = 0; d < DESIGNS; d++) {
        check_design(d, TG_F32);
        check_design(d, TG_BF16);
    }
}

TEST(the_mean_is_over_all_trained_tokens_however_the_step_is_split) {
    const configuration splits[] = {
        {"tiles", .cpus = 2, .split = 3},
        {"micro-batches", .cpus = 1, .micro_batch = 1},
        {"data-parallel", .cpus = 2, .tp_groups = 2, .micro_batch = 1},
        {"tensor-parallel", .cpus = 2, .tp_groups = 1, .micro_batch = 2},
        {"random", .cpus = 2, .tiling_seed = 1}};
    bool on_gpus = current_configuration().gpus > 0;
    for (size_t s = 0; s < COUNT(splits); s++) {
        configuration split = splits[s];
        if (on_gpus) split.gpus = split.cpus, split.cpus = 0;
        restart_with(split);
        for (int d = 0; d < DESIGNS; d++)
            if (!on_gpus || d == PLAIN_GPT2 || d == PLAIN_LLAMA || designs[d].kind == PHI3_LAYER)
                check_design(d, TG_F32);
    }
}

static tg_tensor *loss_with(const tg_model *model, tg_tensor *first_keys) {
    tg_model_loss_options options = tg_model_loss_defaults();
    options.first_keys = first_keys;
    tg_tensor *ids = tg_ones(TG_SHAPE(1, CONTEXT), TG_I32);
    return tg_model_loss_with(model, ids, ids, &options);
}

TEST(bad_first_keys_are_named) {
    tg_shape shape = TG_SHAPE(1, CONTEXT);
    for (int d = 0; d < DESIGNS; d++) {
        if (d != PLAIN_GPT2 && designs[d].kind != PHI3_LAYER) continue;
        tg_model *model = model_like(&expected[d].model, TG_F32);
        assert_raises(loss_with(model, tg_zeros(shape, TG_I64)), TG_ERROR_TYPE, "first keys",
                      "not i32");
        assert_raises(loss_with(model, tg_zeros(TG_SHAPE(CONTEXT), TG_I32)), TG_ERROR_SHAPE,
                      "first keys [19]", "tokens [1, 19]");
        const double bad[] = {-30, 30};
        for (size_t b = 0; b < COUNT(bad); b++)
            assert_raises(tg_item(loss_with(model, tg_full(shape, bad[b], TG_I32))), TG_ERROR_DATA,
                          "the first key");
        /* The next loss, which is not packed, must have kept nothing of those. */
        assert_true(isfinite(tg_item(loss_with(model, NULL))));
        tg_model_free(model);
    }
    tg_model *classifier = tg_model_from_config(
        "{\"model_type\": \"mlp\", \"input_shape\": [19], \"num_classes\": 2}", NULL, NULL);
    assert_raises(loss_with(classifier, tg_zeros(shape, TG_I32)), TG_ERROR_ARGUMENT,
                  "a classifier");
    tg_model_free(classifier);
}

int main(void) {
    static const struct CMUnitTest tests[] = {
        LISTED(every_family_keeps_its_examples_apart),
        LISTED(the_mean_is_over_all_trained_tokens_however_the_step_is_split),
        LISTED(bad_first_keys_are_named)};
    /* The padding token is left out, since its embedding's gradient is not the loss's slope. */
    fill_tokens(tokens, TOKENS + 1);
    for (int i = 0; i < TOKENS; i++) tokens[i] += tokens[i] == designs[PLAIN_LLAMA].padding;
    for (int d = 0; d < DESIGNS; d++) ask_reference(d);
    int status = run_group(&(test_group){"packing", tests, COUNT(tests), .runs_once = true});
    for (int d = 0; d < DESIGNS; d++) reference_free(&expected[d].model);
    return status;
}
