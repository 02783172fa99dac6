/* The op harness's rows for attention, rotary positions and writing into a key-value cache. */
#include "tests/ops/harness/row.h"

#include <math.h>

/* The options of a case: whether it is causal, its scale, and how many keys are valid. */
#define ATTEND(causal, scale, valid)                                                               \
    .options = &(const tg_attention_options) {                                                     \
        sizeof(tg_attention_options), causal, scale, NULL, valid, 0, NULL, 0, 0, NULL              \
    }
#define CAUSAL ATTEND(true, 0, TG_ALL_KEYS)

/* Causal, with a window, a soft cap, and so many valid keys. */
#define LOCAL(window, cap, valid)                                                                  \
    .options = &(const tg_attention_options) {                                                     \
        sizeof(tg_attention_options), true, 0, NULL, valid, 0, NULL, window, cap, NULL             \
    }

static const op_case attention_cases[] = {
    {.shapes = {DIMS(2, 3, 5, 3), DIMS(2, 3, 7, 3), DIMS(2, 3, 7, 2)}},
    {.shapes = {DIMS(3, 4, 5, 3), DIMS(3, 2, 5, 3), DIMS(3, 2, 5, 3)}, CAUSAL},
    {.shapes = {DIMS(3, 2, 1), DIMS(1, 5, 1), DIMS(1, 5, 1)}, ATTEND(true, -0.7, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 2, 1, 5, 2), DIMS(2, 2, 1, 3, 2), DIMS(2, 2, 1, 3, 4)}, CAUSAL},
    {.shapes = {DIMS(2, 2, 3, 4), DIMS(2, 1, 9, 4), DIMS(2, 1, 9, 4)}, ATTEND(true, 0, 6)},
    {.shapes = {DIMS(5, 1, 4), DIMS(5, 9, 4), DIMS(5, 9, 4)}, ATTEND(false, 2, 3)},
    {.shapes = {DIMS(2, 3, 4), DIMS(2, 3, 4), DIMS(2, 3, 4)}, ATTEND(false, 0, 0)},
    {.shapes = {DIMS(2, 3, 4), DIMS(2, 0, 4), DIMS(2, 0, 4)}},
    {.shapes = {DIMS(2, 0, 4), DIMS(2, 3, 4), DIMS(2, 3, 4)}},
    {.shapes = {DIMS(0, 2, 3, 4), DIMS(0, 2, 3, 4), DIMS(0, 2, 3, 4)}},
    {.shapes = {DIMS(2, 3, 4), DIMS(2, 3, 4), DIMS(2, 3, 0)}},
    {.shapes = {DIMS(2, 71, 19), DIMS(1, 83, 19), DIMS(1, 83, 35)}, CAUSAL},
    {.shapes = {DIMS(2, 4, 7, 3), DIMS(2, 2, 7, 3), DIMS(2, 2, 7, 2)}, LOCAL(3, 0, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 5, 3), DIMS(1, 5, 3), DIMS(1, 5, 3)}, LOCAL(0, 0.4, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 6, 2), DIMS(2, 4, 2), DIMS(2, 4, 2)}, LOCAL(1, 0, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 1, 4), DIMS(1, 9, 4), DIMS(1, 9, 4)}, LOCAL(4, 0.7, 7)},
    {.shapes = {DIMS(1, 4, 2), DIMS(1, 4, 2), DIMS(1, 4, 2)}, LOCAL(INT64_MAX, 50, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 0, 4), DIMS(2, 3, 4), DIMS(2, 3, 4)}, LOCAL(1, 2, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 3, 4), DIMS(2, 3, 4), DIMS(2, 3, 4)}, LOCAL(2, 2, 0)},
    {.shapes = {DIMS(2, 71, 3), DIMS(1, 163, 3), DIMS(1, 163, 5)}, LOCAL(21, 1.5, 160)},
};

