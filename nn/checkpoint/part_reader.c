#include <stdlib.h>
#include <string.h>

#include "io/formats.h"
#include "io/names.h"
#include "io/support.h"
#include "nn/checkpoint/parts.h"

typedef struct stored_piece {
    struct stored_piece *next; /* of the same tensor */
    tg_piece place;
    tg_dtype dtype;
    tg_bytes elements;
} stored_piece;

struct tg_part_reader {
    tg_names tensors; /* the first piece of each */
    size_t file_count;
    tg_bytes files[];
};

/* `text` follows the name's last bracket. */
static bool parse_origin(const char *text, tg_piece *piece) {
    piece->origin.rank = piece->shape.rank;
    for (int d = 0; d < piece->shape.rank; d++) {
        char *end;
        int64_t first = piece->origin.dims[d] = strtoll(text, &end, 10);
        if (*end != ':') return false;
        int64_t past = strtoll(end + 1, &end, 10);
        if (first < 0 || past < first || past - first != piece->shape.dims[d]) return false;
        text = end + (*end == ',');
    }
    return strcmp(text, "]") == 0;
}

static tg_status add_piece(void *reader, const char *name, const tg_stored_array *stored,
                           tg_bytes elements) {
    tg_part_reader *self = reader;
    stored_piece found = {.place.shape = stored->shape, .elements = elements};
    const char *bracket = strrchr(name, '[');
    if (!bracket || !parse_origin(bracket + 1, &found.place) ||
        !tg_stored_dtype(stored->kind, stored->element_size, &found.dtype) ||
        tg_dtype_size(found.dtype) != stored->element_size)
        return tg_raise(TG_ERROR_FORMAT, "\"%s\" is not a piece of a tensor", name);

    char *tensor = tg_text("%.*s", (int)(bracket - name), name);
    stored_piece *piece = tensor ? tg_zeroed(1, sizeof *piece) : NULL;
    tg_status status = piece ? TG_OK : TG_ERROR_MEMORY;
    const tg_named *known = piece ? tg_names_find(&self->tensors, tensor) : NULL;
    if (piece) *piece = found;
    if (known) {
        stored_piece *first = known->value;
        piece->next = first->next;
        first->next = piece;
    } else if (piece) {
        status = tg_names_add(&self->tensors, tensor, piece, 0);
        if (status != TG_OK) free(piece);
    }
    free(tensor);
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
    for (size_t i = 0; i < reader->tensors.count; i++)
        for (stored_piece *piece = reader->tensors.entries[i]->value, *next; piece; piece = next) {
            next = piece->next;
            free(piece);
        }
    tg_names_clear(&reader->tensors);
    for (size_t i = 0; i < reader->file_count; i++) tg_file_unmap(&reader->files[i]);
    free(reader);
}

typedef struct {
    const char *name;
    tg_dtype dtype;
    const stored_piece *pieces;
} source;

static bool is_same_place(const tg_piece *a, const tg_piece *b) {
    return tg_shape_equal(a->origin, b->origin) && tg_shape_equal(a->shape, b->shape);
}

/* A tensor comes back with the layout that it was saved with, so each tile is one piece. */
static tg_status fill(void *context, tg_piece wanted, void *data) {
    const source *from = context;
    for (const stored_piece *piece = from->pieces; piece; piece = piece->next) {
        if (piece->dtype != from->dtype || !is_same_place(&piece->place, &wanted)) continue;
        memcpy(data, piece->elements.data, piece->elements.size);
        tg_file_forget(piece->elements);
        return TG_OK;
    }
    return tg_raise(TG_ERROR_FORMAT, "no part holds \"%s\" at %s", from->name,
                    tg_format_shape(wanted.origin).text);
}

tg_tensor *tg_part_reader_tensor(const tg_part_reader *reader, const char *name, tg_shape shape,
                                 tg_dtype dtype, const char *layout) {
    const tg_named *known = tg_names_find(&reader->tensors, name);
    return tg_from_pieces(shape, dtype, layout, fill,
                          &(source){name, dtype, known ? known->value : NULL});
}
