/* Attention through cuDNN's fused kernels. Its engines recognize attention by matching a graph of
 * small ops against a pattern, so the two graphs here must not be simplified: the order of the
 * mask, the types of the transposes and a product with 1 are all part of the pattern.
 * tests/ops/gpu/test_cudnn_engines.c asks the real library whether they still match. */
#include "ops/attention/paths.h"

#ifdef TG_WITH_CUDNN

#include "ops/cache.h"
#include "ops/cuda/cudnn_graph.cuh"

#include <math.h>
#include <type_traits>

namespace {

using graph = tg_cudnn_graph;
using tensor = tg_graph_tensor;
using layout = tg_graph_layout;

/* Versions of cuDNN. The forward graph is known to match from 9.15.1 on. Before 9.25, every
 * deterministic backward engine writes the scores' gradient to memory, which is quadratic in the
 * sequence, so the backward graph is not even compiled. */
constexpr size_t OLDEST_FORWARD_VERSION = 91501, OLDEST_BACKWARD_VERSION = 92500;

enum { Q, K, V, Y, DY, DQ, DK, DV, OPERANDS };
enum { LOGSUMEXP = OPERANDS, MEAN_SLOPES, SCALE, HIDDEN, ONE };

/* Operands are [batch, head, row, column], with a group's members as neighbouring heads. */
struct problem {
    layout operands[OPERANDS];
    int64_t most_workspace;
    int32_t is_causal, is_backward;
};

struct builder {
    graph &g;
    const problem &p;
    const int64_t *of_q = p.operands[Q].dims;
    layout per_row = tg_dense_layout(of_q[0], of_q[1], of_q[2], 1);
    layout per_score = tg_dense_layout(of_q[0], of_q[1], of_q[2], p.operands[K].dims[2]);
    tensor q = operand(Q), transposed_k = transposed_operand(K), scale = g.scalar(SCALE);
    tensor logsumexp = g.in_memory(LOGSUMEXP, per_row, CUDNN_DATA_FLOAT);

    tensor operand(int port) {
        return g.in_memory(port, p.operands[port], CUDNN_DATA_BFLOAT16);
    }

    tensor transposed_operand(int port) {
        return g.in_memory(port, tg_transposed(p.operands[port]), CUDNN_DATA_BFLOAT16);
    }

    tensor transposed(const tensor &x) {
        return g.view(x, g.between_ops(tg_transposed(x.layout), CUDNN_DATA_BFLOAT16));
    }

    tensor scores() {
        return g.map(CUDNN_POINTWISE_MUL, g.product(q, transposed_k, g.between_ops(per_score)),
                     scale);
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
        g.map_into(logsumexp, CUDNN_POINTWISE_ADD, peaks, g.map(CUDNN_POINTWISE_LOG, totals));
        tensor weights = g.between_ops(per_score, CUDNN_DATA_BFLOAT16);
        g.map_into(weights, CUDNN_POINTWISE_DIV, powers, totals);
        tensor v = operand(V);
        g.product(weights, v, operand(Y));
    }

    /* A key's or a value's gradient, which is a sum over the members of its group. */
    void gradient_by_key(int port, const tensor &by_score, const tensor &by_query) {
        const int64_t *d = p.operands[port].dims;
        tensor result = operand(port), factor = transposed(by_score);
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
            g.map(CUDNN_POINTWISE_EXP, masked(g.map(CUDNN_POINTWISE_SUB, scores(), logsumexp)));
        gradient_by_key(DV, weights, dy);

        tensor transposed_v = transposed_operand(V);
        tensor slopes = g.product(dy, transposed_v, g.between_ops(per_score));
        slopes = g.map(CUDNN_POINTWISE_MUL, g.map(CUDNN_POINTWISE_SUB, slopes, means), weights);
        tensor dscores = g.map(CUDNN_POINTWISE_MUL, slopes, scale);
        gradient_by_key(DK, dscores, q);
        /* The product goes straight into dq. An f32 tensor in between would select the engine that
         * adds atomically. */
        tensor k = transposed(transposed_k);
        g.product(dscores, k, operand(DQ));
    }
};

bool prepare(const tg_call *call, void *shared, const void *key, void *value) {
    graph &g = *(graph *)value;
    g.dnn = (const tg_cudnn *)shared;
    const problem &p = *(const problem *)key;
    if (g.dnn->cudnnGetVersion() <
        (p.is_backward ? OLDEST_BACKWARD_VERSION : OLDEST_FORWARD_VERSION))
        return true;
    builder b = {g, p};
    if (p.is_backward)
        b.backward();
    else
        b.forward();
    return g.plan(call, p.most_workspace);
}

void release(void *value) {
    ((graph *)value)->release();
}

static_assert(std::has_unique_object_representations_v<problem> && std::is_trivial_v<graph>);
const tg_cache_kind graphs = {sizeof(tg_cudnn), tg_open_cudnn, tg_close_cudnn, sizeof(problem),
                              sizeof(graph),    prepare,       release};

/* A call, as a graph's key and its arguments. */
struct placement {
    const tg_attention_problem &p;
    problem key = {};
    tg_graph_arguments arguments = {};