static const op_case masked_attention_cases[] = {
    {.shapes = {DIMS(2, 4, 3, 3), DIMS(2, 2, 5, 3), DIMS(2, 2, 5, 2), DIMS(2, 4, 3, 5)}},
    {.shapes = {DIMS(2, 4, 5, 3), DIMS(2, 2, 5, 3), DIMS(2, 2, 5, 2), DIMS(2, 1, 1, 5)}, CAUSAL},
    {.shapes = {DIMS(3, 7, 2), DIMS(3, 2, 2), DIMS(3, 2, 2), DIMS(7, 1)}},
    {.shapes = {DIMS(2, 3, 1, 2, 2), DIMS(2, 3, 1, 4, 2), DIMS(2, 3, 1, 4, 2), DIMS(3, 1, 2, 4)}},
    {.shapes = {DIMS(1, 67, 3), DIMS(1, 21, 3), DIMS(1, 21, 3), DIMS(67, 21)}},
    {.shapes = {DIMS(2, 5, 3), DIMS(1, 75, 3), DIMS(1, 75, 2), DIMS(5, 75)}, LOCAL(4, 0.5, 74)},
};

static const op_case packed_attention_cases[] = {
    {.shapes = {DIMS(3, 4, 7, 3), DIMS(3, 2, 7, 3), DIMS(3, 2, 7, 2), DIMS(3, 7)}, CAUSAL},
    {.shapes = {DIMS(5, 1, 9, 2), DIMS(5, 1, 9, 2), DIMS(5, 1, 9, 2), DIMS(5, 9)},
     LOCAL(3, 0.6, TG_ALL_KEYS)},
    {.shapes = {DIMS(2, 5, 6, 2), DIMS(2, 5, 6, 2), DIMS(2, 5, 6, 2), DIMS(6)}, CAUSAL},
    {.shapes = {DIMS(2, 3, 1, 5, 2), DIMS(2, 3, 1, 5, 2), DIMS(2, 3, 1, 5, 2), DIMS(2, 1, 5)},
     CAUSAL},
    {.shapes = {DIMS(2, 6, 3), DIMS(1, 9, 3), DIMS(1, 9, 3), DIMS(6)}, ATTEND(true, 2, 8)},
    {.shapes = {DIMS(2, 1, 0, 4), DIMS(2, 1, 0, 4), DIMS(2, 1, 0, 4), DIMS(2, 0)}, CAUSAL},
    {.shapes = {DIMS(2, 3, 4), DIMS(2, 3, 4), DIMS(2, 3, 0), DIMS(3)}, CAUSAL},
    {.shapes = {DIMS(2, 1, 139, 2), DIMS(2, 1, 139, 2), DIMS(2, 1, 139, 1), DIMS(2, 139)}, CAUSAL},
};

static const op_case packed_and_masked_cases[] = {
    {.shapes = {DIMS(3, 2, 7, 3), DIMS(3, 1, 7, 3), DIMS(3, 1, 7, 2), DIMS(3, 7), DIMS(3, 1, 7, 7)},
     LOCAL(4, 0.5, TG_ALL_KEYS)},
};

/* The place of an optional operand, or else one that is empty. */
static int place_of(const op_call *call, operand_kind kind) {
    int place = 0;
    while (place < call->row->operand_count && call->row->operands[place] != kind) place++;
    return place;
}

static tg_attention_options options_of(const op_call *call) {
    return call->args->options ? *(const tg_attention_options *)call->args->options
                               : tg_attention_defaults();
}

RECORD(attention) {
    tg_attention_options options = options_of(call);
    options.mask = x[place_of(call, CONDITION)];
    options.first_keys = x[place_of(call, FIRST_KEYS)];
    return tg_attention(x[0], x[1], x[2], &options);
}

static int64_t from_end(array x, int back) {
    return x.shape.dims[x.shape.rank - back];
}

static tg_shape with_width(array x, int64_t width) {
    x.shape.dims[x.shape.rank - 1] = width;
    return x.shape;
}

