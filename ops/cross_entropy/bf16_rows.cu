/* The losses of a chunk of bf16 logits, and their gradient in the logits' place.
 *
 * This is bound by memory, so a block takes a whole row and reads it once: it keeps a running
 * softmax as the row streams in, and holds the row in shared memory until the gradient can be
 * written. Two such blocks fit in a multiprocessor of a large card, so one loads while the other
 * stores. Of a longer row, only the rest is read again. */
#include "ops/cross_entropy/linear.h"
#include "ops/cuda/pack.cuh"
#include "ops/cuda/row_group.cuh"

#include <float.h>

extern __shared__ __align__(16) unsigned char tg_dynamic_shared[];

namespace {

using bf16 = tg_format<TG_BF16>;
constexpr int LANES = bf16::lanes;
using pack = tg_pack<uint32_t, LANES / 2>;

constexpr int MOST_THREADS = 512;
constexpr int LOADS_IN_FLIGHT = 4;

/* Every card since Ampere lets a block have 99 KiB of shared memory, of which join_block needs a
 * little. */
constexpr int MOST_HELD_PACKS = (99 * 1024 - 512) / sizeof(pack);

struct kernel_params {
    tg_matrices logits, x, weight;
    tg_elements labels;
    const float *scales;
    float *losses;
    int64_t label_stride, scale_stride, loss_stride;
    int64_t first_position; /* of the labels in their whole tensor */
    int64_t classes, ignored_label;
    int packs, held_packs;
    bool has_gradient;
    double smoothing;
    float cap, inverse_cap;
    tg_reporter reporter;
};

/* In two instructions, and within a few units in the last place of an f32. */
TG_DEVICE float fast_exp(float x) {
    x *= (float)M_LOG2E;
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return exp2f(x);
#endif
}

/* In one instruction. Its error of 2^-11 is less than that of rounding the logit to bf16. */
TG_DEVICE float fast_tanh(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return tanhf(x);
#endif
}

/* A logit under the soft cap, and the cap's slope there. The -inf of a masked logit stays. */
struct capped_logit {
    float value, slope;
};

template <bool Caps> TG_DEVICE capped_logit capped(const kernel_params &params, float x) {
    if constexpr (!Caps) return {x, 1};
    float ratio = fast_tanh(x * params.inverse_cap);
    return {x == -INFINITY ? x : params.cap * ratio, 1 - ratio * ratio};
}

TG_DEVICE tg_pack<float, LANES> widen(pack words) {
    return bf16::widen(tg_same_bits<tg_pack<uint16_t, LANES>>(words));
}

TG_DEVICE pack narrow(tg_pack<float, LANES> values) {
    return tg_same_bits<pack>(bf16::narrow(values));
}

struct row_figures {
    float largest; /* never -inf, so that it can be subtracted from -inf */
    float total;   /* of exp(x - largest) */
    float sum;
    float at_label;

    __device__ void raise_to(float bound) {
        total *= fast_exp(largest - bound);
        largest = bound;
    }

    __device__ void add(tg_pack<float, LANES> x) {
        float most = largest;
        TG_FOR_EACH_LANE(l, LANES) most = fmaxf(most, x.at[l]);
        raise_to(most);
        TG_FOR_EACH_LANE(l, LANES) total += fast_exp(x.at[l] - largest);
    }

    __device__ void join_warp() {
        auto plus = [](float a, float b) { return a + b; };
        raise_to(tg_warp_reduce(largest, [](float a, float b) { return fmaxf(a, b); }));
        total = tg_warp_reduce(total, plus);
        sum = tg_warp_reduce(sum, plus);
        at_label = tg_warp_reduce(at_label, plus);
    }

