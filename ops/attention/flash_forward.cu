/* The forward pass of fused attention, in one launch; flash.cuh says why it is fast. A query's
 * softmax is built up tile by tile: when a larger score turns up, what has been summed so far is
 * scaled down to match. */
#include "ops/attention/flash.cuh"

namespace flash {
namespace {

/* The online softmax of a lane's two rows. Exponents are in base 2, since the hardware has an
 * instruction for that. */
struct running_softmax {
    float largest[2] = {-INFINITY, -INFINITY};
    float totals[2] = {0, 0}; /* of the lane's own columns */

    /* While a row has seen nothing, a shift by its -inf would give NaN. */
    __device__ float shift(int half) const {
        return largest[half] == -INFINITY ? 0 : largest[half];
    }

    /* Turns scores into weights that are not yet divided by their total. */
    template <int Panels> __device__ void weigh(tg_sums &x, float scale, tg_sums (&y)[Panels]) {
        float most[2] = {x.at[0], x.at[2]}, shifts[2], fades[2];
        TG_UNROLLED(i, tg_sums::COUNT)
        most[tg_sums::half_of(i)] = fmaxf(most[tg_sums::half_of(i)], x.at[i]);
        TG_UNROLLED(half, 2) {
            float before = largest[half];
            float of_row = tg_across_quad(most[half], [](float a, float b) { return fmaxf(a, b); });
            largest[half] = fmaxf(before, of_row * scale);
            shifts[half] = shift(half);
            fades[half] = ptx::exp2(before - shifts[half]);
            totals[half] *= fades[half];
        }
        TG_UNROLLED(i, tg_sums::COUNT) {
            int half = tg_sums::half_of(i);
            x.at[i] = ptx::exp2(fmaf(x.at[i], scale, -shifts[half]));
            totals[half] += x.at[i];
            TG_UNROLLED(p, Panels) y[p].at[i] *= fades[half];
        }
    }
};

template <typename Shape, variant Variant>
__global__ void __launch_bounds__(Shape::THREADS, Shape::BLOCKS)
    attend(TG_PARAMETER kernel_params params) {
    constexpr bool FILTERS = Variant != PLAIN;
    const tg_attention_problem &p = params.p;
    const place own = place_of_block(params);
    const head h = head_of_queries(p, own.unit);
    const int first_of_block = ((int)params.blocks_in_unit - 1 - own.order) * Shape::ROWS;
    const uint32_t queries = shared_memory() + warpgroup() * Shape::TILE_BYTES;
    key_stream<Shape> keys(h, first_of_block, shared_memory() + Shape::GROUPS * Shape::TILE_BYTES);
    tile<false> t = {first_of_block + warpgroup() * TG_TILE, keys.next_key};
    const range by_any = t.seen_by_any(h, t.first_row, TG_TILE);
    const range by_all = t.seen_by_all(h, t.first_row);

    tg_fetch_tile<Shape::PANELS, TG_WARPGROUP>(queries, h.matrix(p.q, p.queries, p.key_width),
                                               t.first_row);
    keys.fetch(0);
    running_softmax softmax;
    TG_UNROLLED(half, 2) {
        int query = t.first_row + tg_sums::row(half);
        if (query >= p.queries || !tg_has_bad_first_key(&p, h.batch, query)) continue;
        tg_report_fault(params.reporter, tg_number_of_query(&p, h.batch, query),
                        tg_given_first_key(&p, h.batch, query));
        softmax.totals[half] = NAN;
    }
    wait_for_tiles();
    const typename Shape::left_factor q(queries);
    const float scale = params.to_exponent;
    tg_sums y[Shape::PANELS] = {};
    stream(
        params, keys.count, [&](int stage) { keys.fetch(stage); },
        [&](int stage) {
            if (t.meets(by_any)) {
                const filter<false, FILTERS> f(h, t);
                tg_sums x;
                q.times_transposed(keys.keys(stage), x);
                tg_await<0>(x);
                cap<Variant>(params, x);
                /* Wide heads leave no registers in which to keep the lane's ranges. */
                if (!t.lies_in(by_all)) t.hide_unseen({h, t.first_row}, x);
                f.hide(p, x);
                softmax.weigh(x, scale, y);
                TG_UNROLLED(i, tg_sums::COUNT) x.at[i] = f.drop(i, x.at[i]);
                tg_fragments weights = tg_rounded(x);
                tg_add_product(y, weights, keys.values(stage));
                tg_await<0>(y);
            }
            t.first_column += TG_TILE;
        });

    float factors[2];
    TG_UNROLLED(half, 2) {
        float total = tg_across_quad(softmax.totals[half], [](float a, float b) { return a + b; });
        factors[half] = total == 0 ? 0 : __fdividef((float)p.keep_scale, total);
        int query = t.first_row + tg_sums::row(half);
        if (tg_sums::first_column() == 0 && query < p.queries)
            h.logsumexp(query) = total == 0 ? 0 : (softmax.shift(half) + __log2f(total)) / LOG2_E;
    }
    TG_UNROLLED(panel, Shape::PANELS)
    tg_store_sums(h.matrix(p.y, p.queries, p.value_width), t.first_row, panel * TG_TILE, y[panel],
                  factors, queries + panel * TG_PANEL_BYTES);
}

template <typename Shape, variant Variant>
tg_attention_outcome launch_forward(const tg_call *call, const tg_attention_problem &p) {
    return launch(call, attend<Shape, Variant>, {p}, needs_by_query<Shape>(p, 1));
}

template <int Panels>
using forward_shape = std::conditional_t<
    Panels == 1, shape<1, 2, 2, true>,
    std::conditional_t<Panels == 2, shape<2, 1, 2, true>, shape<4, 1, 1, false>>>;

} // namespace
} // namespace flash

tg_attention_outcome tg_flash_forward(const tg_call *call, const tg_attention_problem *p) {
    return flash::with_variant(*p, [&](auto panels, auto kind) {
        return flash::launch_forward<flash::forward_shape<panels()>, kind()>(call, *p);
    });
}
