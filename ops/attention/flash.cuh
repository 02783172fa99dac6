/* What our fused attention kernels share. They follow FlashAttention, and are fast because scores
 * never go to memory: they exist only in registers, 64 x 64 at a time. Each warpgroup of a block
 * keeps 64 rows, which are queries or keys. The tiles of the other kind stream past them through
 * shared memory, and if that has room for two, the next tile is fetched while the tensor cores work
 * on this one. */
#ifndef TG_OPS_ATTENTION_FLASH_CUH
#define TG_OPS_ATTENTION_FLASH_CUH

#include "ops/attention/paths.h"
#include "ops/cuda/card.cuh"
#include "ops/cuda/tiles.cuh"

#include <type_traits>

extern __shared__ __align__(16) unsigned char tg_dynamic_shared[];

namespace flash {

constexpr float LOG2_E = 1.44269504F;

/* Heads are padded to `Panels` x 64 columns. A block has `Groups` warpgroups, and the compiler must
 * leave registers for `Blocks` of them on a multiprocessor. `Holds` is as in tg_left_factor. */
template <int Panels, int Groups, int Blocks, bool Holds> struct shape {
    static constexpr int PANELS = Panels, GROUPS = Groups;
    /* Cards without wgmma hold the right factors in registers too, so one block fewer fits. */
    static constexpr int BLOCKS = ptx::IS_FOR_HOPPER || Blocks == 1 ? Blocks : Blocks - 1;
    static constexpr int THREADS = Groups * TG_WARPGROUP, ROWS = Groups * TG_TILE;
    static constexpr int TILE_BYTES = Panels * TG_PANEL_BYTES;
    using left_factor = tg_left_factor<Panels, Holds>;
};

/* What a kernel is compiled to do to its scores. Each variant can do all that the one before it
 * can, and pays for that in registers and instructions. */
enum variant { PLAIN, FILTERED /* by a mask or dropout */, CAPPED };

struct kernel_params {
    tg_attention_problem p;
    /* A product of q and k, times `to_exponent`, is a score in base 2. With a soft cap, the tanh of
     * the product times `to_tanh` takes the product's place. */
    float to_exponent, to_tanh;
    /* A *unit* is a head whose blocks all stream the same tiles: a head of queries or, in the
     * kernel for dk and dv, a head of keys. */
    unsigned units, blocks_in_unit, units_in_section;
    bool has_two_stages; /* the next tiles are fetched while these are used */
    bool takes_turns;    /* there is room for only one streamed tile; see turn_taker */
    float *row_terms;    /* each query's logsumexp and mean, from the kernel for dq to the other */
    tg_reporter reporter;
};

/* A block's unit, and its order among that unit's blocks. The grid is numbered in *sections* of so
 * few units that the tiles that they stream stay in the L2 cache. Within a section the blocks of
 * order 0 come first. Under a causal mask those have the most work, so the short ones fill the card
 * at the end. */
struct place {
    int unit, order;
};

TG_DEVICE place place_of_block(const kernel_params &params) {
    unsigned section_blocks = params.units_in_section * params.blocks_in_unit;
    unsigned first_unit = blockIdx.x / section_blocks * params.units_in_section;
    unsigned within = blockIdx.x % section_blocks;
    unsigned units = min(params.units_in_section, params.units - first_unit);
    return {(int)(first_unit + within % units), (int)(within / units)};
}

/* The calling thread's warpgroup. The shuffle tells the compiler that the value is the same across
 * the warp, so that branches on it do not diverge. */
TG_DEVICE int warpgroup() {
    return __shfl_sync(~0U, (int)(threadIdx.x / TG_WARPGROUP), 0);
}

TG_DEVICE uint32_t shared_memory() {
    return (ptx::shared_address(tg_dynamic_shared) + TG_PANEL_ALIGNMENT - 1) &
           ~(uint32_t)(TG_PANEL_ALIGNMENT - 1);
}

struct head {
    const tg_attention_problem &p;
    int batch, key_head, member;

    __device__ int64_t offset_in(const tg_heads &x) const {
        return batch * x.batch + key_head * x.head + member * x.member;
    }

    __device__ tg_bf16_matrix matrix(const tg_heads &x, int64_t rows, int64_t columns) const {
        return {(uint16_t *)x.data + offset_in(x), (int)x.row, (int)rows, (int)columns};
    }

    __device__ float &logsumexp(int query) const {
        return ((float *)p.logsumexp.data)[offset_in(p.logsumexp) + query * p.logsumexp.row];
    }

    /* The first query before `end` whose example starts after the key, or else `end`. */
    __device__ int first_query_past(int key, int end) const {
        for (int begin = 0; p.is_packed && begin < end;) {
            int middle = (begin + end) / 2;
            if (tg_given_first_key(&p, batch, middle) > key)
                end = middle;
            else
                begin = middle + 1;
        }
        return end;
    }

