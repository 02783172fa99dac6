/* The backward pass of fused attention, in two launches, which both work the weights out again from
 * the queries' logsumexp. With P for the weights, and m for the mean of a query's dP under them:
 *
 *   dP = dy v^T    dS = P (dP - m)    dq = scale dS k    dk = scale dS^T q    dv = P^T dy
 *
 * A soft cap multiplies dS by 1 - tanh^2.
 *
 * dq is a sum over keys, and dk and dv are sums over queries. One launch would have to add to one
 * of them atomically, in an order that varies. Two cost seven products in place of five, but each
 * sum stays in one warpgroup's registers, so the bits are always the same. */
#include "ops/attention/flash.cuh"

namespace flash {
namespace {

/* The *row terms* that the first launch leaves for the second: for each tile of queries, their
 * logsumexp in base 2 and then their means m. Those of queries past the end are zero. */
constexpr int TERMS_OF_TILE = 2 * TG_TILE;
constexpr int TERMS_BYTES = TERMS_OF_TILE * sizeof(float);
static_assert(TG_FLASH_TILE == TG_TILE);

TG_DEVICE float *terms_of(const kernel_params &params, int64_t head_of_queries, int first_query) {
    int tiles = ((int)params.p.queries + TG_TILE - 1) / TG_TILE;
    return params.row_terms + (head_of_queries * tiles + first_query / TG_TILE) * TERMS_OF_TILE;
}

/* A query's m equals the dot product of its y and dy, which needs no scores. The four lanes that
 * hold the query's row work it out together. */
template <int Panels> TG_DEVICE float mean_slope(const head &h, int query) {
    const tg_attention_problem &p = h.p;
    const uint16_t *y = h.matrix(p.y, 0, 0).data + query * p.y.row;
    const uint16_t *dy = h.matrix(p.dy, 0, 0).data + query * p.dy.row;
    float sum = 0;
    TG_UNROLLED(turn, 2 * Panels) {
        int column = (4 * turn + tg_lane() % 4) * TG_CHUNK;
        bool exists = query < p.queries && column < p.value_width;
        uint4 a = exists ? *(const uint4 *)(y + column) : uint4{};
        uint4 b = exists ? *(const uint4 *)(dy + column) : uint4{};
        const uint32_t as[] = {a.x, a.y, a.z, a.w}, bs[] = {b.x, b.y, b.z, b.w};
        TG_UNROLLED(w, 4) {
            sum += __uint_as_float(as[w] << 16) * __uint_as_float(bs[w] << 16);
            sum += __uint_as_float(as[w] & 0xFFFF0000) * __uint_as_float(bs[w] & 0xFFFF0000);
        }
    }
    return tg_across_quad(sum, [](float a, float b) { return a + b; });
}

template <typename Shape, variant Variant>
__global__ void __launch_bounds__(Shape::THREADS, Shape::BLOCKS)
    differentiate_queries(TG_PARAMETER kernel_params params) {
    constexpr bool FILTERS = Variant != PLAIN;
    const tg_attention_problem &p = params.p;
    const place own = place_of_block(params);
    const head h = head_of_queries(p, own.unit);
    const int first_of_block = ((int)params.blocks_in_unit - 1 - own.order) * Shape::ROWS;
    const uint32_t queries = shared_memory() + warpgroup() * 2 * Shape::TILE_BYTES;
    const uint32_t upstream = queries + Shape::TILE_BYTES;
    key_stream<Shape> keys(h, first_of_block,
                           shared_memory() + Shape::GROUPS * 2 * Shape::TILE_BYTES,
                           turn_taker<Shape>(params));
    tile<false> t = {first_of_block + warpgroup() * TG_TILE, keys.next_key};
    const range by_any = t.seen_by_any(h, t.first_row, TG_TILE);
    const range by_all = t.seen_by_all(h, t.first_row);
    const tile<false>::lane_ranges by_lane(h, t.first_row);

    tg_fetch_tile<Shape::PANELS, TG_WARPGROUP>(queries, h.matrix(p.q, p.queries, p.key_width),
                                               t.first_row);
    tg_fetch_tile<Shape::PANELS, TG_WARPGROUP>(upstream, h.matrix(p.dy, p.queries, p.value_width),
                                               t.first_row);
    keys.fetch(0);
    float shifts[2], means[2];
    TG_UNROLLED(half, 2) {
        int query = t.first_row + tg_sums::row(half);
        shifts[half] = query < p.queries ? h.logsumexp(query) * LOG2_E : 0;
        means[half] = mean_slope<Shape::PANELS>(h, query);
    }
    if (tg_sums::first_column() == 0 && t.first_row < p.queries) {
        float *terms = terms_of(params, own.unit, t.first_row);
        TG_UNROLLED(half, 2) {
            terms[tg_sums::row(half)] = shifts[half];
            terms[TG_TILE + tg_sums::row(half)] = means[half];
        }
    }
    wait_for_tiles();
    const typename Shape::left_factor q(queries), dy(upstream);
    const float scale = params.to_exponent, keep_scale = FILTERS ? (float)p.keep_scale : 1;
    tg_sums dq[Shape::PANELS] = {};
    stream(
        params, keys.count, [&](int stage) { keys.fetch(stage); },
        [&](int stage) {
            if (t.meets(by_any)) {
                const filter<false, FILTERS> f(h, t);
                tg_sums x, slopes;
                q.times_transposed(keys.keys(stage), x);
                keys.turns.bring(keys.values(stage), keys.v, t.first_column);
                dy.times_transposed(keys.values(stage), slopes);
                tg_await<1>(x);
                cap<Variant>(params, x);
                if (!t.lies_in(by_all)) t.hide_unseen(by_lane, x);
                f.hide(p, x);
                TG_UNROLLED(i, tg_sums::COUNT)
                x.at[i] = ptx::exp2(fmaf(x.at[i], scale, -shifts[tg_sums::half_of(i)])) *
                          slope_of_cap<Variant>(x.at[i]);
                tg_pin(x);
                tg_await<0>(slopes);
                TG_UNROLLED(i, tg_sums::COUNT)
                x.at[i] *= f.drop(i, slopes.at[i]) * keep_scale - means[tg_sums::half_of(i)];
                tg_fragments dscores = tg_rounded(x);
                keys.turns.bring(keys.keys(stage), keys.k, t.first_column);
                tg_add_product(dq, dscores, keys.keys(stage));
                tg_await<0>(dq);
            }
            t.first_column += TG_TILE;
        });

    TG_UNROLLED(panel, Shape::PANELS)
    tg_store_sums(h.matrix(p.dq, p.queries, p.key_width), t.first_row, panel * TG_TILE, dq[panel],
                  {(float)p.scale, (float)p.scale}, queries + panel * TG_PANEL_BYTES);
}

/* A position among the queries that can see a block of keys, through all the group's members. */
struct cursor {
    head h;
    range queries;
    int query;

