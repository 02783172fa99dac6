#include "runtime/api/host.h"

#include "runtime/api/dry_run.h"
#include "runtime/api/pieces.h"
#include "runtime/api/realize.h"
#include "runtime/base/numeric.h"
#include "runtime/exec/host_room.h"
#include "runtime/exec/host_tiles.h"
#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/ranks/routes.h"
#include "runtime/exec/row_source.h"
#include "runtime/exec/unchecked.h"
#include "runtime/graph/thread.h"
#include "runtime/platform/wait.h"

#include <inttypes.h>

static bool check_array(const char *name, const void *data, size_t count, const tg_shape *shape) {
    int64_t expected = tg_product(shape->dims, shape->rank);
    if (count != (size_t)expected)
        tg_raise(TG_ERROR_SHAPE, "%s: the shape %s has %" PRId64 " elements, but the array has %zu",
                 name, tg_format_shape(*shape).text, expected, count);
    else if (!data && count > 0 && !tg_current_dry_run())
        tg_raise(TG_ERROR_ARGUMENT, "%s: the array is NULL", name);
    else
        return true;
    return false;
}

static bool store_array(tg_value *value, const void *data) {
    int64_t bytes = tg_type_bytes(&value->type);
    tg_tiling tiling = tg_one_tile();
    if (tg_current_dry_run()) return tg_dry_store(tg_current_dry_run(), value, &tiling, false);
    value->stored = tg_stored_new(&tiling);
    if (!value->stored || bytes == 0) return value->stored != NULL;

    tg_buffer *buffer = value->stored->tiles[0] = tg_take_host_tile(bytes);
    if (!buffer) return false;
    /* The next consistency check compares this hash. Ranks that each gave different data would
     * otherwise train on a mixture. */
    if (tg_peers) buffer->location.identity = tg_fingerprint_bytes(0, data, (size_t)bytes);
    char *tile = tg_acquire(buffer, STARPU_W);
    if (tile) tg_normalize_bools(memcpy(tile, data, (size_t)bytes), bytes, value->type.dtype);
    starpu_data_release(buffer->handle);
    return tile != NULL;
}

tg_tensor *tg_from_array(const void *data, size_t count, tg_shape shape, tg_dtype dtype) {
    tg_type type = {shape, dtype};
    if (!tg_check_type("from_array", &type) || !check_array("from_array", data, count, &shape) ||
        !tg_require_started("from_array"))
        return tg_error_tensor();
    tg_node *node = tg_node_new(NULL, &type, 1, 0);
    return node ? tg_tensor_of_input(node, store_array(&node->outputs[0], data))
                : tg_error_tensor();
}

static tg_piece piece_of(const tg_value *value, int64_t tile) {
    return tg_piece_of_tile(&value->type.shape, &value->stored->tiling, tile);
}

/* The place, in a dense array that holds `within`, of the element `index` steps into `part`. */
static int64_t offset_in(const tg_piece *within, const tg_piece *part, const int64_t *index,
                         int rank) {
    int64_t offset = 0;
    for (int d = 0; d < rank; d++)
        offset = offset * within->shape.dims[d] + part->origin.dims[d] + index[d] -
                 within->origin.dims[d];
    return offset;
}

static bool overlap(const tg_piece *a, const tg_piece *b, int rank, tg_piece *common) {
    for (int d = 0; d < rank; d++) {
        common->origin.dims[d] = tg_max64(a->origin.dims[d], b->origin.dims[d]);
        common->shape.dims[d] =
            tg_min64(a->origin.dims[d] + a->shape.dims[d], b->origin.dims[d] + b->shape.dims[d]) -
            common->origin.dims[d];
        if (common->shape.dims[d] <= 0) return false;
    }
    return true;
}

static bool is_in_piece(const tg_value *value, int64_t tile, const void *wanted) {
    tg_piece held = piece_of(value, tile);
    return overlap(&held, wanted, value->type.shape.rank, &(tg_piece){0});
}

static bool read_from_tile(const tg_value *value, int64_t tile, const tg_piece *wanted,
                           char *data) {
    int rank = value->type.shape.rank;
    tg_piece held = piece_of(value, tile);
    tg_piece common = {0};
    if (!overlap(&held, wanted, rank, &common)) return true;
    const tg_buffer *buffer = value->stored->tiles[tile];
    const char *source = tg_acquire(buffer, STARPU_R);
    int64_t size = (int64_t)tg_dtype_size(value->type.dtype);
    int64_t row = rank > 0 ? common.shape.dims[rank - 1] : 1;
    int64_t index[TG_MAX_RANK] = {0};
    /* No kernel has written the tile in a simulation, so it may hold what an earlier value left. */
    bool is_unwritten = TG_IS_SIMULATED && value->node->op;
    for (bool more = source != NULL; more;
         more = tg_next_index(index, common.shape.dims, rank - 1)) {
        char *to = data + size * offset_in(wanted, &common, index, rank);
        if (is_unwritten)
            memset(to, 0, (size_t)(size * row));
        else
            memcpy(to, source + size * offset_in(&held, &common, index, rank),
                   (size_t)(size * row));
    }
    starpu_data_release(buffer->handle);
    return source != NULL;
}

