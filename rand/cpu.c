/* Random values on the CPU. An element's value depends only on the seed, the call's number and its
 * position in the whole tensor, so any tiling gives the same values. */
#include "ops/blocks.h"
#include "ops/loop.h"
#include "ops/philox.h"
#include "rand/distributions.h"

enum { BLOCKS_AT_ONCE = TG_BLOCK / 4 };

typedef struct {
    uint32_t w[4][BLOCKS_AT_ONCE];
} words;

/* Draws `count` consecutive blocks of Philox. Each of a block's four words goes to an array of its
 * own, so that the compiler computes many blocks side by side in vectors. */
static void draw(words *out, const tg_arg *args, uint64_t first, int64_t count) {
    uint64_t seed = args[TG_RANDOM_SEED].bits;
    uint64_t call = args[TG_RANDOM_CALL].bits;
    for (int64_t b = 0; b < count; b++) {
        tg_words block = tg_philox(seed, call, first + (uint64_t)b);
        for (int w = 0; w < 4; w++) out->w[w][b] = block.w[w];
    }
}

static void to_narrow_values(float *restrict out, tg_distribution distribution, const words *in,
                             const tg_arg *restrict args, int64_t count) {
    if (distribution == TG_NORMAL) {
        for (int64_t b = 0; b < count; b++) {
            tg_normal_pair_f32(in->w[0][b], in->w[1][b], &out[4 * b], &out[4 * b + 1]);
            tg_normal_pair_f32(in->w[2][b], in->w[3][b], &out[4 * b + 2], &out[4 * b + 3]);
        }
    } else if (distribution == TG_UNIFORM) {
        for (int64_t b = 0; b < count; b++)
            for (int w = 0; w < 4; w++) out[4 * b + w] = tg_unit_f32(in->w[w][b]);
    } else {
        for (int64_t b = 0; b < count; b++)
            for (int w = 0; w < 4; w++) out[4 * b + w] = tg_bernoulli_of(in->w[w][b], args);
        return;
    }
    for (int64_t i = 0; i < 4 * count; i++) out[i] = tg_place_f32(out[i], args);
}

static void to_wide_values(tg_block *out, tg_distribution distribution, const words *in,
                           const tg_arg *args, int64_t count) {
    for (int64_t b = 0; b < count; b++) {
        uint64_t bits[] = {tg_join_words(in->w[0][b], in->w[1][b]),
                           tg_join_words(in->w[2][b], in->w[3][b])};
        double pair[] = {tg_unit_f64(bits[0]), tg_unit_f64(bits[1])};
        if (distribution == TG_NORMAL) tg_normal_pair_f64(bits[0], bits[1], &pair[0], &pair[1]);
        for (int i = 0; i < 2; i++) {
            if (distribution == TG_INTEGERS)
                out->i64[2 * b + i] = tg_integer_of(bits[i], args);
            else
                out->f64[2 * b + i] = tg_place_f64(pair[i], args);
        }
    }
}

/* Writes `length` consecutive elements of the whole tensor, from `position` on, into the tile at
 * `offset`. */
static void fill_range(const tg_call *call, int64_t offset, int64_t step, int64_t position,
                       int64_t length) {
    const tg_view *result = &call->outputs[0];
    tg_distribution distribution = *(const tg_distribution *)call->attrs;
    int per_block = tg_elements_per_block(distribution, result->dtype);
    tg_dtype made = per_block == 4 ? TG_F32 : tg_block_dtype(result->dtype);
    for (int64_t done = 0; done < length;) {
        int64_t skipped = (position + done) % per_block;
        int64_t count = tg_min64(length - done, (int64_t)BLOCKS_AT_ONCE * per_block - skipped);
        int64_t blocks = tg_ceil_div(skipped + count, per_block);
        words drawn;
        tg_block values;
        tg_block cast;
        draw(&drawn, call->args, (uint64_t)((position + done) / per_block), blocks);
        if (per_block == 4)
            to_narrow_values(values.f32, distribution, &drawn, call->args, blocks);
        else
            to_wide_values(&values, distribution, &drawn, call->args, blocks);
        const void *first = (const char *)&values + skipped * (int64_t)tg_dtype_size(made);
        tg_block_store(tg_element(result, offset + done * step), result->dtype, step,
                       tg_block_load(&cast, tg_block_dtype(result->dtype), first, made, 1, count),
                       count);
        done += count;
    }
}

TG_CPU_KERNEL(random) {
    const tg_view *result = &call->outputs[0];
    tg_loop loop;
    int64_t origin = tg_loop_with_positions(&loop, result);
    /* A tile one column wide has rows of one element, which are far apart in the whole tensor. */
    int64_t length = tg_loop_length(&loop);
    int64_t consecutive = tg_loop_step(&loop, 1) == 1 ? length : 1;
    tg_loop_row row = {{0}, {0}};
    do {
        for (int64_t i = 0; i < length; i += consecutive)
            fill_range(call, row.offsets[0] + i * tg_loop_step(&loop, 0), tg_loop_step(&loop, 0),
                       origin + row.offsets[1] + i * tg_loop_step(&loop, 1), consecutive);
    } while (tg_loop_next(&loop, &row));
    return true;
}

TG_CPU_KERNEL(permutation) {
    words drawn;
    draw(&drawn, call->args, 0, TG_FEISTEL_ROUNDS / 4);
    uint32_t keys[TG_FEISTEL_ROUNDS];
    for (int k = 0; k < TG_FEISTEL_ROUNDS; k++) keys[k] = drawn.w[k % 4][k / 4];
    const tg_view *result = &call->outputs[0];
    for (int64_t i = 0; i < result->dims[0]; i++)
        ((int64_t *)result->data)[i] = tg_permuted(result->origin[0] + i, result->full[0], keys);
    return true;
}