    __device__ void advance() {
        query += TG_TILE;
        if (query < queries.end) return;
        query = queries.begin;
        h.member++;
    }
};

/* How many blocks share the columns of dk and dv. For a head of 256 they would fill all of a lane's
 * registers, so two do. */
template <typename Shape> constexpr int SHARERS = Shape::PANELS > 2 ? 2 : 1;

template <typename Shape, variant Variant>
__global__ void __launch_bounds__(Shape::THREADS, Shape::BLOCKS)
    differentiate_keys(TG_PARAMETER kernel_params params) {
    constexpr bool FILTERS = Variant != PLAIN;
    constexpr int OWN_PANELS = Shape::PANELS / SHARERS<Shape>, PAIR_BYTES = 2 * Shape::TILE_BYTES;
    const tg_attention_problem &p = params.p;
    const place own = place_of_block(params);
    const head h = {p, own.unit / (int)p.heads, own.unit % (int)p.heads, 0};
    const int first_of_block = own.order / SHARERS<Shape> * Shape::ROWS;
    const int first_panel = own.order % SHARERS<Shape> * OWN_PANELS;
    const int first_key = first_of_block + warpgroup() * TG_TILE;
    const uint32_t keys = shared_memory() + warpgroup() * PAIR_BYTES;
    const uint32_t values = keys + Shape::TILE_BYTES;
    const uint32_t stages = shared_memory() + Shape::GROUPS * PAIR_BYTES;
    const turn_taker<Shape> turns(params);
    const uint32_t staged_terms =
        stages + params.has_two_stages * PAIR_BYTES + turns.distance() + Shape::TILE_BYTES;
    /* These start first, since in a packed call the ranges wait for loads too. */
    tg_fetch_tile<Shape::PANELS, TG_WARPGROUP>(keys, h.matrix(p.k, p.keys, p.key_width), first_key);
    tg_fetch_tile<Shape::PANELS, TG_WARPGROUP>(values, h.matrix(p.v, p.keys, p.value_width),
                                               first_key);
    const range by_any = tile<true>::seen_by_any(h, first_key, TG_TILE);
    const range by_all = tile<true>::seen_by_all(h, first_key);
    const tile<true>::lane_ranges by_lane(h, first_key);
    range seen =
        Shape::GROUPS == 1 ? by_any : tile<true>::seen_by_any(h, first_of_block, Shape::ROWS);
    const int tiles = seen.tiles();
    seen.begin = seen.first_of_tiles();

    cursor fetched = {h, seen, seen.begin}, used = fetched;
    auto fetch = [&](int stage) {
        uint32_t to = stages + stage * PAIR_BYTES;
        tg_fetch_tile<Shape::PANELS, Shape::THREADS>(
            to, fetched.h.matrix(p.q, p.queries, p.key_width), fetched.query);
        if (!turns.is_needed)
            tg_fetch_tile<Shape::PANELS, Shape::THREADS>(
                to + Shape::TILE_BYTES, fetched.h.matrix(p.dy, p.queries, p.value_width),
                fetched.query);
        if (threadIdx.x < TERMS_BYTES / 16)
            ptx::copy_async(
                staged_terms + stage * TERMS_BYTES + 16 * threadIdx.x,
                terms_of(params, own.unit * (int)p.members + fetched.h.member, fetched.query) +
                    4 * threadIdx.x,
                true);
        fetched.advance();
    };
    if (tiles > 0) fetch(0);
    wait_for_tiles();
    const typename Shape::left_factor k(keys), v(values);
    const float scale = params.to_exponent, keep_scale = FILTERS ? (float)p.keep_scale : 1;
    tg_sums dk[OWN_PANELS] = {}, dv[OWN_PANELS] = {};
    stream(params, tiles * (int)p.members, fetch, [&](int stage) {
        const tile<true> t = {first_key, used.query};
        /* A block's only warpgroup needs every tile that the block streams. */
        if (Shape::GROUPS == 1 || t.meets(by_any)) {
            const uint32_t queries = stages + stage * PAIR_BYTES;
            const uint32_t upstream = queries + turns.distance();
            /* Element i's query has its term at this address, and element i + 1's follows it. */
            auto terms_at = [&](int first, int i) {
                int term = first + tg_sums::first_column() + tg_sums::column_offset(i);
                return ptx::load_shared_floats(staged_terms + stage * TERMS_BYTES + 4 * term);
            };
            const filter<true, FILTERS> f(used.h, t);
            tg_sums x, slopes;
            k.times_transposed(queries, x);
            turns.bring(upstream, used.h.matrix(p.dy, p.queries, p.value_width), used.query);
            v.times_transposed(upstream, slopes);
            tg_await<1>(x);
            cap<Variant>(params, x);
            if (!t.lies_in(by_all)) t.hide_unseen(by_lane, x);
            f.hide(p, x);
            auto weigh_four = [&](int n) {
                float2 shifts = terms_at(0, 4 * n);
                TG_UNROLLED(e, 4) {
                    float &score = x.at[4 * n + e];
                    score = ptx::exp2(fmaf(score, scale, -(e % 2 ? shifts.y : shifts.x)));
                }
            };
            /* A capped score stays as it is until dP has come, since there are no registers for
             * both its weight and its derivative. */
            if constexpr (Variant != CAPPED) {
                TG_UNROLLED(n, tg_sums::COUNT / 4) weigh_four(n);
            }
            tg_pin(x);
            tg_await<0>(slopes);
            TG_UNROLLED(n, tg_sums::COUNT / 4) {
                float of_cap[4];
                TG_UNROLLED(e, 4) of_cap[e] = slope_of_cap<Variant>(x.at[4 * n + e]);
                if constexpr (Variant == CAPPED) weigh_four(n);
                float2 means = terms_at(TG_TILE, 4 * n);
                TG_UNROLLED(e, 4) {
                    int i = 4 * n + e;
                    slopes.at[i] =
                        x.at[i] * of_cap[e] *
                        (f.drop(i, slopes.at[i]) * keep_scale - (e % 2 ? means.y : means.x));
                    x.at[i] = f.drop(i, x.at[i]);
                }
            }
            tg_fragments weights = tg_rounded(x), dscores = tg_rounded(slopes);
            tg_add_product(dv, weights, upstream + first_panel * TG_PANEL_BYTES);
            turns.bring(queries, used.h.matrix(p.q, p.queries, p.key_width), used.query);
            tg_add_product(dk, dscores, queries + first_panel * TG_PANEL_BYTES);
            tg_await<0>(dv);
            tg_await<0>(dk);
        }
        used.advance();
    });

    TG_UNROLLED(panel, OWN_PANELS) {
        int first_column = (first_panel + panel) * TG_TILE;
        tg_store_sums(h.matrix(p.dk, p.all_keys, p.key_width), first_key, first_column, dk[panel],
                      {(float)p.scale, (float)p.scale}, keys + panel * TG_PANEL_BYTES);
        tg_store_sums(h.matrix(p.dv, p.all_keys, p.value_width), first_key, first_column, dv[panel],
                      {keep_scale, keep_scale}, values + panel * TG_PANEL_BYTES);
    }
}

template <typename Shape>
constexpr int SAVED_BY_TURNS = turn_taker<Shape>::IS_POSSIBLE ? Shape::TILE_BYTES : 0;

template <typename Shape, variant Variant>
tg_attention_outcome launch_for_queries(const tg_call *call, const kernel_params &params) {
    needs n = needs_by_query<Shape>(params.p, 2);
    n.saved_by_turns = SAVED_BY_TURNS<Shape>;
    return launch(call, differentiate_queries<Shape, Variant>, params, n);
}

template <typename Shape, variant Variant>
tg_attention_outcome launch_for_keys(const tg_call *call, const kernel_params &params) {
    const tg_attention_problem &p = params.p;
    return launch(call, differentiate_keys<Shape, Variant>, params,
                  {p.batches * p.heads, tg_ceil_div(p.all_keys, Shape::ROWS) * SHARERS<Shape>,
                   2 * p.members * p.queries * (p.key_width + p.value_width), Shape::THREADS,
                   2 * Shape::GROUPS * Shape::TILE_BYTES, 2 * Shape::TILE_BYTES + TERMS_BYTES,
                   SAVED_BY_TURNS<Shape>});
}

template <int Panels>
using queries_shape = std::conditional_t<
    Panels == 1, shape<1, 1, 3, true>,
    std::conditional_t<Panels == 2, shape<2, 1, 2, true>, shape<4, 1, 1, false>>>;

template <int Panels>
using keys_shape = std::conditional_t<
    Panels == 1, shape<1, 1, 3, false>,
    std::conditional_t<Panels == 2, shape<2, 1, 2, false>, shape<4, 1, 1, false>>>;

} // namespace
} // namespace flash

tg_attention_outcome tg_flash_backward(const tg_call *call, const tg_attention_problem *p) {
    using namespace flash;
    kernel_params params = {*p};
    params.row_terms = (float *)tg_call_workspace(call, tg_flash_row_terms_bytes(p));
    if (!params.row_terms) return TG_ATTENTION_FAILED;
    return with_variant(*p, [&](auto panels, auto kind) {
        tg_attention_outcome first =
            launch_for_queries<queries_shape<panels()>, kind()>(call, params);
        if (first != TG_ATTENTION_LAUNCHED) return first;
        return launch_for_keys<keys_shape<panels()>, kind()>(call, params);
    });
}
