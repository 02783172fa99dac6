/* Products of 64 x 64 tiles of bf16 on tensor cores, by a warpgroup: four warps, each with 16 rows
 * of the result. Hopper's wgmma and the mma of other cards spread a result over the lanes in the
 * same way, so a kernel that is written on these functions serves both.
 *
 * A wider tile in shared memory is several panels of 64 columns. A panel's row is eight chunks of
 * 16 bytes, whose places are XORed with the row's number. That is the layout that wgmma calls the
 * 128-byte swizzle, and it keeps ldmatrix free of bank conflicts too. */
#ifndef TG_OPS_CUDA_TILES_CUH
#define TG_OPS_CUDA_TILES_CUH

#include "ops/cuda/ptx.cuh"
#include "runtime/base/numeric.h"

#define TG_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

constexpr int TG_TILE = 64;
constexpr int TG_WARPGROUP = 4 * TG_WARP;
constexpr int TG_CHUNK = 8; /* elements */
constexpr int TG_PANEL_ROW_BYTES = 2 * TG_TILE;
constexpr int TG_PANEL_BYTES = TG_TILE * TG_PANEL_ROW_BYTES;
constexpr int TG_PANEL_ALIGNMENT = 8 * TG_PANEL_ROW_BYTES;

TG_DEVICE int tg_lane() {
    return (int)(threadIdx.x % TG_WARP);
}

/* The first of the calling warp's rows in a tile. */
TG_DEVICE int tg_first_row_of_warp() {
    return (int)(threadIdx.x % TG_WARPGROUP / TG_WARP * 16);
}

/* The accumulators of a product: a lane's share of a 64 x 64 result. It has two rows, eight apart,
 * which are its *halves*, and in each a pair of columns out of every eight. Four neighbouring
 * lanes, a *quad*, have the whole of those rows. */
struct tg_sums {
    static constexpr int COUNT = 32;
    float at[COUNT];

    TG_DEVICE constexpr int half_of(int i) {
        return i / 2 % 2;
    }

    TG_DEVICE int row(int half) {
        return tg_first_row_of_warp() + tg_lane() / 4 + 8 * half;
    }

    /* Element i is in the column first_column() + column_offset(i). */
    TG_DEVICE int first_column() {
        return tg_lane() % 4 * 2;
    }

    TG_DEVICE constexpr int column_offset(int i) {
        return i / 4 * 8 + i % 2;
    }
};

/* The same share in bf16, which is also how a left factor is held in registers. */
struct tg_fragments {
    uint32_t pairs[tg_sums::COUNT / 2];
};

TG_DEVICE tg_fragments tg_rounded(const tg_sums &x) {
    tg_fragments result;
    TG_UNROLLED(i, tg_sums::COUNT / 2)
    result.pairs[i] = tg_floats_to_bf16(x.at[2 * i], x.at[2 * i + 1]);
    return result;
}

template <typename Combine> TG_DEVICE float tg_across_quad(float x, Combine combine) {
    x = combine(x, __shfl_xor_sync(~0U, x, 1));
    return combine(x, __shfl_xor_sync(~0U, x, 2));
}

TG_DEVICE uint32_t tg_chunk_address(uint32_t panel, int row, int chunk) {
    return panel + row * TG_PANEL_ROW_BYTES + ((chunk ^ row) & 7) * 16;
}

/* A row-major matrix in the card's memory. Its rows are whole, aligned chunks. */
struct tg_bf16_matrix {
    uint16_t *data;
    int pitch, rows, columns;
};

/* Starts to copy 64 rows into a tile, with zeros for all that lies outside the matrix. */
template <int Panels, int Threads>
TG_DEVICE void tg_fetch_tile(uint32_t tile, const tg_bf16_matrix &from, int first_row) {
    constexpr int ROWS_AT_ONCE = Threads / 8;
    int chunk = (int)(threadIdx.x % 8), row = (int)(threadIdx.x % Threads / 8);
    uint32_t to = tg_chunk_address(tile, row, chunk);
    TG_UNROLLED(turn, TG_TILE / ROWS_AT_ONCE) {
        int at = first_row + row + turn * ROWS_AT_ONCE;
        const uint16_t *source = from.data + chunk * TG_CHUNK + (int64_t)at * from.pitch;
        TG_UNROLLED(p, Panels)
        ptx::copy_async(to + p * TG_PANEL_BYTES + turn * ROWS_AT_ONCE * TG_PANEL_ROW_BYTES,
                        source + p * TG_TILE,
                        at < from.rows && p * TG_TILE + chunk * TG_CHUNK < from.columns);
    }
}

/* Writes a result, each row times its factor. It passes through the warp's own rows of a panel that
 * no product reads any more, so that the stores are whole chunks. */
TG_DEVICE void tg_store_sums(const tg_bf16_matrix &to, int first_row, int first_column,
                             const tg_sums &x, const float (&factors)[2], uint32_t panel) {
    TG_UNROLLED(pair, tg_sums::COUNT / 2) {
        int i = 2 * pair, half = tg_sums::half_of(i);
        ptx::store_shared(tg_chunk_address(panel, tg_sums::row(half), i / 4) +
                              2 * tg_sums::first_column(),
                          tg_floats_to_bf16(x.at[i] * factors[half], x.at[i + 1] * factors[half]));
    }
    __syncwarp();
    int chunk = tg_lane() % 8, column = first_column + chunk * TG_CHUNK;
    TG_UNROLLED(turn, 4) {
        int row = tg_first_row_of_warp() + 4 * turn + tg_lane() / 8;
        uint4 words = ptx::load_shared_words(tg_chunk_address(panel, row, chunk));
        if (first_row + row < to.rows && column < to.columns)
            *(uint4 *)(to.data + (int64_t)(first_row + row) * to.pitch + column) = words;
    }
}

