/* cuDNN's attention engines recognize graphs of small ops by their form. So the two graphs here are
 * not free to be simplified: the order of the mask, the types of the transposes and a product with
 * 1 are all part of the pattern. tests/gpu/engines.c asks the real library whether it still
 * matches.
 *
 * The backward graph needs the forward one's result and statistics. The op keeps neither, so its
 * gradient runs both graphs. */
#include "ops/attention/fused.h"

#include <atomic>

static std::atomic<int64_t> calls_served;

int64_t tg_fused_attention_calls(void) {
    return calls_served;
}

#ifdef TG_WITH_CUDNN

#include "ops/cache.h"
#include "ops/cuda/cudnn_graph.cuh"

#include <math.h>
#include <type_traits>

namespace {

using graph = tg_cudnn_graph;
using tensor = tg_graph_tensor;
using layout = tg_graph_layout;

/* Until this release, the backward pass needs a further mask where the keys end inside a block. */
constexpr size_t OLDEST_VERSION = 91501;
constexpr int64_t WIDEST_HEAD = 128;
constexpr int64_t GRAIN = TG_GRAPH_ALIGNMENT / sizeof(uint16_t);

/* The backward engines that sum in a fixed order write out the scores' gradient, in bf16 and
 * in whole blocks. */
constexpr int64_t MOST_SCORES = 1 << 27;
constexpr int64_t BLOCK = 128;

enum { Q, K, V, Y, DY, DQ, DK, DV, OPERANDS };
enum { LOG_TOTALS = OPERANDS, MEAN_SLOPES, SCALE, HIDDEN, ONE };

/* Operands are [batch, head, row, column], with a group's members as neighbouring heads. */
struct problem {
    layout operands[OPERANDS];
    int32_t is_causal, is_backward;
};

struct builder {
    graph &g;
    const problem &p;
    const int64_t *of_q = p.operands[Q].dims;
    layout per_row = tg_dense_layout(of_q[0], of_q[1], of_q[2], 1);
    layout per_score = tg_dense_layout(of_q[0], of_q[1], of_q[2], p.operands[K].dims[2]);
    tensor q = operand(Q), turned_k = turned_operand(K), scale = g.scalar(SCALE);
    tensor log_totals = g.in_memory(LOG_TOTALS, per_row, CUDNN_DATA_FLOAT);

    tensor operand(int port) {
        return g.in_memory(port, p.operands[port], CUDNN_DATA_BFLOAT16);
    }

    tensor turned_operand(int port) {
        return g.in_memory(port, tg_transposed(p.operands[port]), CUDNN_DATA_BFLOAT16);
    }

    tensor turned(const tensor &x) {
        return g.view(x, g.between_ops(tg_transposed(x.layout), CUDNN_DATA_BFLOAT16));
    }

    tensor scores() {
        return g.map(CUDNN_POINTWISE_MUL, g.product(q, turned_k, g.between_ops(per_score)), scale);
    }

    tensor masked(const tensor &x) {
        if (!p.is_causal) return x;
        tensor query = g.index_along(2, x), key = g.index_along(3, x);
        tensor is_seen = g.map(CUDNN_POINTWISE_CMP_GE, query, key);
        return g.map(CUDNN_POINTWISE_BINARY_SELECT, x, g.scalar(HIDDEN), is_seen);
    }

    void forward() {
        tensor x = masked(scores());
        tensor peaks = g.reduce(CUDNN_REDUCE_TENSOR_MAX, x, g.between_ops(per_row));
        tensor powers = g.map(CUDNN_POINTWISE_EXP, g.map(CUDNN_POINTWISE_SUB, x, peaks));
        tensor totals = g.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, g.between_ops(per_row));
        g.map_into(log_totals, CUDNN_POINTWISE_ADD, peaks, g.map(CUDNN_POINTWISE_LOG, totals));
        tensor weights = g.between_ops(per_score, CUDNN_DATA_BFLOAT16);
        g.map_into(weights, CUDNN_POINTWISE_DIV, powers, totals);
        tensor v = operand(V);
        g.product(weights, v, operand(Y));
    }

    /* A key's or a value's gradient, which is a sum over the members of its group. */
    void gradient_by_key(int port, const tensor &by_score, const tensor &by_query) {
        const int64_t *d = p.operands[port].dims;
        tensor result = operand(port), factor = turned(by_score);
        if (d[1] == of_q[1]) {
            g.product(factor, by_query, result);
            return;
        }
        tensor each =
            g.between_ops(tg_dense_layout(d[0], of_q[1], d[2], d[3]), CUDNN_DATA_BFLOAT16);
        g.reduce(CUDNN_REDUCE_TENSOR_ADD, g.product(factor, by_query, each), result);
    }

