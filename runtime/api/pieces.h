/* A stored value's tiles, as callers see them. */
#ifndef TG_RUNTIME_API_PIECES_H
#define TG_RUNTIME_API_PIECES_H

#include "runtime/memory/stored.h"

#include <tilegrad/pieces.h>

tg_piece tg_piece_of_tile(const tg_shape *shape, const tg_tiling *tiling, int64_t tile);
size_t tg_piece_bytes(const tg_piece *piece, tg_dtype dtype);

/* "PARTS/GRAIN" for each axis, with spaces between. */
typedef struct {
    char text[TG_MAX_RANK * 42];
} tg_layout_text;
tg_layout_text tg_format_layout(const tg_tiling *tiling, int rank);

#endif
