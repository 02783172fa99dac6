/* Lookups on a GPU. A gather is one launch, in which each thread copies one pack of an item.
 *
 * Adding into a table may not use atomics, whose order would vary. So the items are first sorted by
 * their place in the table, and one thread then sums a pack of each run of equal ids. The sort is
 * stable, so the order of every sum is fixed. A long run is summed in stretches (lookup.h) by
 * several threads, so that it does not hold up the launch. */
#include "ops/cuda/pack.cuh"
#include "ops/lookup/lookup.h"

namespace {

/* How every item is cut into packs, of which a thread takes one. */
struct item_packs {
    int64_t width;
    tg_divisor count;

    /* `number` comes as a pack's number among those of all items, and is left as its item's number.
     * Returns the pack's place within that item. */
    template <int N = TG_LANES> __device__ tg_span take(int64_t &number) const {
        int64_t column = tg_divide(number, count) * N;
        return {column, 1, (int)min(width - column, (int64_t)N)};
    }
};

struct kernel_params {
    tg_walk<TG_LOOKUP_VIEWS> walk;
    tg_lookup_axis axis;
    int64_t first_position;
    item_packs packs;
    tg_elements ids;
    tg_reporter reporter;
};

kernel_params params_of(const tg_call *call, const tg_view &table, const tg_view &items,
                        int lanes = TG_LANES) {
    tg_lookup lookup = tg_lookup_of(call, &table, &items);
    return {tg_walk_of<TG_LOOKUP_VIEWS>(lookup.loop),
            lookup.axis,
            lookup.first_position,
            {lookup.width, tg_divisor_of(tg_ceil_div(lookup.width, lanes))},
            tg_elements_of(call->inputs[0]),
            tg_reporter_of(call)};
}

/* A *route* says where an item goes: the offsets of its place in the table and of the item
 * itself. */
struct route {
    int64_t table;
    int64_t item;
};
static_assert(sizeof(route) == TG_ROUTE_BYTES);

TG_DEVICE tg_id_location follow(const kernel_params &params, int64_t number, bool reports,
                                route &found) {
    tg_item_place place = tg_locate(params.walk, number);
    auto offset = [&](int view) { return tg_span_in(params.walk, view, place).offset; };
    int64_t id = tg_load_integer(params.ids.data, params.ids.dtype, offset(TG_LOOKUP_ID));
    found = {offset(TG_LOOKUP_TABLE), offset(TG_LOOKUP_ITEM)};
    tg_id_location where = tg_find_id(&params.axis, id, &found.table);
    if (where == TG_ID_INVALID && reports)
        tg_report_fault(params.reporter, params.first_position + offset(TG_LOOKUP_POSITION), id);
    return where;
}

/* Enough for an access of 16 bytes in every type that a table of embeddings has. */
template <typename T> constexpr int READ_LANES = sizeof(T) == 2 ? 8 : TG_LANES;

template <typename T>
__global__ void read_items(T *items, const T *table, TG_PARAMETER kernel_params params, T nan,
                           bool accumulates) {
    constexpr int N = READ_LANES<T>;
    TG_FOR_EACH_ITEM(pack, params.walk.items * params.packs.count.value) {
        int64_t number = pack;
        tg_span span = params.packs.template take<N>(number);
        route at;
        tg_id_location where = follow(params, number, span.offset == 0, at);
        if (where == TG_ID_AT_HAND)
            tg_store(items + at.item, span, tg_load<N>(table + at.table, span));
        else if (where == TG_ID_INVALID)
            tg_store(items + at.item, span, tg_map<T>(tg_pack<T, N>{}, [=](T) { return nan; }));
        else if (!accumulates)
            tg_store(items + at.item, span, tg_pack<T, N>{});
    }
}

template <typename T> bool gather(const tg_call *call) {
    const tg_view &table = call->inputs[1], &items = call->outputs[0];
    kernel_params params = params_of(call, table, items, READ_LANES<T>);
    double room;
    tg_store_double(&room, items.dtype, 0, NAN);
    T nan;
    memcpy(&nan, &room, sizeof nan);
    return tg_launch(call, read_items<T>, tg_grid_for(params.walk.items * params.packs.count.value),
                     (T *)items.data, (const T *)table.data, params, nan, call->accumulate[0]);
}

/* Marks in a route. `table` is NOWHERE if the id belongs to another tile of the table, which sorts
 * it last. `item` is SPOILED if the id is invalid, and NaN is then added. */
constexpr int64_t NOWHERE = INT64_MAX;
constexpr int64_t SPOILED = -1;

/* Where route i goes when its sorted run of `run` routes, a power of two, is merged with the next
 * or the one before. */
TG_DEVICE int64_t merged_place(const route *routes, int64_t count, int64_t i, int64_t run) {
    int64_t other = (i & ~(run - 1)) ^ run;
    int64_t key = routes[i].table;
    int64_t low = other, high = min(other + run, count);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (routes[middle].table < key || (routes[middle].table == key && other < i))
            low = middle + 1;
        else
            high = middle;
    }
    return (i & ~run) + (low - other);
}

