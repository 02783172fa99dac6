#include "train/data/tokenizing/chunk.h"

#include <stdlib.h>
#include <string.h>

#include "io/support.h"

/* A chunk takes a thread some milliseconds. */
enum { CHUNK_SIZE = 1 << 18, SMALLEST_PIECE = 1 << 14, MOST_ITEMS = 1 << 11 };

void *tg_make_room(tg_growing_bytes *bytes, size_t more) {
    if (more >= bytes->capacity - bytes->size) {
        size_t capacity = bytes->size + more + bytes->capacity / 2 + 1;
        void *data = realloc(bytes->data, capacity);
        if (!data) {
            tg_raise(TG_ERROR_MEMORY, "no memory for %zu bytes of text or tokens", capacity);
            return NULL;
        }
        bytes->data = data;
        bytes->capacity = capacity;
    }
    return (char *)bytes->data + bytes->size;
}

static bool append(tg_growing_bytes *bytes, const void *data, size_t size) {
    void *room = tg_make_room(bytes, size);
    if (!room) return false;
    if (size > 0) memcpy(room, data, size);
    bytes->size += size;
    return true;
}

void tg_keep_failure(tg_scope scope, tg_failure *failure) {
    tg_status status = tg_scope_end(scope);
    if (status == TG_OK) return;
    failure->status = status;
    snprintf(failure->message, sizeof failure->message, "%s", tg_error_message());
}

tg_status tg_raise_failure(const tg_failure *failure) {
    return failure->status == TG_OK ? TG_OK : tg_raise(failure->status, "%s", failure->message);
}

void tg_chunk_free(tg_chunk *chunk) {
    free(chunk->items);
    free(chunk->input.data);
    free(chunk->tokens.data);
}

static void close_file(tg_chunk_reader *self) {
    if (self->text) tg_close_byte_source(self->text);
    if (self->records) tg_close_records(self->records);
    self->text = NULL;
    self->records = NULL;
    self->rest.size = 0;
    self->position = 0;
}

static void end_file(tg_chunk_reader *self) {
    close_file(self);
    self->file++;
}

void tg_chunk_reader_free(tg_chunk_reader *reader) {
    close_file(reader);
    free(reader->rest.data);
}

/* Makes an item of the chunk's input from `offset` on. */
static void add_item(tg_chunk_reader *self, tg_chunk *chunk, tg_chunk_item item) {
    item.file = self->file;
    item.size = chunk->input.size - item.offset;
    chunk->items[chunk->count++] = item;
    self->position += (int64_t)item.size;
}

static void read_record(tg_chunk_reader *self, tg_chunk *chunk) {
    const tg_listed_file *file = self->division->files[self->file].listed;
    if (!self->records) self->records = tg_open_records(file->path, file->facts.format);
    tg_stored_record record;
    size_t offset = chunk->input.size;
    if (!self->records || !tg_next_record(self->records, &record))
        end_file(self);
    else if (append(&chunk->input, record.json.data, record.json.size))
        add_item(self, chunk,
                 (tg_chunk_item){
                     .line = record.line, .offset = offset, .is_first = true, .is_last = true});
}

/* Reads to a seam, or else to the end of the file. Returns whether it came to the end. */
static bool read_piece(tg_chunk_reader *self, tg_growing_bytes *input) {
    size_t offset = input->size;
    if (!append(input, self->rest.data, self->rest.size)) return false;
    for (size_t more = CHUNK_SIZE + SMALLEST_PIECE - offset;; more = (input->size - offset) / 2) {
        char *room = tg_make_room(input, more);
        if (!room) return false;
        size_t count = tg_read_source(self->text, room, more);
        input->size += count;
        if (count < more) return true;
        const char *text = (const char *)input->data + offset;
        size_t size = input->size - offset;
        size_t seam = tg_tokenizer_is_bytes(self->tokenizer)
                          ? size
                          : tg_find_seam(self->tokenizer, text, size);
        if (seam == 0) continue;
        self->rest.size = 0;
        append(&self->rest, text + seam, size - seam);
        input->size = offset + seam;
        return false;
    }
}

static void read_text(tg_chunk_reader *self, tg_chunk *chunk) {
    tg_chunk_item item = {.offset = chunk->input.size, .is_first = !self->text};
    if (!self->text) self->text = tg_open_text_source(tg_path_of_file(self->division, self->file));
    if (!self->text) return;
    item.is_last = read_piece(self, &chunk->input);
    if (tg_error() == TG_OK) add_item(self, chunk, item);
    if (item.is_last) end_file(self);
}

/* The stretch in which the next chunk lies. It goes by the place in the file as that is stored,
 * since the size of what a compressed file holds is not known. */
static int stretch_reached(const tg_chunk_reader *self, const tg_part *part) {
    if (self->file == part->past_file) return part->stretches;
    double share = 0;
    if (self->records) share = tg_records_progress(self->records);
    if (self->text)
        share = (double)tg_source_position(self->text) / (double)tg_source_size(self->text);
    return share < 1 ? (int)(share * part->stretches) : part->stretches - 1;
}

static void fill(tg_chunk_reader *self, const tg_part *part, tg_chunk *chunk) {
    if (!chunk->items) chunk->items = tg_zeroed(MOST_ITEMS, sizeof *chunk->items);
    while (tg_error() == TG_OK && self->file < part->past_file && chunk->input.size < CHUNK_SIZE &&
           chunk->count < MOST_ITEMS)
        (self->division->holds_records ? read_record : read_text)(self, chunk);
}

bool tg_read_chunk(tg_chunk_reader *reader, const tg_part *part, tg_chunk *chunk) {
    tg_scope scope = tg_scope_begin();
    if (!reader->has_begun || reader->first_file != part->first_file) {
        close_file(reader);
        reader->has_begun = true;
        reader->first_file = reader->file = part->first_file;
    }
    chunk->count = chunk->input.size = chunk->tokens.size = 0;
    chunk->failure.status = TG_OK;
    chunk->start = reader->position;
    int stretch = stretch_reached(reader, part);
    if (stretch <= part->stretch) fill(reader, part, chunk);
    tg_keep_failure(scope, &chunk->failure);
    chunk->ends_part = stretch_reached(reader, part) > part->stretch;
    return stretch >= part->stretch || chunk->failure.status != TG_OK;
}