/* A product goes through its terms 16 at a time. */
constexpr int TG_STEPS_IN_PANEL = 4;

/* For wgmma: the address, 1,024 bytes from one group of eight rows to the next, and the swizzle.
 * Addresses count in units of 16 bytes. */
TG_DEVICE uint64_t tg_descriptor(uint32_t tile, int offset) {
    constexpr uint64_t LAYOUT = (uint64_t)1 << 62 | (uint64_t)(TG_PANEL_ALIGNMENT / 16) << 32;
    return LAYOUT | (tile / 16 % 0x4000 + offset / 16);
}

TG_DEVICE void tg_load_left_factor(uint32_t *words, uint32_t panel, int step) {
    ptx::ldmatrix<false>(words, tg_chunk_address(panel, tg_first_row_of_warp() + tg_lane() % 16,
                                                 2 * step + tg_lane() / 16));
}

/* One step by mma. The terms run along the right factor's rows in its panel, or down its
 * columns. */
template <bool RunsDown>
TG_DEVICE void tg_step_by_warps(tg_sums &sums, const uint32_t *left, uint32_t panel, int step) {
    int lane = tg_lane();
    TG_UNROLLED(block, 4) {
        uint32_t right[4];
        ptx::ldmatrix<RunsDown>(
            right, RunsDown ? tg_chunk_address(panel, 16 * step + lane % 16, 2 * block + lane / 16)
                            : tg_chunk_address(panel, 16 * block + lane % 8 + lane / 16 * 8,
                                               2 * step + lane / 8 % 2));
        ptx::mma(sums.at + 8 * block, left, right);
        ptx::mma(sums.at + 8 * block + 4, left, right + 2);
    }
}

TG_DEVICE void tg_pin(tg_sums &x) {
    TG_UNROLLED(i, tg_sums::COUNT) ptx::pin(x.at[i]);
}

/* A tile that is the left factor of many products. If there are registers to spare, holding it in
 * them halves what the products read from shared memory. */
template <int Panels, bool IsHeld> struct tg_left_factor {
    uint32_t tile;
    tg_fragments held[IsHeld ? Panels : 1];

    /* The tile must have arrived in shared memory. */
    __device__ explicit tg_left_factor(uint32_t address) : tile(address) {
        if constexpr (IsHeld) {
            TG_UNROLLED(p, Panels) {
                TG_UNROLLED(step, TG_STEPS_IN_PANEL)
                tg_load_left_factor(held[p].pairs + 4 * step, tile + p * TG_PANEL_BYTES, step);
            }
        }
    }

    /* Starts sums = this x right^T. */
    __device__ __forceinline__ void times_transposed(uint32_t right, tg_sums &sums) const {
        if (!ptx::has_wgmma()) sums = {};
        ptx::wgmma_fence();
        TG_UNROLLED(p, Panels) {
            TG_UNROLLED(step, TG_STEPS_IN_PANEL) {
                int offset = p * TG_PANEL_BYTES + 32 * step;
                uint32_t loaded[4];
                const uint32_t *left = IsHeld ? held[IsHeld ? p : 0].pairs + 4 * step : loaded;
                if (!ptx::has_wgmma()) {
                    if (!IsHeld) tg_load_left_factor(loaded, tile + p * TG_PANEL_BYTES, step);
                    tg_step_by_warps<false>(sums, left, right + p * TG_PANEL_BYTES, step);
                } else if constexpr (IsHeld) {
                    ptx::wgmma<false>(sums.at, left, tg_descriptor(right, offset), offset > 0);
                } else {
                    ptx::wgmma(sums.at, tg_descriptor(tile, offset), tg_descriptor(right, offset),
                               offset > 0);
                }
            }
        }
        ptx::wgmma_commit();
    }
};

/* Starts sums += left x right, for each panel of the right factor. */
template <int Panels>
TG_DEVICE void tg_add_product(tg_sums (&sums)[Panels], tg_fragments &left, uint32_t right) {
    TG_UNROLLED(i, tg_sums::COUNT / 2) ptx::pin(left.pairs[i]);
    TG_UNROLLED(p, Panels) tg_pin(sums[p]);
    ptx::wgmma_fence();
    TG_UNROLLED(step, TG_STEPS_IN_PANEL) {
        TG_UNROLLED(p, Panels) {
            int offset = p * TG_PANEL_BYTES + 16 * step * TG_PANEL_ROW_BYTES;
            if (ptx::has_wgmma())
                ptx::wgmma<true>(sums[p].at, left.pairs + 4 * step, tg_descriptor(right, offset),
                                 true);
            else
                tg_step_by_warps<true>(sums[p], left.pairs + 4 * step, right + p * TG_PANEL_BYTES,
                                       step);
        }
    }
    ptx::wgmma_commit();
}

/* Waits for the product that makes these sums. `Later` products were started after it, and those
 * may go on running. */
template <int Later> TG_DEVICE void tg_await(tg_sums &sums) {
    ptx::wgmma_wait<Later>();
    tg_pin(sums);
}

template <int Later, int Panels> TG_DEVICE void tg_await(tg_sums (&sums)[Panels]) {
    ptx::wgmma_wait<Later>();
    TG_UNROLLED(p, Panels) tg_pin(sums[p]);
}

#endif
