#include "ops/cuda/pack.cuh"
#include "ops/update/update.h"

namespace {

enum optimizer { PLAIN_SGD = 1, SGD_WITH_VELOCITY = 2, ADAM = 3 }; /* its count of results */

/* The views are the results, the gradient and the old state, in that order. */
template <typename real, int States> struct job {
    tg_walk<2 * States + 1> walk;
    real *views[2 * States + 1];
    tg_elements scale;
    real k[TG_MAX_ARGS];
};

template <typename real, int States> __global__ void step(TG_PARAMETER job<real, States> j) {
    double scale = tg_load_double(j.scale.data, j.scale.dtype, 0);
    TG_FOR_EACH_ITEM(item, j.walk.items) {
        tg_item_place place = tg_locate(j.walk, item);
        tg_pack<real> gradient = tg_load(j.views[States], tg_span_in(j.walk, States, place));
        tg_pack<real> state[ADAM] = {};
        TG_FOR_EACH_LANE(s, States)
        state[s] = tg_load(j.views[States + 1 + s], tg_span_in(j.walk, States + 1 + s, place));
        if (isfinite(scale)) {
            TG_FOR_EACH_LANE(l, TG_LANES) {
                real g = gradient.at[l] * (real)scale;
                if constexpr (States == ADAM)
                    TG_ADAM_STEP(j.k, g, state[0].at[l], state[1].at[l], state[2].at[l]);
                else
                    TG_SGD_STEP(j.k, g, state[0].at[l], state[1].at[l]);
            }
        }
        TG_FOR_EACH_LANE(s, States) tg_store(j.views[s], tg_span_in(j.walk, s, place), state[s]);
    }
}

template <typename real, int States> bool update_as(const tg_call *call) {
    job<real, States> j = {};
    tg_view views[2 * States + 1];
    for (int v = 0; v < 2 * States + 1; v++) {
        views[v] = v < States ? call->outputs[v] : call->inputs[TG_UPDATE_GRADIENT + v - States];
        j.views[v] = (real *)views[v].data;
    }
    tg_loop loop;
    tg_loop_init(&loop, views, views + 1, 2 * States);
    j.walk = tg_walk_of<2 * States + 1>(loop, TG_LANES);
    j.scale = tg_elements_of(call->inputs[TG_UPDATE_SCALE]);
    for (int a = 0; a < (States == ADAM ? (int)TG_ADAM_ARGS : (int)TG_SGD_ARGS); a++)
        j.k[a] = (real)call->args[a].number;
    return tg_launch(call, step<real, States>, tg_grid_for(j.walk.items), j);
}

template <int States> bool update(const tg_call *call) {
    return call->outputs[0].dtype == TG_F64 ? update_as<double, States>(call)
                                            : update_as<float, States>(call);
}

} // namespace

bool tg_sgd_cuda(const tg_call *call) {
    return call->output_count == PLAIN_SGD ? update<PLAIN_SGD>(call)
                                           : update<SGD_WITH_VELOCITY>(call);
}

bool tg_adam_cuda(const tg_call *call) {
    return update<ADAM>(call);
}