__global__ void __launch_bounds__(TG_SORTED_AT_ONCE)
    list_and_sort(route *routes, TG_PARAMETER kernel_params params) {
    __shared__ route block[TG_SORTED_AT_ONCE];
    for (int64_t first = (int64_t)blockIdx.x * blockDim.x; first < params.walk.items;
         first += (int64_t)gridDim.x * blockDim.x) {
        int64_t count = min(params.walk.items - first, (int64_t)blockDim.x);
        int64_t place = threadIdx.x;
        bool has_route = place < count;
        route own = {};
        if (has_route) {
            tg_id_location where = follow(params, first + place, true, own);
            if (where == TG_ID_ELSEWHERE) own.table = NOWHERE;
            if (where == TG_ID_INVALID) own.item = SPOILED;
        }
        for (int64_t run = 1; run < count; run *= 2) {
            if (has_route) block[place] = own;
            __syncthreads();
            if (has_route) place = merged_place(block, count, place, run);
            __syncthreads();
        }
        if (has_route) routes[first + place] = own;
    }
}

__global__ void merge(route *merged, const route *routes, int64_t count, int64_t run) {
    TG_FOR_EACH_ITEM(i, count) merged[merged_place(routes, count, i, run)] = routes[i];
}

/* Of the two lists in `room`, returns the one that ends up sorted; NULL after a failure. */
const route *sort(const tg_call *call, const kernel_params &params, route *room) {
    int64_t count = params.walk.items;
    route *routes = room, *spare = room + count;
    if (!tg_launch(call, list_and_sort, tg_grid_for(count, TG_SORTED_AT_ONCE), routes, params))
        return nullptr;
    for (int64_t run = TG_SORTED_AT_ONCE; run < count; run *= 2) {
        if (!tg_launch(call, merge, tg_grid_for(count), spare, routes, count, run)) return nullptr;
        route *merged = spare;
        spare = routes;
        routes = merged;
    }
    return routes;
}

template <typename Total> struct sums {
    const route *routes;
    int64_t count;
    item_packs packs;
    tg_elements items;
    Total *table;
    Total *carried; /* a row for each stretch: the sum of the run that reaches into it */

    __device__ bool continues_run(int64_t i) const {
        return i > 0 && routes[i].table == routes[i - 1].table;
    }

    /* From route i to the end of its run or of its stretch. */
    __device__ tg_pack<Total> sum_from(int64_t i, tg_span span) const {
        tg_pack<Total> total = {};
        int64_t place = routes[i].table, end = min((i / TG_STRETCH + 1) * TG_STRETCH, count);
        for (; i < end && routes[i].table == place; i++) {
            Total nan = tg_convert<Total>(NAN);
            int64_t item = routes[i].item;
            add(total, item == SPOILED
                           ? tg_pack<Total>{{nan, nan, nan, nan}}
                           : tg_load_as<Total>(items, {item + span.offset, 1, span.count}));
        }
        return total;
    }

    TG_DEVICE void add(tg_pack<Total> &total, tg_pack<Total> terms) {
        TG_FOR_EACH_LANE(l, TG_LANES) total.at[l] += terms.at[l];
    }
};

