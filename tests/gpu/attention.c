/* TILEGRAD_CUDNN_ATTENTION=1 against attention worked out in double on the host. Each test also
 * says who must have served it, since our own kernels would pass in cuDNN's place. */
#include "nn/models/model.h"
#include "ops/attention/fused.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdlib.h>

enum { Q, K, V, Y, OPERANDS };

typedef struct {
    int64_t batches, groups, members, queries, keys, key_width, value_width;
    bool is_causal;
    double scale;
    int64_t padding; /* of each row in memory, before its first element */
} problem;

/* For Y, `given` is the seed of the gradients and `wanted` the result. */
typedef struct {
    array given[OPERANDS], wanted[OPERANDS];
} solution;

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *to, double factor, const double *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += factor * from[i];
}

static double *row_of(array x, int64_t row) {
    return x.data + row * x.shape.dims[3];
}

static void solve_row(const problem *p, const solution *s, int64_t row, double *weights) {
    double scale = p->scale != 0 ? p->scale : 1 / sqrt((double)p->key_width), total = 0;
    int64_t first = row / p->queries / p->members * p->keys;
    int64_t seen = p->is_causal ? p->keys - p->queries + row % p->queries + 1 : p->keys;
    const double *q = row_of(s->given[Q], row), *dy = row_of(s->given[Y], row);
    double *y = row_of(s->wanted[Y], row);
    for (int64_t j = 0; j < seen; j++)
        total += weights[j] = exp(scale * dot(q, row_of(s->given[K], first + j), p->key_width));
    for (int64_t j = 0; j < seen; j++)
        add_scaled(y, weights[j] /= total, row_of(s->given[V], first + j), p->value_width);
    double mean = dot(dy, y, p->value_width);
    for (int64_t j = 0, key = first; j < seen; j++, key++) {
        double slope =
            scale * weights[j] * (dot(dy, row_of(s->given[V], key), p->value_width) - mean);
        add_scaled(row_of(s->wanted[V], key), weights[j], dy, p->value_width);
        add_scaled(row_of(s->wanted[K], key), slope, q, p->key_width);
        add_scaled(row_of(s->wanted[Q], row), slope, row_of(s->given[K], key), p->key_width);
    }
}

static solution solve(const problem *p) {
    int64_t heads = p->groups * p->members;
    const tg_shape shapes[] = {TG_SHAPE(p->batches, heads, p->queries, p->key_width),
                               TG_SHAPE(p->batches, p->groups, p->keys, p->key_width),
                               TG_SHAPE(p->batches, p->groups, p->keys, p->value_width),
                               TG_SHAPE(p->batches, heads, p->queries, p->value_width)};
    solution s;
    dice die = {7};
    for (int o = 0; o < OPERANDS; o++) {
        s.given[o] = array_zeros(shapes[o]);
        s.wanted[o] = array_zeros(shapes[o]);
        for (int64_t i = 0; i < s.given[o].count; i++)
            s.given[o].data[i] = (roll(&die, 129) - 64) / 32.0;
    }
    double *weights = scratch_zeros((size_t)p->keys, sizeof *weights);
    for (int64_t row = 0; row < p->batches * heads * p->queries; row++)
        solve_row(p, &s, row, weights);
    return s;
}

/* Stored with rows outside heads, as after a projection. */
static tg_tensor *stored(const problem *p, array x) {
    array by_row = array_transpose(x, 1, 2);
    tg_shape margin = by_row.shape;
    margin.dims[3] = p->padding;
    tg_tensor *padded =
        tensor_from(array_concat((array[]){array_full(margin, NAN), by_row}, 2, 3), TG_BF16);
    return tg_transpose(tg_slice(padded, 3, p->padding, INT64_MAX, 1), 1, 2);
}

static void compute(const problem *p, const solution *s, tg_attention_options options,
                    array *results) {
    tg_tape_reset(test_tape);
    options.causal = p->is_causal;
    options.scale = p->scale;
    tg_tensor *x[OPERANDS];
    for (int o = Q; o <= V; o++) x[o] = watched(stored(p, s->given[o]));
    x[Y] = tg_attention(x[Q], x[K], x[V], &options);
    tg_gradients *gradients =
        tg_backward_seeded(test_tape, x[Y], tensor_from(s->given[Y], TG_BF16));
    for (int o = Q; o <= V; o++) x[o] = tg_gradient(gradients, x[o]);
    assert_ok(tg_realize_all(x, OPERANDS));
    for (int o = 0; o < OPERANDS; o++) results[o] = array_from(x[o]);
    assert_ok(tg_error());
}

/* Weights, slopes and results are each rounded to bf16, against the size of the largest. */
static void assert_within_rounding(array actual, array expected) {
    double largest = 0;
    for (int64_t i = 0; i < expected.count; i++) largest = fmax(largest, fabs(expected.data[i]));
    for (int64_t i = 0; i < expected.count; i++)
        if (!is_close(actual.data[i], expected.data[i], 4 * unit_roundoff(TG_BF16) * largest))
            fail_msg("element %ld is %g, not %g", (long)i, actual.data[i], expected.data[i]);
}

/* Returns how many calls cuDNN served. */
static int64_t check(const problem *p) {
    solution s = solve(p);
    array first[OPERANDS], second[OPERANDS];
    int64_t before = tg_fused_attention_calls();
    compute(p, &s, tg_attention_defaults(), first);
    int64_t served = tg_fused_attention_calls() - before;
    compute(p, &s, tg_attention_defaults(), second);
    for (int o = 0; o < OPERANDS; o++) {
        assert_within_rounding(first[o], s.wanted[o]);
        assert_memory_equal(first[o].data, second[o].data, (size_t)first[o].count * sizeof(double));
    }
    return served;
}