    /* False if cuDNN cannot take the operand as it lies. */
    bool place(int port, const tg_heads &x, int64_t members, int64_t rows, int64_t columns) {
        layout &l = key.operands[port];
        l = {{p.batches, p.heads * members, rows, columns},
             {x.batch, members > 1 ? x.member : x.head, x.row, 1}};
        /* An axis of one element has no stride of its own, and cuDNN wants a plausible one. */
        if (l.dims[1] == 1) l.strides[1] = rows * x.row;
        if (l.dims[0] == 1) l.strides[0] = tg_max64(l.dims[1] * l.strides[1], rows * x.row);
        arguments.addresses[port] = x.data;
        int64_t span = columns;
        for (int d = 0; d < 3; d++) {
            if (l.strides[d] <= 0) return false;
            span += (l.dims[d] - 1) * l.strides[d];
        }
        return span <= INT32_MAX && (p.heads == 1 || members == 1 || x.head == members * x.member);
    }

    bool place_by_query(int port, const tg_heads &x, int64_t columns) {
        return place(port, x, p.members, p.queries, columns);
    }

    bool place_by_key(int port, const tg_heads &x, int64_t columns) {
        return place(port, x, 1, p.keys, columns);
    }

    bool place_logsumexp() {
        const tg_heads &x = p.logsumexp;
        arguments.addresses[LOGSUMEXP] = x.data;
        return (uintptr_t)x.data % TG_GRAPH_ALIGNMENT == 0 && x.row == 1 &&
               (p.members == 1 || x.member == p.queries) &&
               (p.heads == 1 || x.head == p.members * p.queries) &&
               (p.batches == 1 || x.batch == p.heads * p.members * p.queries);
    }

    bool place_all() {
        return place_by_query(Q, p.q, p.key_width) && place_by_key(K, p.k, p.key_width) &&
               place_by_key(V, p.v, p.value_width) && place_by_query(Y, p.y, p.value_width) &&
               place_logsumexp() &&
               (!p.is_gradient ||
                (place_by_query(DY, p.dy, p.value_width) && place_by_query(DQ, p.dq, p.key_width) &&
                 place_by_key(DK, p.dk, p.key_width) && place_by_key(DV, p.dv, p.value_width)));
    }
};

} // namespace

tg_attention_outcome tg_cudnn_attention(const tg_call *call, const tg_attention_problem *p) {
    placement placed = {*p};
    if (!placed.place_all()) return TG_ATTENTION_DECLINED;
    placed.key.most_workspace = tg_most_cudnn_workspace(p);
    placed.key.is_causal = p->is_causal;
    placed.key.is_backward = p->is_gradient;
    graph *g = (graph *)tg_call_cached(call, &graphs, &placed.key);
    if (!g) return TG_ATTENTION_FAILED;
    if (!g->has_engine()) return TG_ATTENTION_DECLINED;

    tg_graph_arguments &arguments = placed.arguments;
    arguments.numbers[SCALE] = (float)p->scale;
    arguments.numbers[HIDDEN] = -INFINITY;
    arguments.numbers[ONE] = 1;
    if (p->is_gradient) {
        int64_t rows = p->batches * p->heads * p->members * p->queries;
        arguments.addresses[MEAN_SLOPES] = tg_call_workspace(call, rows * (int64_t)sizeof(float));
        if (!arguments.addresses[MEAN_SLOPES]) return TG_ATTENTION_FAILED;
    }
    return g->launch(call, arguments) ? TG_ATTENTION_LAUNCHED : TG_ATTENTION_FAILED;
}

#else

tg_attention_outcome tg_cudnn_attention(const tg_call *, const tg_attention_problem *) {
    return TG_ATTENTION_DECLINED;
}

#endif
