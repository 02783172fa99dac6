/* Reading tensors back from the parts of a checkpoint. Every rank maps all parts, and copies only
 * the pieces that it needs, so any number of ranks can load what any other number saved. */
#include <stdlib.h>
#include <string.h>

#include "io/mapping.h"
#include "io/names.h"
#include "io/support.h"
#include "io/tensor_formats.h"
#include "nn/checkpoint/parts.h"

typedef struct {
    tg_stored_array stored;
    tg_bytes elements;
} stored_piece;

struct tg_part_reader {
    tg_names pieces;
    size_t file_count;
    tg_bytes files[];
};

static tg_status add_piece(void *reader, const char *name, const tg_stored_array *stored,
                           tg_bytes elements) {
    tg_part_reader *self = reader;
    if (tg_names_find(&self->pieces, name))
        return tg_raise(TG_ERROR_FORMAT, "an earlier part holds \"%s\" too", name);
    stored_piece *piece = tg_zeroed(1, sizeof *piece);
    if (!piece) return TG_ERROR_MEMORY;
    *piece = (stored_piece){*stored, elements};
    tg_status status = tg_names_add(&self->pieces, name, piece, 0);
    if (status != TG_OK) free(piece);
    return status;
}

static tg_status open_part(tg_part_reader *self, const char *path) {
    tg_bytes *file = &self->files[self->file_count++];
    tg_status status = path ? tg_file_map(path, file) : TG_ERROR_MEMORY;
    if (status != TG_OK) return status;
    tg_scope scope = tg_scope_begin();
    tg_list_safetensors(*file, add_piece, self);
    return tg_scope_pass_in(scope, path);
}

tg_part_reader *tg_part_reader_open(const char *checkpoint, const tg_manifest *manifest) {
    tg_part_reader *self = tg_zeroed(1, sizeof *self + manifest->file_count * sizeof(tg_bytes));
    tg_status status = self ? TG_OK : TG_ERROR_MEMORY;
    for (size_t file = TG_FIRST_PART; status == TG_OK && file < manifest->file_count; file++) {
        char *path = tg_checkpoint_file(checkpoint, file);
        status = open_part(self, path);
        free(path);
    }
    if (status == TG_OK) return self;
    tg_part_reader_close(self);
    return NULL;
}

void tg_part_reader_close(tg_part_reader *reader) {
    if (!reader) return;
    for (size_t i = 0; i < reader->pieces.count; i++) free(reader->pieces.entries[i]->value);
    tg_names_clear(&reader->pieces);
    for (size_t i = 0; i < reader->file_count; i++) tg_file_unmap(&reader->files[i]);
    free(reader);
}

typedef struct {
    const tg_part_reader *reader;
    const char *name;
    tg_dtype dtype;
} source;

static bool is_stored_as(const tg_stored_array *stored, tg_shape shape, tg_dtype dtype) {
    return stored->kind == tg_stored_kind_of(dtype) &&
           stored->element_size == tg_dtype_size(dtype) && tg_shape_equal(stored->shape, shape);
}

/* A tensor comes back with the layout that it was saved with, so each tile is one piece. */
static tg_status fill(void *context, tg_piece wanted, void *data) {
    const source *from = context;
    char *name = tg_piece_name(from->name, wanted);
    if (!name) return TG_ERROR_MEMORY;
    const tg_named *found = tg_names_find(&from->reader->pieces, name);
    free(name);
    const stored_piece *piece = found ? found->value : NULL;
    if (!piece || !is_stored_as(&piece->stored, wanted.shape, from->dtype))
        return tg_raise(TG_ERROR_FORMAT, "no part holds \"%s\" at %s", from->name,
                        tg_format_shape(wanted.origin).text);
    memcpy(data, piece->elements.data, piece->elements.size);
    tg_file_forget(piece->elements);
    return tg_file_check(piece->elements, TG_WATCH_CONTENT);
}

tg_tensor *tg_part_reader_tensor(const tg_part_reader *reader, const char *name, tg_shape shape,
                                 tg_dtype dtype, const char *layout) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *tensor = tg_from_pieces(shape, dtype, layout, fill, &(source){reader, name, dtype});
    if (tg_error() != TG_ERROR_ARGUMENT) return tg_scope_return(scope, tensor);
    tg_scope_end(scope);
    tg_raise(TG_ERROR_FORMAT, "the layout of \"%s\" does not suit its shape", name);
    return tg_error_tensor();
}
