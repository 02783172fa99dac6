/* Writing one rank's part of a checkpoint on a background thread, while training goes on. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "io/tensor_formats.h"
#include "nn/checkpoint/parts.h"

struct tg_part_writer {
    char *path;
    tg_bytes header;
    tg_snapshot *snapshot;
    pthread_t thread;

    /* Only the thread touches these until it sets is_done. */
    FILE *stream;
    tg_file_sum sum;
    double seconds;
    tg_status status;
    char message[1024];
    atomic_bool is_done;
};

char *tg_piece_name(const char *tensor, tg_piece piece) {
    char place[TG_MAX_RANK * 42] = "";
    size_t used = 0;
    for (int d = 0; d < piece.shape.rank; d++)
        used += (size_t)snprintf(place + used, sizeof place - used, "%s%" PRId64 ":%" PRId64,
                                 d > 0 ? "," : "", piece.origin.dims[d],
                                 piece.origin.dims[d] + piece.shape.dims[d]);
    return tg_text("%s[%s]", tensor, place);
}

static tg_status make_header(tg_part_writer *self, const tg_dict *tensors) {
    json_t *header = json_object();
    json_int_t offset = 0;
    tg_status status = header ? TG_OK : tg_raise(TG_ERROR_MEMORY, "no memory for a checkpoint");
    for (size_t i = 0; i < tg_dict_size(tensors); i++)
        for (size_t p = 0; status == TG_OK && p < tg_snapshot_piece_count(self->snapshot, i); p++) {
            tg_piece piece = tg_snapshot_piece(self->snapshot, i, p);
            char *name = tg_piece_name(tg_dict_name(tensors, i), piece);
            status = name
                         ? tg_safetensors_describe(header, name, piece.shape,
                                                   tg_dtype_of(tg_dict_tensor(tensors, i)), &offset)
                         : TG_ERROR_MEMORY;
            free(name);
        }
    if (status == TG_OK) status = tg_safetensors_encode_header(header, &self->header);
    json_decref(header);
    return status;
}

/* Works a block at a time, so that the bytes which the checksum has just read are still in the
 * cache when they are written. */
static tg_status append(void *writer, const void *data, size_t size) {
    enum { BLOCK = 1 << 20 };
    tg_part_writer *self = writer;
    for (size_t done = 0; done < size; done += BLOCK) {
        tg_bytes block = {(const unsigned char *)data + done,
                          size - done < BLOCK ? size - done : BLOCK};
        tg_add_to_sum(&self->sum, block);
        if (fwrite(block.data, 1, block.size, self->stream) != block.size)
            return tg_raise_errno("write", self->path);
    }
    return TG_OK;
}

static tg_status write_part(FILE *stream, const void *writer) {
    tg_part_writer *self = (tg_part_writer *)writer;
    self->stream = stream;
    tg_status status = append(self, self->header.data, self->header.size);
    return status == TG_OK ? tg_snapshot_read(self->snapshot, append, self) : status;
}

static void *write_in_background(void *writer) {
    tg_part_writer *self = writer;
    double start = tg_seconds_now();
    self->status = tg_file_create(self->path, write_part, self);
    snprintf(self->message, sizeof self->message, "%s", tg_error_message());
    /* The snapshot is freed at once: after a failure it may still hold tiles, and the next steps
     * cannot overwrite those. */
    tg_snapshot_free(self->snapshot);
    self->snapshot = NULL;
    self->seconds = tg_seconds_now() - start;
    self->is_done = true;
    return NULL;
}

static void free_writer(tg_part_writer *self) {
    tg_snapshot_free(self->snapshot);
    free((void *)self->header.data);
    free(self->path);
    free(self);
}

tg_part_writer *tg_part_writer_start(const char *path, const tg_dict *tensors,
                                     tg_snapshot *snapshot) {
    tg_part_writer *self = tg_zeroed(1, sizeof *self);
    if (!self) {
        tg_snapshot_free(snapshot);
        return NULL;
    }
    self->snapshot = snapshot;
    self->path = tg_text("%s", path);
    if (self->path && make_header(self, tensors) == TG_OK) {
        int failure = pthread_create(&self->thread, NULL, write_in_background, self);
        if (!failure) return self;
        tg_raise(TG_ERROR_MEMORY, "cannot start a thread to write %s: %s", path, strerror(failure));
    }
    free_writer(self);
    return NULL;
}

bool tg_part_writer_is_done(const tg_part_writer *writer) {
    return writer->is_done;
}

tg_status tg_part_writer_finish(tg_part_writer *writer, tg_file_sum *sum, double *seconds) {
    pthread_join(writer->thread, NULL);
    *sum = writer->sum;
    *seconds = writer->seconds;
    tg_status status = tg_raise(writer->status, "%s", writer->message);
    free_writer(writer);
    return status;
}
