/* Moving tensors out of the library and back a tile at a time, as checkpoints do. No tensor is ever
 * gathered in one place, and with several ranks each handles only its own share. The tensors that
 * are made here belong to the scope. */
#ifndef TILEGRAD_PIECES_H
#define TILEGRAD_PIECES_H

#include <tilegrad/tensor.h>

/* A piece is a box within a tensor, which starts at `origin`. Its elements are passed dense and
 * row-major. */
typedef struct {
    tg_shape origin;
    tg_shape shape;
} tg_piece;

/* The values that some tensors had at one moment, whatever is done to the tensors afterwards. */
typedef struct tg_snapshot tg_snapshot;

/* Realizes the tensors, and does not wait. The caller frees the result; NULL on an error.
 *
 * A snapshot takes no memory on a GPU. Instead, work that overwrites a tile waits until the tile
 * has been read. So read or free it at once, or hand it to another thread that does. */
TG_API tg_snapshot *tg_snapshot_take(tg_tensor *const *tensors, size_t count);
TG_API void tg_snapshot_free(tg_snapshot *snapshot);

/* The pieces of tensor number `tensor` in the list that the snapshot was taken of. With several
 * ranks, each piece is in the snapshot of just one. An index past the end is an error. */
TG_API size_t tg_snapshot_piece_count(const tg_snapshot *snapshot, size_t tensor);
TG_API tg_piece tg_snapshot_piece(const tg_snapshot *snapshot, size_t tensor, size_t index);

/* How the tensor was cut, as text for tg_from_pieces. It belongs to the snapshot. */
TG_API const char *tg_snapshot_layout(const tg_snapshot *snapshot, size_t tensor);

/* Gets the elements of one piece. It must not use tensors, since the thread that submits work may
 * be waiting for it. */
typedef tg_status (*tg_piece_reader)(void *context, const void *data, size_t bytes);

/* Waits for the values, and passes each piece of each tensor to `read`, in order. Once later work
 * has been submitted, as many unread pieces as the host has room for are copied aside, so that this
 * work need not wait for `read`. If a value has failed, that is raised after its pieces were
 * passed. A snapshot can be read once. */
TG_API tg_status tg_snapshot_read(tg_snapshot *snapshot, tg_piece_reader read, void *context);

/* Writes the elements of the piece. It may raise an error and return that. */
typedef tg_status (*tg_piece_filler)(void *context, tg_piece piece, void *data);

/* A tensor cut as `layout` says, whose pieces `fill` writes before this returns. With the layout of
 * a snapshot, work on it is planned just as it would have been on the original. Each piece is
 * filled by one rank. */
TG_API tg_tensor *tg_from_pieces(tg_shape shape, tg_dtype dtype, const char *layout,
                                 tg_piece_filler fill, void *context);

/* Writes rows `first` to `first + count - 1`, dense and row-major. It may raise an error and return
 * that, but must not use tensors. */
typedef tg_status (*tg_row_filler)(const void *context, int64_t first, int64_t count, void *data);

/* A tensor whose rows along the first axis are filled only when this rank needs them, each at most
 * once, within the call that realizes or reads. So the ranks share the reading of a batch.
 * `context` is copied; what it points to must last for as long as rows may be asked for. */
TG_API tg_tensor *tg_from_rows(tg_shape shape, tg_dtype dtype, tg_row_filler fill,
                               const void *context, size_t context_size);

#endif
