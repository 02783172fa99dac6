/* Optimizer updates on a GPU. An update reads and writes each array once, so it is limited by
 * memory or, for small tensors, by the launch. Contiguous f32 tensors therefore share a launch and
 * move in 16-byte accesses. A general kernel takes all other tensors. */
#include "ops/cuda/shared_launch.cuh"
#include "ops/update/update.h"

namespace {

/* each is its count of results */
enum optimizer { PLAIN_SGD = 1, SGD_WITH_VELOCITY = 2, ADAM = 3 };

constexpr int argument_count(int states) {
    return states == ADAM ? (int)TG_ADAM_ARGS : (int)TG_SGD_ARGS;
}

template <int States, typename real>
TG_DEVICE void step_pack(const real *k, real scale, tg_pack<real> gradient,
                         tg_pack<real> (&state)[ADAM]) {
    TG_FOR_EACH_LANE(l, TG_LANES) {
        real g = gradient.at[l] * scale;
        if constexpr (States == ADAM)
            TG_ADAM_STEP(k, g, state[0].at[l], state[1].at[l], state[2].at[l]);
        else
            TG_SGD_STEP(k, g, state[0].at[l], state[1].at[l]);
    }
}

template <int States, typename real>
TG_DEVICE void take_arguments(real (&k)[TG_ADAM_ARGS], const real *given, const real *factors) {
    TG_FOR_EACH_LANE(a, TG_ADAM_ARGS) k[a] = given[a];
    if (States == ADAM && TG_TAKES_FACTORS(k)) {
        k[TG_ADAM_STEP_SIZE] = factors[TG_FACTOR_STEP_SIZE];
        k[TG_ADAM_CORRECTION2] = factors[TG_FACTOR_CORRECTION2];
    }
}

/* A thread asks for two packs of each array before it uses any, which keeps the memory busy during
 * the divisions and square roots. */
constexpr int PACKS = 2;
constexpr int CHUNK = TG_THREADS * PACKS * TG_LANES;

struct tensor_update {
    float *results[ADAM];
    const float *old[ADAM];
    const float *gradient;
    const float *scale;
    int64_t count;
    float k[TG_ADAM_ARGS];
};

using shared_launch = tg_shared_launch<tensor_update, TG_MOST_UPDATES_IN_LAUNCH>;

template <int States, bool IsWhole>
TG_DEVICE void step_chunk(const tensor_update &tensor, int64_t start) {
    tg_pack<float> gradients[PACKS];
    tg_pack<float> states[PACKS][ADAM] = {};
    TG_FOR_EACH_LANE(p, PACKS) {
        tg_span span = tg_span_in_chunk(start, p, tensor.count);
        gradients[p] = tg_load_in_chunk<IsWhole>(tensor.gradient, span);
        TG_FOR_EACH_LANE(s, States) states[p][s] = tg_load_in_chunk<IsWhole>(tensor.old[s], span);
    }
    float scale = *tensor.scale;
    float k[TG_ADAM_ARGS];
    take_arguments<States>(k, tensor.k, tensor.scale);
    TG_FOR_EACH_LANE(p, PACKS) {
        tg_span span = tg_span_in_chunk(start, p, tensor.count);
        if (isfinite(scale)) step_pack<States>(k, scale, gradients[p], states[p]);
        TG_FOR_EACH_LANE(s, States)
        tg_store_in_chunk<IsWhole>(tensor.results[s], span, states[p][s]);
    }
}

template <int States> __global__ void step_tensors(TG_PARAMETER shared_launch all) {
    tg_launch_place place = tg_place_in(all);
    const tensor_update &tensor = all.members[place.member];
    int64_t start = (int64_t)place.block * CHUNK;
    bool is_whole = start + CHUNK <= tensor.count && tg_is_aligned(tensor.gradient);
    TG_FOR_EACH_LANE(s, States)
    is_whole &= tg_is_aligned(tensor.old[s]) && tg_is_aligned(tensor.results[s]);
    if (is_whole)
        step_chunk<States, true>(tensor, start);
    else
        step_chunk<States, false>(tensor, start);
}

template <int States> bool update_tensors(const tg_call *calls, int count) {
    shared_launch all = {};
    for (const tg_call *call = calls; call < calls + count; call++) {
        tensor_update tensor = {};
        for (int s = 0; s < States; s++) {
            tensor.results[s] = (float *)call->outputs[s].data;
            tensor.old[s] = (const float *)call->inputs[TG_UPDATE_STATE + s].data;
        }
        tensor.gradient = (const float *)call->inputs[TG_UPDATE_GRADIENT].data;
        tensor.scale = (const float *)call->inputs[TG_UPDATE_SCALE].data;
        tensor.count = tg_view_count(&call->outputs[0]);
        for (int a = 0; a < argument_count(States); a++) tensor.k[a] = (float)call->args[a].number;
        all.add(tensor, tg_ceil_div(tensor.count, CHUNK));
    }
    return tg_launch(calls, step_tensors<States>, all.grid(), all);
}

/* For tensors of any layout and either type. The views are the results, the gradient and the old
 * state, in that order. */
template <typename real, int States> struct kernel_params {
    tg_walk<2 * States + 1> walk;
    real *views[2 * States + 1];
    tg_elements scale;
    real k[TG_MAX_ARGS];
};

template <typename real, int States>
__global__ void step(TG_PARAMETER kernel_params<real, States> params) {
    double scale = tg_load_double(params.scale.data, params.scale.dtype, 0);
    real k[TG_ADAM_ARGS];
    take_arguments<States>(k, params.k, (const real *)params.scale.data);
    TG_FOR_EACH_ITEM(item, params.walk.items) {
        tg_item_place place = tg_locate(params.walk, item);
        tg_pack<real> gradient =
            tg_load(params.views[States], tg_span_in(params.walk, States, place));
        tg_pack<real> state[ADAM] = {};
        TG_FOR_EACH_LANE(s, States)
        state[s] =
            tg_load(params.views[States + 1 + s], tg_span_in(params.walk, States + 1 + s, place));
        if (isfinite(scale)) step_pack<States>(k, (real)scale, gradient, state);
        TG_FOR_EACH_LANE(s, States)
        tg_store(params.views[s], tg_span_in(params.walk, s, place), state[s]);
    }
}

template <typename real, int States> bool update_as(const tg_call *call) {
    kernel_params<real, States> params = {};
    tg_view views[2 * States + 1];
    for (int v = 0; v < 2 * States + 1; v++) {
        views[v] = v < States ? call->outputs[v] : call->inputs[TG_UPDATE_GRADIENT + v - States];
        params.views[v] = (real *)views[v].data;
    }
    tg_loop loop;
    tg_loop_init(&loop, views, views + 1, 2 * States);
    params.walk = tg_walk_of<2 * States + 1>(loop, TG_LANES);
    params.scale = tg_elements_of(call->inputs[TG_UPDATE_SCALE]);
    for (int a = 0; a < argument_count(States); a++) params.k[a] = (real)call->args[a].number;
    return tg_launch(call, step<real, States>, tg_grid_for(params.walk.items), params);
}

template <int States> bool update(const tg_call *call) {
    if (tg_update_sharing_limit(call) > 0) return update_tensors<States>(call, 1);
    return call->outputs[0].dtype == TG_F64 ? update_as<double, States>(call)
                                            : update_as<float, States>(call);
}

__global__ void count_step(tg_step_count count) {
    tg_advance_step_count(count);
}

} // namespace

bool tg_count_step_cuda(const tg_call *call) {
    return tg_launch(call, count_step, tg_grid{1, 1, 0}, tg_step_count_of(call));
}

bool tg_sgd_cuda(const tg_call *call) {
    return call->output_count == PLAIN_SGD ? update<PLAIN_SGD>(call)
                                           : update<SGD_WITH_VELOCITY>(call);
}

bool tg_adam_cuda(const tg_call *call) {
    return update<ADAM>(call);
}

bool tg_sgd_cuda_shared_launch(const tg_call *calls, int count) {
    return calls->output_count == PLAIN_SGD ? update_tensors<PLAIN_SGD>(calls, count)
                                            : update_tensors<SGD_WITH_VELOCITY>(calls, count);
}

bool tg_adam_cuda_shared_launch(const tg_call *calls, int count) {
    return update_tensors<ADAM>(calls, count);
}
