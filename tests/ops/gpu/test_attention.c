/* Fused attention on a GPU, against attention worked out in double on the host. Each test also says
 * which kernels must have served it, since the general path, which works in strips of queries,
 * would give the right values too. */
#include "ops/fast_paths.h"
#include "tests/support/array_ops.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { Q, K, V, Y, OPERANDS };

typedef struct {
    int64_t batches, groups, members, queries, keys, key_width, value_width;
    bool is_causal;
    double scale;
    int64_t padding; /* of each row in memory, before its first element */
    int64_t invalid_keys;
    double dropout;
    bool has_mask;
    int64_t window;
    double soft_cap;
    int64_t example; /* the usual length of packed examples, or 0 */
} problem;

/* `given` holds Q, K, V and the gradient of Y. `wanted` holds the gradients of Q, K and V, and Y
 * itself. */
typedef struct {
    array given[OPERANDS], wanted[OPERANDS];
    array shown, kept; /* 1 or 0 for each score */
    array first_keys;
    tg_generator_state random;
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

static double capped(const problem *p, double score) {
    return p->soft_cap != 0 ? p->soft_cap * tanh(score / p->soft_cap) : score;
}

static double slope_of_cap(const problem *p, double score) {
    return p->soft_cap != 0 ? pow(cosh(score / p->soft_cap), -2) : 1;
}

static void solve_row(const problem *p, const solution *s, int64_t row, double *weights) {
    double scale = p->scale != 0 ? p->scale : 1 / sqrt((double)p->key_width), total = 0;
    int64_t first = row / p->queries / p->members * p->keys, valid = p->keys - p->invalid_keys;
    int64_t seen = p->is_causal ? valid - p->queries + row % p->queries + 1 : valid;
    int64_t batch = first / p->keys / p->groups;
    int64_t first_key = (int64_t)s->first_keys.data[batch * p->queries + row % p->queries];
    const double *q = row_of(s->given[Q], row), *dy = row_of(s->given[Y], row);
    const double *shown = row_of(s->shown, row), *kept = row_of(s->kept, row);
    double *y = row_of(s->wanted[Y], row), boost = 1 / (1 - p->dropout);
    for (int64_t j = 0; j < seen; j++) {
        double score = scale * dot(q, row_of(s->given[K], first + j), p->key_width);
        bool is_near = !p->window || seen - j <= p->window;
        total += weights[j] = shown[j] * (is_near && j >= first_key) * exp(capped(p, score));
    }
    if (total == 0) return;
    for (int64_t j = 0; j < seen; j++)
        add_scaled(y, (weights[j] /= total) * kept[j] * boost, row_of(s->given[V], first + j),
                   p->value_width);
    double mean = dot(dy, y, p->value_width);
    for (int64_t j = 0, key = first; j < seen; j++, key++) {
        double dweight = kept[j] * boost * dot(dy, row_of(s->given[V], key), p->value_width);
        double score = scale * dot(q, row_of(s->given[K], key), p->key_width);
        double slope = scale * slope_of_cap(p, score) * weights[j] * (dweight - mean);
        add_scaled(row_of(s->wanted[V], key), weights[j] * kept[j] * boost, dy, p->value_width);
        add_scaled(row_of(s->wanted[K], key), slope, q, p->key_width);
        add_scaled(row_of(s->wanted[Q], row), slope, row_of(s->given[K], key), p->key_width);
    }
}

/* In the first batch, every example has the usual length. In the others, each is a little longer,
 * and is followed by one of a single token. */
static array first_keys_of(const problem *p) {
    array first_keys = array_zeros(TG_SHAPE(p->batches, p->queries));
    for (int64_t i = 0; i < first_keys.count && p->example; i++) {
        int64_t batch = i / p->queries, period = p->example + 5 * batch;
        int64_t position = p->keys - p->invalid_keys - p->queries + i % p->queries;
        bool is_single = batch > 0 && position % period == period - 1;
        first_keys.data[i] = (double)(is_single ? position : position / period * period);
    }
    return first_keys;
}

static solution solve(const problem *p) {
    int64_t heads = p->groups * p->members;
    const tg_shape shapes[] = {TG_SHAPE(p->batches, heads, p->queries, p->key_width),
                               TG_SHAPE(p->batches, p->groups, p->keys, p->key_width),
                               TG_SHAPE(p->batches, p->groups, p->keys, p->value_width),
                               TG_SHAPE(p->batches, heads, p->queries, p->value_width)};
    solution s = {.first_keys = first_keys_of(p)};
    dice die = {7};
    for (int o = 0; o < OPERANDS; o++) {
        s.given[o] = array_zeros(shapes[o]);
        s.wanted[o] = array_zeros(shapes[o]);
        for (int64_t i = 0; i < s.given[o].count; i++)
            s.given[o].data[i] = (roll(&die, 129) - 64) / 32.0;
    }
    tg_shape scores = TG_SHAPE(p->batches, heads, p->queries, p->keys);
    s.random = tg_generator_get_state(NULL);
    s.kept = array_from(tg_bernoulli(NULL, scores, 1 - p->dropout, TG_BOOL));
    s.shown = array_full(scores, 1);
    /* Every fifth query sees nothing at all. */
    for (int64_t i = 0; i < s.shown.count && p->has_mask; i++)
        s.shown.data[i] = roll(&die, 3) > 0 && i / p->keys % 5 > 0;
    double *weights = scratch_zeros((size_t)p->keys, sizeof *weights);
    for (int64_t row = 0; row < p->batches * heads * p->queries; row++)
        solve_row(p, &s, row, weights);
    return s;
}

/* Stores x with the heads of one position side by side, as a projection leaves them. */
static tg_tensor *stored(const problem *p, array x) {
    array by_row = array_transpose(x, 1, 2);
    tg_shape margin = by_row.shape;
    margin.dims[3] = p->padding;
    tg_tensor *padded =
        tensor_from(array_concat((array[]){array_full(margin, NAN), by_row}, 2, 3), TG_BF16);
    return tg_transpose(tg_slice(padded, 3, p->padding, INT64_MAX, 1), 1, 2);
}

static void compute(const problem *p, const solution *s, array *results) {
    tg_tape_reset(test_tape);
    tg_generator_set_state(NULL, s->random);
    tg_attention_options options = tg_attention_defaults();
    options.valid_keys = p->keys - p->invalid_keys;
    options.dropout = p->dropout;
    options.mask = p->has_mask ? tensor_from(s->shown, TG_BOOL) : NULL;
    options.causal = p->is_causal;
    options.scale = p->scale;
    options.window = p->window;
    options.soft_cap = p->soft_cap;
    options.first_keys = p->example ? tensor_from(s->first_keys, TG_I32) : NULL;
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

/* A fused kernel rounds attention's weights, their gradients and its results to bf16. So a few
 * roundings of the largest element are allowed in every element. */
static void assert_within_rounding(array actual, array expected) {
    double largest = 0;
    for (int64_t i = 0; i < expected.count; i++) largest = fmax(largest, fabs(expected.data[i]));
    for (int64_t i = 0; i < expected.count; i++)
        if (!is_close(actual.data[i], expected.data[i], 4 * unit_roundoff(TG_BF16) * largest))
            fail_msg("element %ld is %g, not %g", (long)i, actual.data[i], expected.data[i]);
}

/* Calls that each kind of fused kernel has served. */
typedef struct {
    int64_t own, cudnn;
} served;

static served served_since(served before) {
    return (served){tg_times_taken(TG_TENSOR_CORE_ATTENTION) - before.own,
                    tg_times_taken(TG_CUDNN_ATTENTION) +
                        tg_times_taken(TG_CUDNN_ATTENTION_GRADIENT) - before.cudnn};
}

static void expect(const problem *p, served wanted) {
    solution s = solve(p);
    array first[OPERANDS], second[OPERANDS];
    served before = served_since((served){0});
    compute(p, &s, first);
    served found = served_since(before);
    compute(p, &s, second);
    for (int o = 0; o < OPERANDS; o++) {
        assert_within_rounding(first[o], s.wanted[o]);
        assert_memory_equal(first[o].data, second[o].data, (size_t)first[o].count * sizeof(double));
    }
    if (found.own != wanted.own || found.cudnn != wanted.cudnn)
        fail_msg("our kernels served %ld calls and cuDNN %ld, not %ld and %ld. %s", (long)found.own,
                 (long)found.cudnn, (long)wanted.own, (long)wanted.cudnn,
                 tg_info(TG_INFO_FAILED_PATHS));
}

static void restart_without_cudnn(configuration wanted) {
    setenv("TILEGRAD_NO_FAST_PATHS", "cudnn-attention", 1);
    restart_with(wanted);
    unsetenv("TILEGRAD_NO_FAST_PATHS");
}

static const configuration one_gpu = {.gpus = 1};

static void expect_own(const problem *problems, size_t count) {
    restart_without_cudnn(one_gpu);
    for (size_t i = 0; i < count; i++) expect(&problems[i], (served){.own = 2});
}

static const problem plain_problems[] = {
    {2, 2, 1, 200, 200, 64, 64, .is_causal = true},
    {2, 2, 3, 67, 67, 32, 32, true, .scale = 0.3, .padding = 8},
    {1, 1, 1, 73, 70, 8, 24, .is_causal = false},
    {3, 1, 2, 70, 137, 128, 72, .is_causal = false}};

TEST(our_kernels_take_any_lengths_and_groups) {
    expect_own(plain_problems, COUNT(plain_problems));
}

TEST(our_kernels_follow_the_causal_diagonal_and_a_cache) {
    const problem problems[] = {{1, 2, 2, 5, 200, 16, 16, .is_causal = true},
                                {1, 1, 1, 200, 70, 16, 16, .is_causal = true},
                                {1, 2, 2, 1, 300, 64, 64, true, .invalid_keys = 171},
                                {2, 1, 1, 130, 260, 8, 8, false, .invalid_keys = 196},
                                {1, 1, 1, 257, 257, 80, 128, .is_causal = true}};
    expect_own(problems, COUNT(problems));
}

TEST(our_kernels_drop_and_mask_as_the_cpu_does) {
    const problem problems[] = {
        {2, 2, 2, 132, 132, 64, 64, true, .dropout = 0.1},
        {1, 2, 1, 70, 131, 24, 24, false, .dropout = 0.5},
        {2, 1, 2, 67, 140, 32, 32, false, .has_mask = true},
        {1, 1, 2, 90, 135, 128, 96, true, .invalid_keys = 3, .dropout = 0.25, .has_mask = true}};
    expect_own(problems, COUNT(problems));
}

/* Windows that are shorter than a tile, that span tiles, and that end at a tile's edge. */
static const problem local_problems[] = {
    {1, 1, 2, 300, 300, 16, 16, true, .window = 70},
    {1, 1, 1, 200, 200, 8, 8, true, .window = 64},
    {1, 1, 1, 140, 140, 8, 8, true, .window = 2},
    {1, 1, 1, 200, 70, 8, 8, true, .window = 9},
    {1, 2, 2, 1, 300, 64, 64, true, .invalid_keys = 41, .window = 100},
    {1, 1, 2, 70, 301, 8, 24, true, .invalid_keys = 3, .dropout = 0.25, .has_mask = true,
     .window = 33},
    {2, 1, 1, 270, 272, 8, 8, true, .dropout = 0.5, .window = 7}};

static const problem capped_problems[] = {
    {1, 1, 2, 70, 70, 64, 64, .soft_cap = 1},
    {1, 1, 1, 70, 70, 16, 16, true, .scale = 2, .soft_cap = 5},
    {1, 1, 1, 20, 20, 8, 8, true, .soft_cap = 1e20},
    {1, 1, 2, 66, 200, 128, 128, true, .dropout = 0.25, .has_mask = true, .window = 40,
     .soft_cap = 2}};

TEST(our_kernels_take_windows_and_soft_caps) {
    expect_own(local_problems, COUNT(local_problems));
    expect_own(capped_problems, COUNT(capped_problems));
}

static void restart_without_fast_paths(void) {
    setenv("TILEGRAD_NO_FAST_PATHS", "all", 1);
    restart_with(one_gpu);
    unsetenv("TILEGRAD_NO_FAST_PATHS");
}

TEST(the_strips_take_windows_and_soft_caps) {
    restart_without_fast_paths();
    for (size_t i = 0; i < COUNT(local_problems); i++) expect(&local_problems[i], (served){0});
    for (size_t i = 0; i < COUNT(capped_problems); i++) expect(&capped_problems[i], (served){0});
}

/* Examples that end at a tile's edge, that span tiles and strips, and that are many to a tile. */
static const problem packed_problems[] = {
    {2, 1, 1, 200, 200, 8, 8, true, .example = 64},
    {1, 1, 3, 300, 300, 16, 8, true, .example = 141},
    {2, 2, 1, 70, 70, 8, 8, true, .example = 3},
    {2, 1, 1, 200, 200, 8, 8, true, .window = 40, .soft_cap = 2, .example = 90},
    {1, 1, 2, 70, 203, 8, 72, true, .invalid_keys = 3, .dropout = 0.25, .has_mask = true,
     .example = 75},
    {2, 1, 2, 1, 150, 8, 8, true, .example = 70},
    {1, 1, 1, 140, 140, 136, 8, true, .example = 67}};

TEST(our_kernels_keep_within_packed_examples) {
    expect_own(packed_problems, COUNT(packed_problems));
}

TEST(the_strips_keep_within_packed_examples) {
    restart_without_fast_paths();
    for (size_t i = 0; i < COUNT(packed_problems); i++) expect(&packed_problems[i], (served){0});
}

TEST(our_kernels_take_heads_between_the_powers_of_two) {
    const problem problems[] = {{1, 1, 1, 70, 70, 80, 80, .is_causal = true},
                                {1, 1, 1, 70, 70, 96, 96, true, .window = 20},
                                {1, 1, 1, 70, 70, 112, 112, true, .soft_cap = 2}};
    expect_own(problems, COUNT(problems));
}

/* On a card with little shared memory, the backward pass's tiles take turns. */
TEST(our_kernels_take_heads_of_256) {
    const problem problems[] = {{1, 1, 2, 130, 130, 256, 256, .is_causal = true},
                                {1, 1, 1, 66, 70, 136, 200, .dropout = 0.25, .has_mask = true},
                                {1, 1, 2, 66, 140, 256, 256, true, .window = 9, .soft_cap = 2}};
    expect_own(problems, COUNT(problems));
}

TEST(tiles_of_batches_and_heads_drop_the_same_weights) {
    restart_without_cudnn((configuration){.gpus = 1, .max_tile = 2, .unfused = true});
    expect(&(problem){3, 4, 2, 10, 10, 8, 8, true, .dropout = 0.5}, (served){.own = 8});
    expect(&(problem){3, 4, 2, 10, 80, 8, 8, true, .dropout = 0.5, .window = 4, .soft_cap = 1},
           (served){.own = 8});
    expect(&(problem){3, 4, 2, 20, 20, 8, 8, true, .dropout = 0.5, .example = 4},
           (served){.own = 8});
}

TEST(the_strips_take_what_is_left) {
    const problem problems[] = {{2, 2, 2, 9, 9, 12, 8, .is_causal = true},
                                {1, 1, 1, 9, 9, 8, 264, .is_causal = true},
                                {2, 2, 2, 9, 9, 8, 8, true, .scale = -0.3},
                                {2, 2, 2, 9, 9, 8, 8, true, .padding = 4}};
    restart_with(one_gpu);
    for (size_t i = 0; i < COUNT(problems); i++) expect(&problems[i], (served){0});
}

/* With a cuDNN before 9.25, cuDNN serves the forward pass and our own kernel the backward one. */
TEST(cudnn_serves_where_it_has_an_engine) {
    restart_with(one_gpu);
    assert_string_equal(tg_info(TG_INFO_FAILED_PATHS), "");
    if (!strstr(tg_info(TG_INFO_FAST_PATHS), "cudnn-attention")) skip();
    bool has_gradient = strstr(tg_info(TG_INFO_FAST_PATHS), "cudnn-attention-gradient");
    for (size_t i = 0; i < COUNT(plain_problems); i++)
        expect(&plain_problems[i], (served){.own = !has_gradient, .cudnn = 1 + has_gradient});
    expect(&(problem){1, 1, 1, 70, 70, 112, 96, .is_causal = true},
           (served){.own = !has_gradient, .cudnn = 1 + has_gradient});
    /* A window that hides nothing is no window. */
    expect(&(problem){1, 1, 1, 70, 70, 8, 8, true, .window = 70},
           (served){.own = !has_gradient, .cudnn = 1 + has_gradient});
    const problem others[] = {{1, 1, 1, 70, 70, 8, 8, true, .dropout = 0.5},
                              {1, 1, 1, 70, 70, 8, 8, true, .has_mask = true},
                              {1, 1, 1, 70, 70, 8, 8, false, .invalid_keys = 1},
                              {1, 1, 1, 70, 80, 8, 8, .is_causal = true},
                              {1, 1, 1, 70, 70, 8, 8, true, .window = 69},
                              {1, 1, 1, 70, 70, 8, 8, true, .soft_cap = 1},
                              {1, 1, 1, 70, 70, 8, 8, true, .example = 30},
                              {1, 1, 1, 70, 70, 136, 8, .is_causal = true},
                              {1, 1, 1, 9, 9, 8, 8, .is_causal = true}};
    for (size_t i = 0; i < COUNT(others); i++) expect(&others[i], (served){.own = 2});
}

/* The views that a model takes of its projections must lie as fused kernels want them. */
static void expect_fused_in(const char *config) {
    tg_model_options options = tg_model_defaults();
    options.dtype = TG_BF16;
    tg_model *model = tg_model_from_config(config, NULL, &options);
    tg_tape_reset(test_tape);
    tg_tensor *tokens = tg_zeros(TG_SHAPE(2, 6), TG_I64);
    tg_optimizer *optimizer = tg_adamw(tg_model_module(model), 1e-3);
    served before = served_since((served){0});
    tg_tensor *loss = tg_model_loss(model, tokens, tokens);
    assert_ok(tg_optimizer_step(optimizer, tg_backward(test_tape, loss)));
    assert_true(isfinite(array_from(loss).data[0]));
    tg_wait_all();
    assert_int_equal(served_since(before).own, 2);
    tg_optimizer_free(optimizer);
    tg_model_free(model);
}

TEST(both_architectures_use_it) {
    restart_with(one_gpu);
    expect_fused_in("{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_head\": 2, \"n_embd\": 32, "
                    "\"n_positions\": 8, \"vocab_size\": 9}");
    expect_fused_in("{\"model_type\": \"llama\", \"num_hidden_layers\": 1, "
                    "\"num_attention_heads\": 4, \"hidden_size\": 32, "
                    "\"num_key_value_heads\": 2, \"intermediate_size\": 8, \"vocab_size\": 9}");
}

int main(void) {
    const struct CMUnitTest tests[] = {LISTED(our_kernels_take_any_lengths_and_groups),
                                       LISTED(our_kernels_follow_the_causal_diagonal_and_a_cache),
                                       LISTED(our_kernels_drop_and_mask_as_the_cpu_does),
                                       LISTED(our_kernels_take_windows_and_soft_caps),
                                       LISTED(the_strips_take_windows_and_soft_caps),
                                       LISTED(our_kernels_keep_within_packed_examples),
                                       LISTED(the_strips_keep_within_packed_examples),
                                       LISTED(our_kernels_take_heads_between_the_powers_of_two),
                                       LISTED(our_kernels_take_heads_of_256),
                                       LISTED(tiles_of_batches_and_heads_drop_the_same_weights),
                                       LISTED(the_strips_take_what_is_left),
                                       LISTED(cudnn_serves_where_it_has_an_engine),
                                       LISTED(both_architectures_use_it)};
    return run_group(&(test_group){
        .name = "attention", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