static void expect_fused(const problem *p, int64_t calls) {
    int64_t served = check(p);
    if (served != calls)
        fail_msg("cuDNN served %ld calls, not %ld; CUDNN_LOGLEVEL_DBG=2 with "
                 "CUDNN_LOGDEST_DBG=stderr makes it say why",
                 (long)served, (long)calls);
}

static const problem small = {2, 2, 2, 9, 9, 8, 8, true, 0, 0};

TEST(whole_tensors) {
    const problem problems[] = {{2, 2, 1, 136, 136, 64, 64, true, 0, 0},
                                {2, 2, 3, 67, 67, 32, 32, true, 0.3, 8},
                                {1, 1, 1, 37, 70, 8, 24, false, 0, 0},
                                {3, 1, 2, 70, 37, 128, 128, false, 0, 0}};
    for (size_t i = 0; i < COUNT(problems); i++) expect_fused(&problems[i], 2);
}

TEST(tiles_of_batches_and_heads) {
    restart_with((configuration){.gpus = 1, .max_tile = 2, .unfused = true});
    expect_fused(&(problem){3, 4, 2, 10, 10, 8, 8, true, 0, 0}, 8);
}

/* cuDNN pads its scores to whole blocks, so many short sequences fill a launch. */
TEST(a_gradient_in_several_launches) {
    expect_fused(&(problem){4099, 1, 2, 2, 2, 8, 8, true, 0, 0}, 2);
    expect_fused(&(problem){1, 4099, 2, 2, 2, 8, 8, true, 0, 0}, 2);
}

TEST(what_it_cannot_match_is_left_to_our_kernels) {
    const problem problems[] = {
        {2, 2, 2, 5, 9, 8, 8, true, 0, 0},    {2, 2, 2, 1, 9, 8, 8, false, 0, 0},
        {2, 2, 2, 9, 9, 12, 8, true, 0, 0},   {1, 1, 1, 9, 9, 8, 136, true, 0, 0},
        {2, 2, 2, 9, 9, 8, 8, true, -0.3, 0}, {2, 2, 2, 9, 9, 8, 8, true, 0, 4}};
    for (size_t i = 0; i < COUNT(problems); i++) expect_fused(&problems[i], 0);

    tg_attention_options options[] = {tg_attention_defaults(), tg_attention_defaults(),
                                      tg_attention_defaults()};
    options[0].dropout = 0.5;
    options[1].mask = tg_ones(TG_SHAPE(small.keys), TG_BOOL);
    options[2].valid_keys = small.keys - 1;
    solution s = solve(&small);
    array results[OPERANDS];
    int64_t before = tg_fused_attention_calls();
    for (size_t i = 0; i < COUNT(options); i++) compute(&small, &s, options[i], results);
    tg_tensor *x = tg_ones(TG_SHAPE(2, 9, 8), TG_F32);
    assert_all(tg_attention(x, x, x, NULL), 1, 1e-6);
    assert_int_equal(tg_fused_attention_calls(), before);
}

/* The views that a model takes of its projections must lie as cuDNN wants them. */
static void expect_fused_in(tg_status (*build)(tg_model *), const char *config) {
    tg_model model = {.config = json_loads(config, 0, NULL), .dtype = TG_BF16};
    assert_ok(build(&model));
    model.language->dtype = TG_BF16;
    tg_tape_reset(test_tape);
    tg_tensor *tokens = tg_zeros(TG_SHAPE(2, 6), TG_I64);
    tg_optimizer *optimizer = tg_adamw(model.module, 1e-3);
    int64_t before = tg_fused_attention_calls();
    tg_tensor *loss = tg_model_loss(&model, tokens, tokens, TG_REDUCE_MEAN, NULL);
    assert_ok(tg_optimizer_step(optimizer, tg_backward(test_tape, loss)));
    assert_true(isfinite(array_from(loss).data[0]));
    tg_wait_all();
    assert_int_equal(tg_fused_attention_calls() - before, 2);
    tg_optimizer_free(optimizer);
    tg_model_free(&model);
}

TEST(both_architectures_use_it) {
    restart_with((configuration){.gpus = 1});
    expect_fused_in(tg_build_gpt2, "{\"n_layer\": 1, \"n_head\": 2, \"n_embd\": 32, "
                                   "\"n_positions\": 8, \"vocab_size\": 9, \"attn_pdrop\": 0}");
    expect_fused_in(tg_build_llama,
                    "{\"num_hidden_layers\": 1, \"num_attention_heads\": 4, \"hidden_size\": 32, "
                    "\"num_key_value_heads\": 2, \"intermediate_size\": 8, \"vocab_size\": 9}");
}

TEST(it_is_off_unless_asked_for) {
    unsetenv("TILEGRAD_CUDNN_ATTENTION");
    restart_with(current_configuration());
    setenv("TILEGRAD_CUDNN_ATTENTION", "1", 1);
    expect_fused(&small, 0);
}

int main(void) {
    setenv("TILEGRAD_CUDNN_ATTENTION", "1", 1);
    const struct CMUnitTest tests[] = {LISTED(whole_tensors),
                                       LISTED(tiles_of_batches_and_heads),
                                       LISTED(a_gradient_in_several_launches),
                                       LISTED(what_it_cannot_match_is_left_to_our_kernels),
                                       LISTED(both_architectures_use_it),
                                       LISTED(it_is_off_unless_asked_for)};
    return run_group(&(test_group){
        .name = "attention", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