/* A number for each token, repeated for each row of x [..., heads, T, D]. */
static array for_each_row(array numbers, array x) {
    if (!numbers.data) return numbers;
    tg_shape shape = numbers.shape;
    shape.dims[shape.rank] = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = shape.dims[shape.rank + 1] = 1;
    shape.rank += 2;
    return array_expand(array_reshape(numbers, shape), with_width(x, 1));
}

REFERENCE(attention) {
    tg_attention_options options = options_of(call);
    int64_t queries = from_end(x[0], 2), depth = from_end(x[0], 1);
    int64_t keys = from_end(x[2], 2), width = from_end(x[2], 1);
    int64_t valid = options.valid_keys == TG_ALL_KEYS ? keys : options.valid_keys;
    int64_t group = from_end(x[0], 3) / from_end(x[1], 3);
    double scale = options.scale != 0 ? options.scale : 1 / sqrt((double)depth);
    array mask = x[place_of(call, CONDITION)];
    if (mask.data) mask = array_expand(mask, with_width(x[0], keys));
    array first_keys = for_each_row(x[place_of(call, FIRST_KEYS)], x[0]);
    array y = array_zeros(with_width(x[0], width));
    y.terms = keys + depth;
    for (int64_t row = 0; row < x[0].count / depth; row++) {
        int64_t first_key = row / queries / group * keys;
        double total = 0;
        for (int64_t key = 0; key < valid; key++) {
            int64_t distance = valid - queries + row % queries - key;
            if (options.causal && distance < 0) continue;
            if (options.window && distance >= options.window) continue;
            if (first_keys.data && (double)key < first_keys.data[row]) continue;
            if (mask.data && mask.data[row * keys + key] == 0) continue;
            double score = 0;
            for (int64_t i = 0; i < depth; i++)
                score += x[0].data[row * depth + i] * x[1].data[(first_key + key) * depth + i];
            score *= scale;
            if (options.soft_cap != 0) score = options.soft_cap * tanh(score / options.soft_cap);
            double weight = exp(score);
            total += weight;
            for (int64_t i = 0; i < width; i++)
                y.data[row * width + i] += weight * x[2].data[(first_key + key) * width + i];
        }
        for (int64_t i = 0; i < width && total > 0; i++) y.data[row * width + i] /= total;
    }
    return y;
}

/* A case's numbers are the position of its first row, and the scale unless that is 1. */
static const op_case rotary_cases[] = {
    {.shapes = {DIMS(2, 3, 5, 6), DIMS(3)}},
    {.shapes = {DIMS(3, 2), DIMS(1)}, .numbers = {2}},
    {.shapes = {DIMS(5, 1, 4), DIMS(2)}, .numbers = {-3}},
    {.shapes = {DIMS(2, 0, 4), DIMS(2)}},
    {.shapes = {DIMS(3, 4, 74), DIMS(37)}, .numbers = {1}},
    {.shapes = {DIMS(2, 3, 4), DIMS(2)}, .numbers = {0, 1.25}},
    {.shapes = {DIMS(2, 3, 5, 7), DIMS(2)}, .numbers = {2, 0.75}},
    {.shapes = {DIMS(2, 3, 64), DIMS(8)}},
    {.shapes = {DIMS(3, 2, 41), DIMS(11)}, .numbers = {1}},
    {.shapes = {DIMS(2, 3, 5), DIMS(0)}},
};

/* Positions restart in each example. These cases all have a scale. */
static const op_case packed_rotary_cases[] = {
    {.shapes = {DIMS(3, 3, 7, 4), DIMS(2), DIMS(3, 7)}, .numbers = {0, 1}},
    {.shapes = {DIMS(5, 1, 5, 7), DIMS(2), DIMS(5, 5)}, .numbers = {2, 0.75}},
    {.shapes = {DIMS(2, 2, 6, 2), DIMS(1), DIMS(6)}, .numbers = {0, 1}},
    {.shapes = {DIMS(2, 3, 2, 4, 2), DIMS(1), DIMS(2, 1, 4)}, .numbers = {0, 1}},
    {.shapes = {DIMS(2, 2, 5, 36), DIMS(18), DIMS(2, 5)}, .numbers = {0, 1}},
};