    /* Bit i is set if the mask lets the query see the key first_key + i. */
    __device__ uint32_t shown_of_16(int query, int first_key) const {
        const uint8_t *row = (const uint8_t *)p.mask.data + offset_in(p.mask) +
                             min(query, (int)p.queries - 1) * p.mask.row;
        uint32_t bits = 0;
#pragma unroll 4
        for (int i = 0; i < 16; i++)
            bits |= (uint32_t)(row[min(first_key + i, (int)p.keys - 1) * p.mask.column] != 0) << i;
        return bits;
    }

    /* The same for the weights that dropout keeps. They may start inside a block of random
     * words. */
    __device__ uint32_t kept_of_16(int query, int first_key) const {
        uint64_t first = tg_first_weight_in(&p, batch, key_head, member, query) + first_key;
        uint32_t bits = 0;
        TG_UNROLLED(block, 4) bits |= tg_kept_in_block(&p, first / 4 + block) << 4 * block;
        if (p.all_keys % 4 == 0) return bits;
        return (bits | tg_kept_in_block(&p, first / 4 + 4) << 16) >> first % 4 & 0xFFFF;
    }
};

TG_DEVICE head head_of_queries(const tg_attention_problem &p, unsigned unit) {
    unsigned key_head = unit / (unsigned)p.members;
    return {p, (int)(key_head / (unsigned)p.heads), (int)(key_head % (unsigned)p.heads),
            (int)(unit % (unsigned)p.members)};
}

/* The columns that a row can see, before the mask hides any. Both ends rise with the row. */
struct range {
    int begin, end;

    /* Tiles start at multiples of 64. */
    __device__ int first_of_tiles() const {
        return begin - begin % TG_TILE;
    }

