/* The heavy parts of a transformer. As in ops.h, results belong to the scope and no call waits.
 *
 * Training in bf16
 *
 * Keep the parameters in f32, and cast the activations to bf16 once, after the embedding. Never
 * cast a weight: tg_linear and tg_linear_cross_entropy take a bf16 x with an f32 weight and bias,
 * round the weight as they read it where the device has bf16 products, and give its gradient in
 * f32. The functions here take bf16 as it is. All of them sum in f32. */
#ifndef TILEGRAD_TRANSFORMER_H
#define TILEGRAD_TRANSFORMER_H

#include <tilegrad/functional.h>
#include <tilegrad/random.h>

#define TG_ALL_KEYS (-1)

/* The scale and the count of valid keys are inputs of the plan, so they may change in every step.
 */
typedef struct {
    size_t size;
    /* Each query sees the keys up to its own position. The queries stand at the last positions of
     * the valid keys, so a single query sees them all. */
    bool causal;
    double scale;    /* of the scores; 0 means 1 / sqrt(D) */
    tg_tensor *mask; /* NULL, or bool that broadcasts to [..., heads, T, S]; false hides a key */
    /* Only the first so many keys and values are read, as in a cache that is not yet full. */
    int64_t valid_keys;
    /* The probability that an attention weight is dropped. Unless it is 0, this counts as one call
     * of the generator and keeps what tg_bernoulli would, for the shape [..., heads, T, S] and 1 -
     * dropout. */
    double dropout;
    tg_generator *generator;
    /* A sliding window, which needs `causal`: a query sees the key at its own position and the
     * window - 1 before it. The work then grows with T x window, and not with T x S. 0 is none. */
    int64_t window;
    /* Scaled scores become soft_cap * tanh(score / soft_cap), before any is hidden. 0 is none. */
    double soft_cap;
    /* For rows that are packed with several examples; it needs `causal`. NULL, or i32 [..., T],
     * whose leading axes broadcast to those of q: the first key that each query may see, which is
     * where its example starts. Examples of 3 and 2 tokens have 0, 0, 0, 3, 3. The work between
     * examples is skipped, and one plan serves any values. A value that is negative, past its
     * query's position or below the one before it is TG_ERROR_DATA when the result is read. */
    tg_tensor *first_keys;
} tg_attention_options;

static inline tg_attention_options tg_attention_defaults(void) {
    tg_attention_options options = {sizeof options, false, 0, NULL, TG_ALL_KEYS, 0,
                                    NULL,           0,     0, NULL};
    return options;
}

/* softmax(scale q k^T) v, computed a block of queries at a time. q [..., heads, T, D], k [...,
 * groups, S, D] and v [..., groups, S, E], of one float type, give [..., heads, T, E]. `groups`
 * divides `heads`, and neighbouring heads share their keys and values. A query that sees no key
 * gives zeros. NULL options are the defaults. There is no second derivative.
 *
 * Slices and transposes of a projection are read where they lie, and it costs no copy to transpose
 * the result to [..., T, heads, E] and merge its last two axes. */
TG_API tg_tensor *tg_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v,
                               const tg_attention_options *options);

/* Rotary positions. In x [..., T, D], elements i and i + P of row t turn together through the
 * angle (start + t) * frequencies[i]. `frequencies` [P] is f32 or f64; Llama's are
 * theta^(-2 i / D), with P = D / 2. If P is less, the elements from 2 P on stay as they are. The
 * result has x's shape and type. `start` is an input of the plan, so one plan serves every token
 * of a key-value cache:
 *
 *     tg_assign_slice(keys, -2, position, tg_rotary(k, frequencies, position));
 *     tg_assign_slice(values, -2, position, v);
 *     options.valid_keys = position + tg_dim(k, -2);
 *     y = tg_attention(tg_rotary(q, frequencies, position), keys, values, &options); */
TG_API tg_tensor *tg_rotary(tg_tensor *x, tg_tensor *frequencies, int64_t start);

typedef struct {
    size_t size;
    int64_t start;
    double scale; /* of the elements that turn: the attention factor of YaRN and LongRoPE */
    /* NULL, or integers [..., T] for x [..., heads, T, D], whose leading axes broadcast to those of
     * x. Row t then stands at start + positions[..., t]. Packed examples of 3 and 2 tokens have 0,
     * 1, 2, 0, 1. */
    tg_tensor *positions;
} tg_rotary_options;

static inline tg_rotary_options tg_rotary_defaults(void) {
    tg_rotary_options options = {sizeof options, 0, 1, NULL};
    return options;
}

/* The same with options. NULL options are the defaults. */
TG_API tg_tensor *tg_rotary_with(tg_tensor *x, tg_tensor *frequencies,
                                 const tg_rotary_options *options);

/* tg_cross_entropy_with(tg_linear(x, weight, NULL), labels, options) for x [..., width], weight
 * [classes, width] and labels [...], with the logits of only a chunk of rows at a time. NULL
 * options are the defaults. Take no second derivative of it. For a bf16 x, a GPU may round all
 * the logits but the label's to bf16.
 *
 * Rows whose label is ignored get no logits, if they are enough to repay gathering the others and
 * there are more rows than x is wide. One plan serves any labels. A GPU skips rows only if `labels`
 * is a tensor that the program filled, as by tg_from_array or tg_from_rows, and no op's result.
 *
 * If a tape is recording x or the weight, their gradients are worked out along with a sum or mean,
 * so evaluate between tg_no_grad_begin and tg_no_grad_end. */
TG_API tg_tensor *tg_linear_cross_entropy(tg_tensor *x, tg_tensor *weight, tg_tensor *labels,
                                          const tg_cross_entropy_options *options);

#endif