RECORD(rotary) {
    tg_rotary_options options = {sizeof options, (int64_t)call->args->numbers[0],
                                 call->args->numbers[1], NULL};
    if (x[2]) options.positions = tg_sub(tg_arange(0, (double)tg_dim(x[2], -1), 1, TG_I32), x[2]);
    return options.scale ? tg_rotary_with(x[0], x[1], &options)
                         : tg_rotary(x[0], x[1], options.start);
}

REFERENCE(rotary) {
    int64_t half = x[1].count, width = from_end(x[0], 1);
    double scale = call->args->numbers[1] ? call->args->numbers[1] : 1;
    array y = array_zeros(x[0].shape);
    array first_keys = for_each_row(x[2], x[0]);
    y.terms = 2;
    for (int64_t at = 0; at < y.count; at++) {
        int64_t position = at / width % from_end(x[0], 2), column = at % width;
        if (first_keys.data) position -= (int64_t)first_keys.data[at / width];
        y.data[at] = x[0].data[at];
        if (column >= 2 * half) continue;
        double angle = (call->args->numbers[0] + (double)position) * x[1].data[column % half];
        double partner = column < half ? -x[0].data[at + half] : x[0].data[at - half];
        y.data[at] = scale * (x[0].data[at] * cos(angle) + partner * sin(angle));
    }
    return y;
}

/* A case's number is the index at which the slice starts. */
static const op_case assign_slice_cases[] = {
    {.shapes = {DIMS(2, 3, 7, 4), DIMS(2, 3, 2, 4)}, .axis = -2, .numbers = {3}},
    {.shapes = {DIMS(5, 3), DIMS(1, 3)}, .axis = 0, .numbers = {4}},
    {.shapes = {DIMS(5, 3), DIMS(5, 3)}, .axis = 1},
    {.shapes = {DIMS(5, 3), DIMS(5, 0)}, .axis = 1, .numbers = {3}},
    {.shapes = {DIMS(131), DIMS(67)}, .numbers = {5}},
};

RECORD(assign_slice) {
    tg_tensor *target = tg_cast(x[0], call->dtype);
    tg_assign_slice(target, call->args->axis, (int64_t)call->args->numbers[0], x[1]);
    return target;
}

REFERENCE(assign_slice) {
    int axis = wrap_axis(call->args->axis, x[0].shape.rank);
    int64_t start = (int64_t)call->args->numbers[0];
    array parts[] = {array_slice(x[0], axis, 0, start, 1), x[1],
                     array_slice(x[0], axis, start + x[1].shape.dims[axis], INT64_MAX, 1)};
    return array_concat(parts, 3, axis);
}

const op_row attention_rows[] = {
    {OP(attention, 3), .types = FLOATS, .accuracy = ABSOLUTE},
    {"attention", record_attention, reference_attention, CASES(masked_attention_cases),
     .operand_count = 4, .types = FLOATS, .operands = {SIGNED, SIGNED, SIGNED, CONDITION},
     .accuracy = ABSOLUTE},
    {"attention", record_attention, reference_attention, CASES(packed_attention_cases),
     .operand_count = 4, .types = FLOATS, .operands = {SIGNED, SIGNED, SIGNED, FIRST_KEYS},
     .accuracy = ABSOLUTE},
    {"attention", record_attention, reference_attention, CASES(packed_and_masked_cases),
     .operand_count = 5, .types = FLOATS,
     .operands = {SIGNED, SIGNED, SIGNED, FIRST_KEYS, CONDITION}, .accuracy = ABSOLUTE},
    {OP(rotary, 2), .types = FLOATS, .accuracy = ABSOLUTE},
    {"rotary", record_rotary, reference_rotary, CASES(packed_rotary_cases), .operand_count = 3,
     .types = FLOATS, .operands = {SIGNED, SIGNED, FIRST_KEYS}, .accuracy = ABSOLUTE},
    {OP(assign_slice, 2), .types = ALL_TYPES, .accuracy = EXACT},
    {0},
};
