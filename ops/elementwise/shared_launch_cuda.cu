/* One launch that rounds or sums many contiguous tensors. For small tensors that saves the
 * launches, which would take longer than the work. Each thread has 64 bytes of an input in flight,
 * so large ones go at the memory's rate. */
#include "ops/cuda/shared_launch.cuh"
#include "ops/elementwise/shared_launch.h"

namespace {

constexpr int BYTES_IN_FLIGHT = 64; /* for each thread and input */
constexpr int CHUNK = TG_THREADS * BYTES_IN_FLIGHT / (int)sizeof(float);

struct tensor_sum {
    const float *inputs[TG_MAX_INPUTS];
    void *result;
    int64_t count;
};

using shared_launch = tg_shared_launch<tensor_sum, TG_MOST_ELEMENTWISE_IN_LAUNCH>;

/* Result is float, or uint16_t for bf16. A pack of it is one 16-byte store. */
template <typename Result, bool IsWhole>
TG_DEVICE void add_chunk(const tensor_sum &tensor, int input_count, int64_t start) {
    constexpr int N = 16 / sizeof(Result);
    constexpr int PACKS = CHUNK / TG_THREADS / N;
    auto span = [&](int pack) { return tg_span_in_chunk<N>(start, pack, tensor.count); };
    tg_pack<float, N> sums[PACKS];
    TG_FOR_EACH_LANE(p, PACKS) sums[p] = tg_load_in_chunk<IsWhole, N>(tensor.inputs[0], span(p));
    if constexpr (std::is_same_v<Result, float>) {
        for (int i = 1; i < input_count; i++) {
            TG_FOR_EACH_LANE(p, PACKS) {
                tg_pack<float, N> terms = tg_load_in_chunk<IsWhole, N>(tensor.inputs[i], span(p));
                TG_FOR_EACH_LANE(l, N) sums[p].at[l] += terms.at[l];
            }
        }
        TG_FOR_EACH_LANE(p, PACKS)
        tg_store_in_chunk<IsWhole>((float *)tensor.result, span(p), sums[p]);
    } else {
        TG_FOR_EACH_LANE(p, PACKS) {
            tg_pack<uint32_t, N / 2> pairs;
            TG_FOR_EACH_LANE(l, N / 2)
            pairs.at[l] = tg_floats_to_bf16(sums[p].at[2 * l], sums[p].at[2 * l + 1]);
            tg_store_in_chunk<IsWhole>((Result *)tensor.result, span(p),
                                       tg_same_bits<tg_pack<Result, N>>(pairs));
        }
    }
}

template <typename Result>
__global__ void add_tensors(TG_PARAMETER shared_launch all, int input_count) {
    tg_launch_place place = tg_place_in(all);
    const tensor_sum &tensor = all.members[place.member];
    int64_t start = (int64_t)place.block * CHUNK;
    bool is_whole = start + CHUNK <= tensor.count && tg_is_aligned(tensor.result);
    for (int i = 0; i < input_count; i++) is_whole &= tg_is_aligned(tensor.inputs[i]);
    if (is_whole)
        add_chunk<Result, true>(tensor, input_count, start);
    else
        add_chunk<Result, false>(tensor, input_count, start);
}

} // namespace

bool tg_elementwise_cuda_shared_launch(const tg_call *calls, int count) {
    shared_launch all = {};
    for (const tg_call *call = calls; call < calls + count; call++) {
        tensor_sum tensor = {{}, call->outputs[0].data, tg_view_count(&call->outputs[0])};
        for (int i = 0; i < call->input_count; i++)
            tensor.inputs[i] = (const float *)call->inputs[i].data;
        all.add(tensor, tg_ceil_div(tensor.count, CHUNK));
    }
    auto kernel = calls->outputs[0].dtype == TG_F32 ? add_tensors<float> : add_tensors<uint16_t>;
    return tg_launch(calls, kernel, all.grid(), all, calls->input_count);
}
