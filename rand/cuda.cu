/* Random values on a GPU. Philox needs no state, so each thread computes the blocks for its own
 * elements and the only traffic to memory is the result. */
#include "ops/cuda/pack.cuh"
#include "ops/philox.h"
#include "rand/mask.h"

namespace {

enum { RESULT, POSITIONS, VIEWS };

struct arguments {
    tg_arg at[TG_RANDOM_ARGS];
};

arguments arguments_of(const tg_call *call) {
    arguments args;
    memcpy(args.at, call->args, sizeof args.at);
    return args;
}

TG_DEVICE uint4 draw(const tg_arg *args, uint64_t block) {
    tg_words words = tg_philox(args[TG_RANDOM_SEED].bits, args[TG_RANDOM_CALL].bits, block);
    return {words.w[0], words.w[1], words.w[2], words.w[3]};
}

template <typename T> constexpr int PER_BLOCK = sizeof(uint4) / sizeof(T);

template <typename T>
TG_DEVICE tg_pack<T, PER_BLOCK<T>> values_of(uint4 words, tg_distribution distribution,
                                             const tg_arg *args) {
    tg_pack<uint64_t, 2> bits = {tg_join_words(words.x, words.y), tg_join_words(words.z, words.w)};
    if constexpr (std::is_same_v<T, int64_t>) {
        return tg_map<T>(bits, [=](uint64_t b) { return tg_integer_of(b, args); });
    } else if constexpr (std::is_same_v<T, double>) {
        tg_pack<T, 2> x = {tg_unit_f64(bits.at[0]), tg_unit_f64(bits.at[1])};
        if (distribution == TG_NORMAL)
            tg_normal_pair_f64(bits.at[0], bits.at[1], &x.at[0], &x.at[1]);
        return tg_map<T>(x, [=](T v) { return tg_place_f64(v, args); });
    } else {
        tg_pack<uint32_t> each = {words.x, words.y, words.z, words.w};
        if (distribution == TG_BERNOULLI)
            return tg_map<T>(each, [=](uint32_t word) { return tg_bernoulli_of(word, args); });
        tg_pack<T> x = tg_map<T>(each, [](uint32_t word) { return tg_unit_f32(word); });
        if (distribution == TG_NORMAL) {
            tg_normal_pair_f32(words.x, words.y, &x.at[0], &x.at[1]);
            tg_normal_pair_f32(words.z, words.w, &x.at[2], &x.at[3]);
        }
        return tg_map<T>(x, [=](T v) { return tg_place_f32(v, args); });
    }
}

/* A thread's item is as long as one block of Philox, and usually is one. If the tile starts in the
 * middle of a block or is strided, the item's elements come from several blocks. */
template <typename T>
__global__ void fill(tg_elements result, TG_PARAMETER tg_walk<VIEWS> walk, int64_t first_position,
                     tg_distribution distribution, TG_PARAMETER arguments args) {
    constexpr int N = PER_BLOCK<T>;
    TG_FOR_EACH_ITEM(item, walk.items) {
        tg_item_place place = tg_locate(walk, item);
        tg_span positions = tg_span_in(walk, POSITIONS, place);
        tg_pack<T, N> values = {};
        tg_pack<T, N> drawn = {};
        uint64_t drawn_block = UINT64_MAX;
        TG_FOR_EACH_LANE(l, N) {
            uint64_t position = (uint64_t)(first_position + positions.offset + l * positions.step);
            if (l < place.count && position / N != drawn_block) {
                drawn_block = position / N;
                drawn = values_of<T>(draw(args.at, drawn_block), distribution, args.at);
            }
            TG_FOR_EACH_LANE(d, N)
            values.at[l] = position % N == (unsigned)d ? drawn.at[d] : values.at[l];
        }
        tg_store_as(result, tg_span_in(walk, RESULT, place), values);
    }
}

/* Dropout draws a mask in every layer, so masks have a kernel of their own. It is fast because it
 * does little but Philox: it needs no index arithmetic, and stores 16 booleans at once. */
__global__ void fill_mask(uint8_t *mask, int64_t count, int64_t first_block,
                          TG_PARAMETER arguments args) {
    constexpr int N = TG_MASK_LANES, WORDS = PER_BLOCK<uint32_t>;
    TG_FOR_EACH_ITEM(item, count / N) {
        tg_pack<uint32_t, N / WORDS> bytes = {};
        TG_FOR_EACH_LANE(b, N / WORDS) {
            uint4 words = draw(args.at, (uint64_t)(first_block + item * (N / WORDS) + b));
            tg_pack<uint32_t> each = {words.x, words.y, words.z, words.w};
            TG_FOR_EACH_LANE(w, WORDS) {
                bytes.at[b] |= tg_bernoulli_of(each.at[w], args.at) ? 1U << 8 * w : 0;
            }
        }
        tg_store_whole((uint32_t *)(mask + item * N), bytes);
    }
}

__global__ void permute(int64_t *result, int64_t first, int64_t count, int64_t whole_count,
                        TG_PARAMETER arguments args) {
    uint32_t keys[TG_FEISTEL_ROUNDS];
    TG_FOR_EACH_LANE(block, TG_FEISTEL_ROUNDS / 4) {
        uint4 words = draw(args.at, block);
        memcpy(&keys[4 * block], &words, sizeof words);
    }
    TG_FOR_EACH_ITEM(i, count) result[i] = tg_permuted(first + i, whole_count, keys);
}

} // namespace

bool tg_random_cuda(const tg_call *call) {
    const tg_view &result = call->outputs[0];
    tg_distribution distribution = *(const tg_distribution *)call->attrs;
    int per_block = tg_elements_per_block(distribution, result.dtype);
    tg_loop loop;
    int64_t first_position = tg_loop_with_positions(&loop, &result);
    if (tg_is_aligned_mask(call, &loop, first_position))
        return tg_launch(call, fill_mask, tg_grid_for(loop.dims[0] / TG_MASK_LANES),
                         (uint8_t *)result.data, loop.dims[0], first_position / per_block,
                         arguments_of(call));
    tg_walk<VIEWS> walk = tg_walk_of<VIEWS>(loop, per_block);
    auto kernel = per_block == PER_BLOCK<float> ? fill<float>
                  : distribution == TG_INTEGERS ? fill<int64_t>
                                                : fill<double>;
    return tg_launch(call, kernel, tg_grid_for(walk.items), tg_elements_of(result), walk,
                     first_position, distribution, arguments_of(call));
}

bool tg_permutation_cuda(const tg_call *call) {
    const tg_view &result = call->outputs[0];
    return tg_launch(call, permute, tg_grid_for(result.dims[0]), (int64_t *)result.data,
                     result.origin[0], result.dims[0], result.full[0], arguments_of(call));
}