    __device__ int tiles() const {
        return begin < end ? (end - first_of_tiles() + TG_TILE - 1) / TG_TILE : 0;
    }
};

/* Where a warpgroup's 64 x 64 scores lie. Their rows are queries, or with `ByKey` they are keys. */
template <bool ByKey> struct tile {
    int first_row, first_column;

    TG_DEVICE int begin_for(const head &h, int row) {
        return ByKey ? (int)tg_first_query_to_see(&h.p, row)
                     : (int)tg_first_key_in_example(&h.p, h.batch, min(row, (int)h.p.queries - 1));
    }

    TG_DEVICE int end_for(const head &h, int row) {
        return ByKey ? h.first_query_past(row, (int)tg_end_of_queries_to_see(&h.p, row))
                     : (int)tg_end_of_visible_keys(&h.p, min(row, (int)h.p.queries - 1));
    }

    /* What any of so many rows can see, and what all of them can. */
    TG_DEVICE range seen_by_any(const head &h, int first, int rows) {
        return {begin_for(h, first), end_for(h, first + rows - 1)};
    }

    TG_DEVICE range seen_by_all(const head &h, int first) {
        return {begin_for(h, first + TG_TILE - 1), end_for(h, first)};
    }

    /* What each of the lane's two rows can see. In a packed call that takes loads, and for keys a
     * search. */
    struct lane_ranges {
        int begins[2]; /* from the lane's first column */
        unsigned lengths[2];

        __device__ lane_ranges(const head &h, int first) {
            TG_UNROLLED(half, 2) {
                int row = first + tg_sums::row(half), begin = begin_for(h, row);
                begins[half] = begin - tg_sums::first_column();
                lengths[half] = (unsigned)max(end_for(h, row) - begin, 0);
            }
        }
    };

    __device__ bool meets(range columns) const {
        return first_column < columns.end && first_column + TG_TILE > columns.begin;
    }

    __device__ bool lies_in(range columns) const {
        return first_column >= columns.begin && first_column + TG_TILE <= columns.end;
    }

    __device__ void hide_unseen(const lane_ranges &seen, tg_sums &scores) const {
        TG_UNROLLED(i, tg_sums::COUNT) {
            int half = tg_sums::half_of(i);
            if ((unsigned)(first_column - seen.begins[half] + tg_sums::column_offset(i)) >=
                seen.lengths[half])
                scores.at[i] = -INFINITY;
        }
    }

    /* Returns a bit for each of the lane's scores, given a function that gives the bits of one
     * query and 16 consecutive keys. A lane's own keys are scattered, so each lane computes whole
     * sets of 16, and the warp trades them by shuffles. */
    template <typename OfSixteen> __device__ uint32_t bits_from(OfSixteen of_16) const {
        int lane = tg_lane(), quad = lane / 4, in_quad = lane % 4;
        uint32_t own = 0, bits = 0;
#pragma unroll 1
        for (int half = 0; half < 2; half++)
            own |= of_16(ByKey ? first_column + 2 * lane + half : first_row + tg_sums::row(half),
                         ByKey ? first_row + tg_first_row_of_warp() : first_column + 16 * in_quad)
                   << 16 * half;
        if constexpr (ByKey) {
            TG_UNROLLED(n, 8)
            bits |= (__shfl_sync(~0U, own, 4 * n + in_quad) >> quad & 0x01010101) << n;
        } else {
            TG_UNROLLED(n, 4)
            bits |= (__shfl_sync(~0U, own, 4 * quad + n) >> 2 * in_quad & 0x03030303) << 2 * n;
        }
        return bits;
    }

    TG_DEVICE bool has_bit(uint32_t bits, int i) {
        int half = tg_sums::half_of(i);
        return bits >> (ByKey ? i / 4 + 8 * half + 16 * (i % 2)
                              : i / 8 * 2 + i % 2 + 8 * (i / 4 % 2) + 16 * half) &
               1;
    }
};

/* A tile's mask and dropout, as a bit for each score. Kernels that have neither are compiled with
 * `Filters` false, which spares them these registers. */
template <bool ByKey, bool Filters> struct filter {
    uint32_t shown = ~0U, kept = ~0U;

    __device__ filter(const head &h, tile<ByKey> t) {
        if (Filters && h.p.mask.data)
            shown = t.bits_from([&](int query, int key) { return h.shown_of_16(query, key); });
        if (Filters && h.p.drops)
            kept = t.bits_from([&](int query, int key) { return h.kept_of_16(query, key); });
    }

    __device__ void hide(const tg_attention_problem &p, tg_sums &scores) const {
        if (Filters && p.mask.data) {
            TG_UNROLLED(i, tg_sums::COUNT) {
                if (!tile<ByKey>::has_bit(shown, i)) scores.at[i] = -INFINITY;
            }
        }
    }

    __device__ float drop(int i, float x) const {
        return !Filters || tile<ByKey>::has_bit(kept, i) ? x : 0;
    }
};

/* Turns products into the tanh of the soft cap. */
template <variant Variant> TG_DEVICE void cap(const kernel_params &params, tg_sums &x) {
    if constexpr (Variant == CAPPED) {
        TG_UNROLLED(i, tg_sums::COUNT) x.at[i] = ptx::tanh(x.at[i] * params.to_tanh);
    }
}

/* The derivative of a capped score, from its tanh. That is -inf if the score is hidden. */
template <variant Variant> TG_DEVICE float slope_of_cap(float tanh) {
    return Variant == CAPPED ? fmaxf(fmaf(-tanh, tanh, 1), 0) : 1;
}

TG_DEVICE void wait_for_tiles() {
    ptx::wait_for_copies();
    __syncthreads();
}

/* The pipeline over `count` tiles, of which the first must have arrived in stage 0. It calls `use`
 * for each tile and `fetch` for all but the first, each with the stage of shared memory to take. On
 * return no warp reads shared memory any more. */
template <typename Fetch, typename Use>
TG_DEVICE void stream(const kernel_params &params, int count, Fetch fetch, Use use) {
    int stage = 0;
    for (int left = count - 1; left >= 0; left--) {
        if (left > 0 && params.has_two_stages) fetch(stage ^ 1);
        use(stage);
        if (params.has_two_stages) {
            stage ^= 1;
        } else if (left > 0) {
            __syncthreads();
            fetch(0);
        }
        wait_for_tiles();
    }
    if (count == 0) __syncthreads();
}

/* The backward pass keeps two tiles and streams pairs of tiles. For heads above 128 that is 128
 * KiB, where consumer cards have 99. There the two tiles of a pair take turns in one place, and
 * each is fetched just before the product that reads it. */
template <typename Shape> struct turn_taker {
    static constexpr bool IS_POSSIBLE = Shape::PANELS > 2;
    /* All the warps of a block must meet at each turn, so they must skip the same tiles. */
    static_assert(!IS_POSSIBLE || Shape::GROUPS == 1);
    bool is_needed = false;

    turn_taker() = default;

    /* Hopper has the room. Its products also run on after their call, so a turn would not do. */
    __device__ explicit turn_taker(const kernel_params &params)
        : is_needed(IS_POSSIBLE && !ptx::has_wgmma() && params.takes_turns) {}

    /* From the first tile of a pair to the second. */
    __device__ int distance() const {
        return is_needed ? 0 : Shape::TILE_BYTES;
    }

    __device__ void bring(uint32_t place, const tg_bf16_matrix &from, int first_row) const {
        if (!is_needed) return;
        __syncthreads();
        tg_fetch_tile<Shape::PANELS, Shape::THREADS>(place, from, first_row);
        wait_for_tiles();
    }
};

/* The keys and values that a block of queries can see, in order. */
template <typename Shape> struct key_stream {
    static constexpr int STAGE_BYTES = 2 * Shape::TILE_BYTES;
    turn_taker<Shape> turns;
    tg_bf16_matrix k, v;
    uint32_t stages;
    int next_key, count;

    __device__ key_stream(const head &h, int first_query, uint32_t memory,
                          turn_taker<Shape> taker = {})
        : turns(taker), k(h.matrix(h.p.k, h.p.keys, h.p.key_width)),
          v(h.matrix(h.p.v, h.p.keys, h.p.value_width)), stages(memory) {
        range seen = tile<false>::seen_by_any(h, first_query, Shape::ROWS);
        next_key = seen.first_of_tiles();
        count = seen.tiles();
    }

    __device__ uint32_t keys(int stage) const {
        return stages + stage * STAGE_BYTES;
    }

    __device__ uint32_t values(int stage) const {
        return keys(stage) + turns.distance();
    }

    __device__ void fetch(int stage) {
        tg_fetch_tile<Shape::PANELS, Shape::THREADS>(keys(stage), k, next_key);
        if (!turns.is_needed)
            tg_fetch_tile<Shape::PANELS, Shape::THREADS>(values(stage), v, next_key);
        next_key += TG_TILE;
    }
};

/* How a kernel divides its work and its shared memory. */
struct needs {
    int64_t units, blocks_in_unit;
    int64_t streamed_bytes; /* by each unit */
    int threads, resident_bytes, stage_bytes;
    int saved_by_turns = 0;