template <typename Total> __global__ void sum_carried(TG_PARAMETER sums<Total> s, int64_t packs) {
    TG_FOR_EACH_ITEM(pack, packs) {
        int64_t stretch = pack;
        tg_span span = s.packs.take(stretch);
        int64_t i = stretch * TG_STRETCH;
        if (s.continues_run(i) && s.routes[i].table != NOWHERE)
            tg_store(s.carried + stretch * s.packs.width, span, s.sum_from(i, span));
    }
}

template <typename Total> __global__ void add_runs(TG_PARAMETER sums<Total> s, int64_t packs) {
    TG_FOR_EACH_ITEM(pack, packs) {
        int64_t i = pack;
        tg_span span = s.packs.take(i);
        int64_t place = s.routes[i].table;
        if (place == NOWHERE || s.continues_run(i)) continue;
        tg_pack<Total> total = s.sum_from(i, span);
        for (int64_t next = i / TG_STRETCH + 1;
             next * TG_STRETCH < s.count && s.routes[next * TG_STRETCH].table == place; next++)
            s.add(total, tg_load(s.carried + next * s.packs.width, span));
        s.add(total, tg_load(s.table + place, span));
        tg_store(s.table + place, span, total);
    }
}

template <typename Total>
__global__ void start_table(Total *table, tg_elements base, TG_PARAMETER tg_walk<2> walk) {
    TG_FOR_EACH_ITEM(item, walk.items) {
        tg_item_place place = tg_locate(walk, item);
        tg_store(table, tg_span_in(walk, 0, place),
                 base.data ? tg_load_as<Total>(base, tg_span_in(walk, 1, place))
                           : tg_pack<Total>{});
    }
}

template <typename Total> bool start(const tg_call *call) {
    const tg_view &table = call->outputs[0];
    const tg_view *base = nullptr;
    if (!tg_lookup_starts_table(call, &base)) return true;
    tg_loop loop;
    tg_loop_init(&loop, &table, base, base != nullptr);
    tg_walk<2> walk = tg_walk_of<2>(loop, TG_LANES);
    return tg_launch(call, start_table<Total>, tg_grid_for(walk.items), (Total *)table.data,
                     base ? tg_elements_of(*base) : tg_elements{}, walk);
}

template <typename Total> bool scatter_add(const tg_call *call) {
    const tg_view &table = call->outputs[0], &items = call->inputs[1];
    kernel_params params = params_of(call, table, items);
    int64_t count = params.walk.items, stretches = tg_ceil_div(count, TG_STRETCH);
    if (!start<Total>(call)) return false;
    if (count == 0) return true;
    route *room = (route *)tg_call_workspace(
        call, tg_scatter_workspace(count, params.packs.width, table.dtype));
    const route *routes = room ? sort(call, params, room) : nullptr;
    if (!routes) return false;
    sums<Total> s = {routes,
                     count,
                     params.packs,
                     tg_elements_of(items),
                     (Total *)table.data,
                     (Total *)(room + 2 * count)};
    int64_t carried = stretches * params.packs.count.value, all = count * params.packs.count.value;
    return (stretches == 1 ||
            tg_launch(call, sum_carried<Total>, tg_grid_for(carried), s, carried)) &&
           tg_launch(call, add_runs<Total>, tg_grid_for(all), s, all);
}

} // namespace

bool tg_gather_cuda(const tg_call *call) {
    switch (tg_dtype_size(call->outputs[0].dtype)) {
    case 1: return gather<uint8_t>(call);
    case 2: return gather<uint16_t>(call);
    case 4: return gather<uint32_t>(call);
    default: return gather<uint64_t>(call);
    }
}

bool tg_scatter_add_cuda(const tg_call *call) {
    switch (call->outputs[0].dtype) {
    case TG_F32: return scatter_add<float>(call);
    case TG_F64: return scatter_add<double>(call);
    default: return scatter_add<int64_t>(call);
    }
}