static size_t bytes_of(const tg_value *value, const tg_piece *piece) {
    return tg_dtype_size(value->type.dtype) *
           (size_t)tg_product(piece->shape.dims, value->type.shape.rank);
}

/* The host needs room for the caller's array, and for the tiles if they come from a GPU. A loss or
 * a like number is not worth a step's buffers, and the verdict on memory has allowed for it. */
static void make_room_to_read(const tg_value *value, const tg_piece *wanted) {
    int64_t bytes = (int64_t)bytes_of(value, wanted);
    if (bytes > tg_size_class(1)) tg_make_room_on_host(2 * tg_size_class(bytes));
}

static tg_status read_tiles(const tg_value *value, const tg_piece *wanted, void *data) {
    tg_graph_lock();
    make_room_to_read(value, wanted);
    tg_status status = tg_fill_rows(value, wanted->origin.dims[0], wanted->shape.dims[0]);
    tg_graph_unlock();
    if (status != TG_OK) return status;
    /* Every tile is acquired even after a failure, so that none is still on its way from another
     * rank. */
    bool is_read = true;
    for (int64_t tile = 0; tile < value->stored->tile_count; tile++)
        is_read &= read_from_tile(value, tile, wanted, data);
    if (!is_read) return tg_latest_error();
    tg_graph_lock();
    status = tg_outcome_check(value->stored->outcome, value->stored->is_exposed);
    tg_graph_unlock();
    return status;
}

static tg_status read_zeros(const tg_value *value, const tg_piece *wanted, void *data) {
    size_t bytes = bytes_of(value, wanted);
    if (data) memset(data, 0, bytes);
    return tg_dry_read(tg_current_dry_run(), value, (int64_t)bytes);
}

/* The ranks compare their statuses only after reading. A task that failed on one rank is known only
 * there, and only once that rank has waited for the tiles. */
static tg_status read_piece(tg_tensor *tensor, const tg_piece *wanted, void *data) {
    if (tg_this_thread()->preparation)
        return tg_raise(TG_ERROR_STATE, "read: nothing is computed before tg_plan_end");
    tg_status status = tg_realize(tensor);
    if (status == TG_OK && tg_current_dry_run()) return read_zeros(tensor->value, wanted, data);
    if (status == TG_OK) status = tg_route_read(tensor->value, is_in_piece, wanted);
    if (status != TG_OK) return status;
    status = tg_check_consistency(TG_TO_READ, 0, read_tiles(tensor->value, wanted, data));
    if (status != TG_OK) tg_note_failure_was_read(tensor->value->stored->outcome);
    return status;
}

tg_status tg_read_stretch(tg_tensor *tensor, const int64_t *start, int64_t length, void *data) {
    tg_piece stretch = {0};
    for (int d = 0; d < tg_rank(tensor); d++) {
        stretch.origin.dims[d] = start[d];
        stretch.shape.dims[d] = d == tg_rank(tensor) - 1 ? length : 1;
    }
    return read_piece(tensor, &stretch, data);
}

tg_status tg_read(tg_tensor *tensor, void *data, size_t count, tg_dtype dtype) {
    if (!tg_usable("read", tensor) || !check_array("read", data, count, &tg_type_of(tensor)->shape))
        return tg_latest_error();
    const tg_type *type = tg_type_of(tensor);
    if (dtype != type->dtype)
        return tg_raise(TG_ERROR_TYPE, "read: the %s tensor is %s, not %s; cast it first",
                        tg_format_shape(type->shape).text, tg_dtype_name(type->dtype),
                        tg_dtype_name(dtype));
    return read_piece(tensor, &(tg_piece){.shape = type->shape}, data);
}

double tg_at(tg_tensor *tensor, tg_shape index) {
    if (!tg_usable("at", tensor)) return NAN;
    const tg_shape *shape = &tg_type_of(tensor)->shape;
    tg_piece element = {0};
    bool fits = index.rank == shape->rank;
    for (int d = 0; d < shape->rank && fits; d++) {
        fits = index.dims[d] >= -shape->dims[d] && index.dims[d] < shape->dims[d];
        element.origin.dims[d] = index.dims[d] < 0 ? index.dims[d] + shape->dims[d] : index.dims[d];
        element.shape.dims[d] = 1;
    }
    if (!fits) {
        tg_raise(TG_ERROR_SHAPE, "at: the index %s is outside the shape %s",
                 tg_format_shape(index).text, tg_format_shape(*shape).text);
        return NAN;
    }
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        uint16_t half;
    } stored = {0};
    if (read_piece(tensor, &element, &stored) != TG_OK) return NAN;
    return tg_load_double(&stored, tg_dtype_of(tensor), 0);
}

double tg_item(tg_tensor *tensor) {
    if (!tg_usable("item", tensor)) return NAN;
    if (tg_numel(tensor) == 1) return tg_at(tensor, (tg_shape){.rank = tg_rank(tensor)});
    tg_raise(TG_ERROR_SHAPE, "item: the shape %s does not hold exactly one element",
             tg_format_shape(tg_shape_of(tensor)).text);
    return NAN;
}