    __device__ void join_block() {
        __shared__ row_figures of_warps[MOST_THREADS / TG_WARP];
        unsigned lane = threadIdx.x % TG_WARP;
        join_warp();
        if (lane == 0) of_warps[threadIdx.x / TG_WARP] = *this;
        __syncthreads();
        *this = lane < blockDim.x / TG_WARP ? of_warps[lane] : row_figures{-FLT_MAX, 0, 0, 0};
        join_warp();
    }
};

/* Puts -inf at the label, whose logit is counted apart, and past the last class. */
TG_DEVICE pack mask(const kernel_params &params, pack words, int index, int64_t label) {
    if (index != (int)(label / LANES) && index != params.packs - 1) return words;
    int at_label = (int)min(label - (int64_t)index * LANES, (int64_t)LANES);
    int count = (int)min(params.classes - (int64_t)index * LANES, (int64_t)LANES);
    tg_pack<float, LANES> x = widen(words);
    TG_FOR_EACH_LANE(l, LANES) {
        if (l == at_label || l >= count) x.at[l] = -INFINITY;
    }
    return narrow(x);
}

/* Gives `visit` this thread's packs from `first` to `end`, with several loads in flight. */
template <typename Visit>
TG_DEVICE void read_packs(const pack *row, int first, int end, Visit visit) {
    for (int index = first; index < end; index += LOADS_IN_FLIGHT * (int)blockDim.x) {
        pack loaded[LOADS_IN_FLIGHT];
        TG_FOR_EACH_LANE(n, LOADS_IN_FLIGHT) {
            int at = index + n * (int)blockDim.x;
            loaded[n] = at < end ? row[at] : pack{};
        }
        TG_FOR_EACH_LANE(n, LOADS_IN_FLIGHT) {
            int at = index + n * (int)blockDim.x;
            if (at < end) visit(at, loaded[n]);
        }
    }
}

/* This thread's part of the dot product that gives the label's logit. The stored logit's rounding
 * to bf16 would go straight into the loss, so it is worked out again in f32. */
TG_DEVICE float share_of_logit(const kernel_params &params, int64_t row, int64_t label) {
    const tg_matrix &x = params.x.shape, &weight = params.weight.shape;
    const uint16_t *left = (const uint16_t *)params.x.data + row * x.row_stride;
    const uint16_t *right = (const uint16_t *)params.weight.data + label * weight.row_stride;
    float sum = 0;
    for (int64_t k = threadIdx.x; k < x.columns; k += blockDim.x)
        sum +=
            bf16::widen(left[k * x.column_stride]) * bf16::widen(right[k * weight.column_stride]);
    return sum;
}

TG_DEVICE void fill_row(const kernel_params &params, pack *logits, float filler) {
    tg_pack<float, LANES> all;
    TG_FOR_EACH_LANE(l, LANES) all.at[l] = filler;
    for (int index = (int)threadIdx.x; index < params.packs; index += (int)blockDim.x)
        logits[index] = narrow(all);
}

/* A thread reads and writes only its own packs, in the row and in shared memory alike. */
template <bool Smooths, bool Caps>
__global__ void __launch_bounds__(MOST_THREADS, 2)
    take_bf16_rows(TG_PARAMETER kernel_params params) {
    int64_t row = blockIdx.x;
    int thread = (int)threadIdx.x, threads = (int)blockDim.x;
    uint16_t *elements = (uint16_t *)params.logits.data + row * params.logits.shape.row_stride;
    pack *logits = (pack *)elements, *held = (pack *)tg_dynamic_shared;
    int64_t label =
        tg_load_integer(params.labels.data, params.labels.dtype, row * params.label_stride);
    float row_scale = params.scales[row * params.scale_stride];
    bool is_ignored = label == params.ignored_label;
    if (is_ignored || label < 0 || label >= params.classes) {
        float filler = is_ignored ? 0 : NAN;
        if (thread == 0 && !is_ignored)
            tg_report_fault(params.reporter, params.first_position + row, label);
        if (thread == 0) params.losses[row * params.loss_stride] = row_scale * filler;
        if (params.has_gradient) fill_row(params, logits, filler);
        return;
    }

    auto values_of = [&](pack words) {
        return tg_map<float>(widen(words), [&](float x) { return capped<Caps>(params, x).value; });
    };
    row_figures figures = {-FLT_MAX, 0, 0, 0};
    read_packs(logits, thread, params.packs, [&](int index, pack words) {
        if constexpr (Smooths) {
            tg_pack<float, LANES> x = values_of(words);
            TG_FOR_EACH_LANE(l, LANES) figures.sum += x.at[l];
        }
        words = mask(params, words, index, label);
        if (index < params.held_packs) held[index] = words;
        figures.add(values_of(words));
    });
    figures.at_label = share_of_logit(params, row, label);
    figures.join_block();
    float label_slope = 1;
    if constexpr (Caps) {
        float ratio = tanhf(figures.at_label * params.inverse_cap);
        figures.at_label = params.cap * ratio;
        label_slope = 1 - ratio * ratio;
    }
    figures.raise_to(fmaxf(figures.largest, figures.at_label));
    float label_weight = fast_exp(figures.at_label - figures.largest);
    figures.total += label_weight;

    if (params.has_gradient) {
        tg_row_slopes slopes =
            tg_slopes_of_row(figures.total, params.classes, params.smoothing, row_scale);
        float scale = (float)slopes.scale, spread = (float)slopes.spread;
        auto write = [&](int index, pack words) {
            logits[index] = narrow(tg_map<float>(widen(words), [&](float x) {
                capped_logit logit = capped<Caps>(params, x);
                return (fast_exp(logit.value - figures.largest) * scale - spread) * logit.slope;
            }));
        };
        /* The end of the row goes first, while it may still be in the cache. */
        int first_unheld = thread + (params.held_packs - thread + threads - 1) / threads * threads;
        read_packs(logits, first_unheld, params.packs,
                   [&](int index, pack words) { write(index, mask(params, words, index, label)); });
        for (int index = thread; index < params.held_packs; index += threads)
            write(index, held[index]);
        /* The stores above are of another type, so the compiler could move them past this one. */
        asm volatile("" ::: "memory");
        if ((int)(label / LANES) % threads == thread)
            elements[label] =
                bf16::narrow((label_weight * scale - spread - (float)slopes.pull) * label_slope);
    }
    if (thread == 0)
        params.losses[row * params.loss_stride] =
            (float)(row_scale * tg_row_loss(figures.largest, figures.total, figures.at_label,
                                            figures.sum, params.classes, params.smoothing));
}

} // namespace

