/* A stored value's tiles as a program sees them, which the public API calls pieces. pieces.c also
 * makes tensors whose data comes from a program's callback, by pieces or by rows. */
#ifndef TG_RUNTIME_API_PIECES_H
#define TG_RUNTIME_API_PIECES_H

#include "runtime/memory/stored.h"

#include <tilegrad/pieces.h>

tg_piece tg_piece_of_tile(const tg_shape *shape, const tg_tiling *tiling, int64_t tile);
size_t tg_piece_bytes(const tg_piece *piece, tg_dtype dtype);

/* A tiling as text, which the public API calls a layout: "PARTS/GRAIN" for each axis, with spaces
 * between. */
typedef struct {
    char text[TG_MAX_RANK * 42];
} tg_layout_text;
tg_layout_text tg_format_layout(const tg_tiling *tiling, int rank);

#endif