    void backward() {
        tensor dy = operand(DY);
        tensor terms = g.map(CUDNN_POINTWISE_MUL, dy, operand(Y));
        tensor sums = g.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, g.between_ops(per_row));
        tensor means = g.in_memory(MEAN_SLOPES, per_row, CUDNN_DATA_FLOAT);
        g.map_into(means, CUDNN_POINTWISE_MUL, sums, g.scalar(ONE));

        tensor weights =
            g.map(CUDNN_POINTWISE_EXP, masked(g.map(CUDNN_POINTWISE_SUB, scores(), log_totals)));
        gradient_by_key(DV, weights, dy);

        tensor turned_v = turned_operand(V);
        tensor slopes = g.product(dy, turned_v, g.between_ops(per_score));
        slopes = g.map(CUDNN_POINTWISE_MUL, g.map(CUDNN_POINTWISE_SUB, slopes, means), weights);
        tensor dscores = g.map(CUDNN_POINTWISE_MUL, slopes, scale);
        gradient_by_key(DK, dscores, q);
        /* Straight into dq. An f32 tensor between would ask for the engine that adds atomically. */
        tensor k = turned(turned_k);
        g.product(dscores, k, operand(DQ));
    }
};

bool open_library(const tg_call *call, void *shared) {
    if (!tg_open_cudnn(call, shared)) return false;
    size_t version = ((const tg_cudnn *)shared)->cudnnGetVersion();
    return version >= OLDEST_VERSION ||
           tg_call_fail(
               call, TG_ERROR_DEVICE,
               "TILEGRAD_CUDNN_ATTENTION needs cuDNN 9.15.1 or later, and this is %zu.%zu.%zu",
               version / 10000, version / 100 % 100, version % 100);
}

bool prepare(const tg_call *call, void *shared, const void *key, void *value) {
    graph &g = *(graph *)value;
    g.dnn = (const tg_cudnn *)shared;
    builder b = {g, *(const problem *)key};
    if (b.p.is_backward)
        b.backward();
    else
        b.forward();
    return g.plan(call);
}

void release(void *value) {
    ((graph *)value)->release();
}

static_assert(std::has_unique_object_representations_v<problem> && std::is_trivial_v<graph>);
const tg_cache_kind graphs = {sizeof(tg_cudnn), open_library, tg_close_cudnn, sizeof(problem),
                              sizeof(graph),    prepare,      release};

/* Some key heads of some batches, which are launched together. */
struct part {
    const tg_attention_problem &whole;
    int64_t first_batch, batches, first_head, heads;
    problem backward = {};
    tg_graph_arguments arguments = {};

    /* False if cuDNN cannot take the operand as it lies. */
    bool place(int port, const tg_heads &x, int64_t members, int64_t rows, int64_t columns) {
        layout &l = backward.operands[port];
        l = {{batches, heads * members, rows, columns},
             {x.batch, members > 1 ? x.member : x.head, x.row, 1}};
        /* An axis of one element has no stride of its own, and cuDNN wants a plausible one. */
        if (l.dims[1] == 1) l.strides[1] = rows * x.row;
        if (l.dims[0] == 1) l.strides[0] = tg_max64(l.dims[1] * l.strides[1], rows * x.row);
        void *first = (uint16_t *)x.data + first_batch * x.batch + first_head * x.head;
        arguments.addresses[port] = first;
        int64_t span = columns;
        for (int d = 0; d < 3; d++) {
            if (l.strides[d] <= 0 || l.strides[d] % GRAIN != 0) return false;
            span += (l.dims[d] - 1) * l.strides[d];
        }
        return (uintptr_t)first % TG_GRAPH_ALIGNMENT == 0 && span <= INT32_MAX &&
               (heads == 1 || members == 1 || x.head == members * x.member);
    }

    bool place_by_query(int port, const tg_heads &x, int64_t columns) {
        return place(port, x, whole.members, whole.queries, columns);
    }

    bool place_by_key(int port, const tg_heads &x, int64_t columns) {
        return place(port, x, 1, whole.keys, columns);
    }

    /* The operands that are the op's own. */
    bool place_all(bool is_gradient) {
        const tg_attention_problem &p = whole;
        return place_by_query(Q, p.q, p.key_width) && place_by_key(K, p.k, p.key_width) &&
               place_by_key(V, p.v, p.value_width) &&
               place_by_query(is_gradient ? DY : Y, p.y, p.value_width) &&
               (!is_gradient ||
                (place_by_query(DQ, p.dq, p.key_width) && place_by_key(DK, p.dk, p.key_width) &&
                 place_by_key(DV, p.dv, p.value_width)));
    }