bool tg_take_bf16_rows(const tg_chunk_loop *loop, const tg_chunk *chunk) {
    const tg_call *call = loop->call;
    const tg_view &labels = call->inputs[TG_LOSS_LABELS], &scales = call->inputs[TG_LOSS_SCALES];
    const tg_view &losses = call->outputs[0];
    auto first_of = [&](const tg_view &all) -> void * {
        return (char *)all.data +
               chunk->first_row * all.strides[0] * (int64_t)tg_dtype_size(all.dtype);
    };
    int64_t classes = call->inputs[TG_LOSS_WEIGHT].dims[0];
    int packs = (int)tg_ceil_div(classes, LANES);
    bool has_gradient = chunk->dlogits.data != nullptr;
    float cap = (float)call->args[TG_ARG_SOFT_CAP].number;
    kernel_params params = {chunk->logits,
                            chunk->x,
                            loop->weight,
                            {first_of(labels), labels.dtype},
                            (const float *)first_of(scales),
                            (float *)first_of(losses),
                            labels.strides[0],
                            scales.strides[0],
                            losses.strides[0],
                            labels.origin[0] + chunk->first_row,
                            classes,
                            call->args[TG_ARG_IGNORED_LABEL].integer,
                            packs,
                            has_gradient ? (int)tg_min64(packs, MOST_HELD_PACKS) : 0,
                            has_gradient,
                            call->args[TG_ARG_SMOOTHING].number,
                            cap,
                            cap > 0 ? 1 / cap : 0,
                            tg_reporter_of(call)};
    auto kernel = cap > 0 ? take_bf16_rows<false, true> : take_bf16_rows<false, false>;
    if (params.smoothing > 0)
        kernel = cap > 0 ? take_bf16_rows<true, true> : take_bf16_rows<true, false>;
    tg_grid grid = {(unsigned)chunk->logits.shape.rows,
                    tg_power_of_two(tg_max64(packs / LOADS_IN_FLIGHT, TG_WARP), MOST_THREADS),
                    params.held_packs * sizeof(pack)};
    return tg_cuda_succeeded(call, cudaFuncSetAttribute(kernel,
                                                        cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                        MOST_HELD_PACKS * sizeof(pack))) &&
           tg_launch(call, kernel, grid, params);
}
