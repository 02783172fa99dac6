/* A part is a safetensors file of the pieces that one rank holds. A piece is named after its tensor
 * and its place there, as in "model.fc1.weight[0:64,0:784]". */
#ifndef TG_NN_CHECKPOINT_PARTS_H
#define TG_NN_CHECKPOINT_PARTS_H

#include <tilegrad/io.h>
#include <tilegrad/pieces.h>

#include "nn/checkpoint/manifest.h"

/* That name of a piece. The caller frees it. */
char *tg_piece_name(const char *tensor, tg_piece piece);

/* A part on its way to the disk, on a thread of its own. */
typedef struct tg_part_writer tg_part_writer;

/* Starts to write `snapshot`, which was taken of `tensors`, to `path`. It takes over the snapshot,
 * even on an error. NULL on an error. */
tg_part_writer *tg_part_writer_start(const char *path, const tg_dict *tensors,
                                     tg_snapshot *snapshot);
bool tg_part_writer_is_done(const tg_part_writer *writer);

/* Waits, raises any error of the thread, and frees the writer. `seconds` is how long it ran. */
tg_status tg_part_writer_finish(tg_part_writer *writer, tg_file_sum *sum, double *seconds);

/* All the parts of a checkpoint, mapped. NULL on an error. */
typedef struct tg_part_reader tg_part_reader;
tg_part_reader *tg_part_reader_open(const char *checkpoint, const tg_manifest *manifest);
void tg_part_reader_close(tg_part_reader *reader);

/* Puts a tensor together from whichever pieces hold it. It belongs to the scope. */
tg_tensor *tg_part_reader_tensor(const tg_part_reader *reader, const char *name, tg_shape shape,
                                 tg_dtype dtype, const char *layout);

#endif