    int shared_bytes(int stages) const {
        return TG_PANEL_ALIGNMENT + resident_bytes + stages * stage_bytes;
    }
};

static inline tg_attention_outcome launch(const tg_call *call, void (*kernel)(kernel_params),
                                          kernel_params params, const needs &n) {
    constexpr int64_t SECTION_BYTES = 16 << 20;
    int most = 0;
    if (!tg_card_attribute(call, cudaDevAttrMaxSharedMemoryPerBlockOptin, &most))
        return TG_ATTENTION_FAILED;
    params.has_two_stages = n.shared_bytes(2) <= most;
    params.takes_turns = n.shared_bytes(1) > most;
    int bytes = n.shared_bytes(1 + params.has_two_stages) - params.takes_turns * n.saved_by_turns;
    if (bytes > most) return TG_ATTENTION_DECLINED;
    const tg_attention_problem &p = params.p;
    params.to_exponent = (float)(p.soft_cap != 0 ? p.soft_cap : p.scale) * LOG2_E;
    params.to_tanh = p.soft_cap != 0 ? (float)(p.scale / p.soft_cap) : 0;
    params.reporter = tg_reporter_of(call);
    params.units = (unsigned)n.units;
    params.blocks_in_unit = (unsigned)n.blocks_in_unit;
    params.units_in_section = (unsigned)tg_min64(SECTION_BYTES / n.streamed_bytes + 1, n.units);
    return tg_cuda_succeeded(
               call,
               cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)) &&
                   tg_launch(
                       call, kernel,
                       {params.units * params.blocks_in_unit, (unsigned)n.threads, (size_t)bytes},
                       params)
               ? TG_ATTENTION_LAUNCHED
               : TG_ATTENTION_FAILED;
}

/* The needs of a kernel whose warpgroups each keep `resident_tiles` tiles with a row for each
 * query. */
template <typename Shape> needs needs_by_query(const tg_attention_problem &p, int resident_tiles) {
    return {p.batches * p.heads * p.members,
            tg_ceil_div(p.queries, Shape::ROWS),
            tg_ceil_div(2 * p.keys * (p.key_width + p.value_width), p.members),
            Shape::THREADS,
            resident_tiles * Shape::GROUPS * Shape::TILE_BYTES,
            key_stream<Shape>::STAGE_BYTES};
}

/* Calls `function` with the panels and the variant of a problem, as constants. */
template <typename Function>
tg_attention_outcome with_variant(const tg_attention_problem &p, Function function) {
    auto with_panels = [&](auto kind) {
        int64_t width = tg_max64(p.key_width, p.value_width);
        if (width <= TG_TILE) return function(std::integral_constant<int, 1>(), kind);
        if (width <= 2 * TG_TILE) return function(std::integral_constant<int, 2>(), kind);
        return function(std::integral_constant<int, 4>(), kind);
    };
    if (p.soft_cap != 0) return with_panels(std::integral_constant<variant, CAPPED>());
    if (p.drops || p.mask.data) return with_panels(std::integral_constant<variant, FILTERED>());
    return with_panels(std::integral_constant<variant, PLAIN>());
}

} // namespace flash

#endif