    /* What passes from the forward graph to the backward one. */
    bool place_workspace(const tg_call *call, bool is_gradient) {
        int64_t all_heads = heads * whole.members, width = whole.value_width;
        int64_t rows = batches * all_heads * whole.queries;
        int64_t per_row = tg_round_up(rows * (int64_t)sizeof(float), TG_ALIGNMENT);
        int64_t of_y = is_gradient ? rows * width * (int64_t)sizeof(uint16_t) : 0;
        char *memory = (char *)tg_call_workspace(call, 2 * per_row + of_y);
        if (!memory) return false;
        arguments.addresses[LOG_TOTALS] = memory;
        arguments.addresses[MEAN_SLOPES] = memory + per_row;
        if (!is_gradient) return true;
        arguments.addresses[Y] = memory + 2 * per_row;
        int64_t pitch = all_heads * width;
        backward.operands[Y] = {{batches, all_heads, whole.queries, width},
                                {whole.queries * pitch, width, pitch, 1}};
        return true;
    }

    tg_fused_result attend(const tg_call *call, bool is_gradient) {
        if (!place_all(is_gradient)) return TG_FUSED_DECLINED;
        if (!place_workspace(call, is_gradient)) return TG_FUSED_FAILED;
        arguments.numbers[SCALE] = (float)whole.scale;
        arguments.numbers[HIDDEN] = -INFINITY;
        arguments.numbers[ONE] = 1;
        problem forward = {};
        for (int port = Q; port <= Y; port++) forward.operands[port] = backward.operands[port];
        forward.is_causal = backward.is_causal = whole.is_causal;
        backward.is_backward = true;

        const problem *passes[] = {&forward, &backward};
        /* Nothing is launched until every pass is known to have an engine. */
        for (int pass = is_gradient; pass >= 0; pass--) {
            const graph *g = (const graph *)tg_call_cached(call, &graphs, passes[pass]);
            if (!g) return TG_FUSED_FAILED;
            if (!g->has_engine()) return TG_FUSED_DECLINED;
        }
        for (int pass = 0; pass <= is_gradient; pass++) {
            graph *g = (graph *)tg_call_cached(call, &graphs, passes[pass]);
            if (!g || !g->launch(call, arguments)) return TG_FUSED_FAILED;
        }
        return TG_FUSED_LAUNCHED;
    }
};

/* Its dropout would keep other weights than the CPU's. A cache that is filling would need a new
 * plan for each length. Its causal mask starts at the first key, and it takes a row's peak before
 * it scales. */
bool suits(const tg_attention_problem &p) {
    auto is_fit = [](int64_t width) {
        return width > 0 && width <= WIDEST_HEAD && width % GRAIN == 0;
    };
    return p.dtype == TG_BF16 && !p.drops && !p.mask.data && p.keys == p.all_keys &&
           (!p.is_causal || p.queries == p.keys) && (float)p.scale > 0 && is_fit(p.key_width) &&
           is_fit(p.value_width) && p.queries > 1 && p.keys > 1 &&
           p.batches * p.heads * p.members > 0;
}

/* The size of the fewest even parts that are no larger than `most`. */
int64_t even_share(int64_t count, int64_t most) {
    return tg_ceil_div(count, tg_ceil_div(count, tg_max64(most, 1)));
}

} // namespace

tg_fused_result tg_fused_attention(const tg_call *call, const tg_attention_problem *problem) {
    const tg_attention_problem &p = *problem;
    if (!tg_wants_fused_attention() || !suits(p)) return TG_FUSED_DECLINED;
    bool is_gradient = call->output_count > 1;
    int64_t scores = p.members * tg_round_up(p.queries, BLOCK) * tg_round_up(p.keys, BLOCK);
    int64_t most_heads = is_gradient ? MOST_SCORES / scores : p.batches * p.heads;
    if (most_heads == 0) return TG_FUSED_DECLINED;
    int64_t heads = even_share(p.heads, most_heads);
    int64_t batches = even_share(p.batches, most_heads / p.heads);
    for (int64_t batch = 0; batch < p.batches; batch += batches) {
        for (int64_t head = 0; head < p.heads; head += heads) {
            part next = {p, batch, tg_min64(batches, p.batches - batch), head,
                         tg_min64(heads, p.heads - head)};
            tg_fused_result result = next.attend(call, is_gradient);
            if (result != TG_FUSED_LAUNCHED) return result;
        }
    }
    calls_served++;
    return TG_FUSED_LAUNCHED;
}

#else

tg_fused_result tg_fused_attention(const tg_call *call, const tg_attention_problem *) {
    if (!tg_wants_fused_attention()) return TG_FUSED_DECLINED;
    tg_call_fail(call, TG_ERROR_DEVICE,
                 "TILEGRAD_CUDNN_ATTENTION needs cuDNN 9, which this build was made without");
    return TG_FUSED_FAILED;
}

#endif
