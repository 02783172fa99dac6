#include "runtime/api/pieces.h"

#include "runtime/api/dry_run.h"
#include "runtime/api/realize.h"
#include "runtime/exec/host_tiles.h"
#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/row_source.h"
#include "runtime/graph/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TILES = 1 << 24 };

tg_piece tg_piece_of_tile(const tg_shape *shape, const tg_tiling *tiling, int64_t tile) {
    tg_piece piece = {{.rank = shape->rank}, {.rank = shape->rank}};
    for (int d = shape->rank - 1; d >= 0; d--) {
        tg_cut cut = tiling->cuts[d];
        piece.origin.dims[d] = tg_cut_bound(cut, shape->dims[d], tile % cut.parts);
        piece.shape.dims[d] =
            tg_cut_bound(cut, shape->dims[d], tile % cut.parts + 1) - piece.origin.dims[d];
        tile /= cut.parts;
    }
    return piece;
}

size_t tg_piece_bytes(const tg_piece *piece, tg_dtype dtype) {
    return (size_t)tg_type_bytes(&(tg_type){piece->shape, dtype});
}

tg_layout_text tg_format_layout(const tg_tiling *tiling, int rank) {
    tg_layout_text layout = {""};
    size_t used = 0;
    for (int d = 0; d < rank; d++)
        used += (size_t)snprintf(layout.text + used, sizeof layout.text - used,
                                 "%s%" PRId64 "/%" PRId64, d > 0 ? " " : "", tiling->cuts[d].parts,
                                 tiling->cuts[d].grain);
    return layout;
}

static bool parse_layout(const char *text, const tg_type *type, tg_tiling *tiling) {
    *tiling = tg_one_tile();
    int64_t room = tg_type_bytes(type) > 0 ? MOST_TILES : 1;
    for (int d = 0; d < type->shape.rank; d++) {
        char *end;
        tg_cut *cut = &tiling->cuts[d];
        cut->parts = strtoll(text, &end, 10);
        if (*end != '/') return false;
        cut->grain = strtoll(end + 1, &end, 10);
        int64_t extent = tg_max64(type->shape.dims[d], 1);
        if (cut->grain < 1 || cut->grain > TG_MAX_BYTES || cut->parts < 1 ||
            cut->parts > tg_min64(room, tg_ceil_div(extent, cut->grain)))
            return false;
        room /= cut->parts;
        text = end;
    }
    return *text == '\0';
}

static bool fill_tile(tg_value *value, int64_t tile, int rank, tg_piece_filler fill,
                      void *context) {
    tg_piece piece = tg_piece_of_tile(&value->type.shape, &value->stored->tiling, tile);
    int64_t bytes = (int64_t)tg_piece_bytes(&piece, value->type.dtype);
    if (bytes == 0) return true;
    tg_buffer *buffer = value->stored->tiles[tile] = tg_take_host_tile(bytes);
    if (!buffer) return false;
    tg_locate_at_writer(&buffer->location, rank);
    if (rank != tg_this_rank()) return true;
    char *data = tg_acquire(buffer, STARPU_W);
    bool is_filled =
        data && tg_raise(fill(context, piece, data), "a piece was not filled") == TG_OK;
    if (is_filled) tg_normalize_bools(data, bytes, value->type.dtype);
    starpu_data_release(buffer->handle);
    return is_filled;
}

/* No plan has given the tiles their owners yet, so the ranks take them in turn. */
static bool fill_tiles(tg_value *value, const tg_tiling *tiling, tg_piece_filler fill,
                       void *context) {
    if (tg_current_dry_run()) return tg_dry_store(tg_current_dry_run(), value, tiling, true);
    int first = tg_take_turns(tg_tile_count(tiling));
    value->stored = tg_stored_new(tiling);
    bool is_filled = value->stored != NULL;
    for (int64_t tile = 0; is_filled && tile < value->stored->tile_count; tile++)
        is_filled = fill_tile(value, tile, (int)((first + tile) % tg_rank_count()), fill, context);
    return tg_check_consistency(TG_TO_LOAD, tg_fingerprint_bytes(0, tiling, sizeof *tiling),
                                is_filled ? TG_OK : tg_latest_error()) == TG_OK;
}

static bool store_rows(tg_value *value, tg_row_filler fill, const void *context, size_t size) {
    if (!tg_current_dry_run()) return tg_store_row_source(value, fill, context, size);
    tg_tiling tiling = tg_tiling_of_rows(&value->type);
    return tg_dry_store(tg_current_dry_run(), value, &tiling, false);
}

tg_tensor *tg_from_rows(tg_shape shape, tg_dtype dtype, tg_row_filler fill, const void *context,
                        size_t context_size) {
    tg_type type = {shape, dtype};
    if (!tg_check_type("from_rows", &type) || !tg_require_started("from_rows"))
        return tg_error_tensor();
    if (shape.rank == 0) return TG_FAIL(TG_ERROR_SHAPE, "from_rows: a scalar has no rows");
    if (!fill || (!context && context_size > 0) || context_size > TG_MAX_BYTES)
        return TG_FAIL(TG_ERROR_ARGUMENT, "from_rows: needs a filler, and a context of its size");
    tg_node *node = tg_node_new(NULL, &type, 1, 0);
    if (!node) return tg_error_tensor();
    return tg_tensor_of_input(node, store_rows(&node->outputs[0], fill, context, context_size));
}

tg_tensor *tg_from_pieces(tg_shape shape, tg_dtype dtype, const char *layout, tg_piece_filler fill,
                          void *context) {
    tg_type type = {shape, dtype};
    tg_tiling tiling;
    if (!tg_check_type("from_pieces", &type) || !tg_require_started("from_pieces"))
        return tg_error_tensor();
    if (!layout || !fill || !parse_layout(layout, &type, &tiling)) {
        tg_raise(TG_ERROR_ARGUMENT, "from_pieces: needs a filler, and the layout of a %s tensor",
                 tg_format_shape(shape).text);
        return tg_error_tensor();
    }
    tg_node *node = tg_node_new(NULL, &type, 1, 0);
    if (!node) return tg_error_tensor();
    return tg_tensor_of_input(node, fill_tiles(&node->outputs[0], &tiling, fill, context));
}
