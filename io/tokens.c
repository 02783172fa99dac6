/* Recognizing token files, and reading ranges of tokens across them. */
#include "io/tokens.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/bare_tokens.h"
#include "io/mapping.h"
#include "io/megatron.h"
#include "io/support.h"
#include "io/tensor_formats.h"

/* llm.c's header is 256 integers of 32 bits: a magic number, a version and the count of tokens. */
enum { HEADER_SIZE = 256 * sizeof(int32_t) };
static const struct {
    int32_t magic, version;
    size_t token_size;
} headers[] = {{20240520, 1, 2}, {20240801, 7, 4}};

static void set_tokens(tg_token_shard *shard, tg_bytes bytes, size_t token_size) {
    shard->stored = (tg_stored_array){.kind = TG_STORED_UNSIGNED, .element_size = token_size};
    shard->data = bytes.data;
    shard->count = (int64_t)(bytes.size / token_size);
}

static tg_status parse_npy(tg_bytes bytes, tg_token_shard *shard) {
    tg_bytes elements;
    tg_stored_array *stored = &shard->stored;
    tg_status status = tg_parse_npy_header(bytes, stored, &elements);
    if (status == TG_OK) status = tg_check_stored_size(stored, elements.size);
    if (status != TG_OK) return status;
    if (stored->kind != TG_STORED_SIGNED && stored->kind != TG_STORED_UNSIGNED)
        return tg_raise(TG_ERROR_FORMAT, "the array holds %s, and tokens are integers",
                        stored->kind == TG_STORED_BOOL ? "bools" : "floats");
    if (stored->column_major && stored->shape.rank > 1)
        return tg_raise(TG_ERROR_FORMAT, "the array is in Fortran order; save its ravel()");
    shard->data = elements.data;
    shard->count = tg_element_count(stored->shape);
    return TG_OK;
}

static tg_status parse_with_header(tg_bytes bytes, size_t kind, tg_token_shard *shard) {
    int32_t header[3];
    if (bytes.size < HEADER_SIZE) return tg_raise(TG_ERROR_FORMAT, "the header is truncated");
    memcpy(header, bytes.data, sizeof header);
    if (header[1] != headers[kind].version)
        return tg_raise(TG_ERROR_FORMAT, "the header has the version %d, and only %d is known",
                        header[1], headers[kind].version);
    tg_bytes elements = {bytes.data + HEADER_SIZE, bytes.size - HEADER_SIZE};
    set_tokens(shard, elements, headers[kind].token_size);
    shard->stored.shape = TG_SHAPE((uint32_t)header[2]);
    return tg_check_stored_size(&shard->stored, elements.size);
}

static bool starts_with(tg_bytes bytes, const void *start, size_t size) {
    return bytes.size >= size && memcmp(bytes.data, start, size) == 0;
}

tg_status tg_parse_tokens(tg_bytes bytes, tg_token_shard *shard) {
    if (starts_with(bytes, "\x93NUMPY", 6) || starts_with(bytes, "PK\3\4", 4))
        return parse_npy(bytes, shard);
    for (size_t kind = 0; kind < TG_LENGTH(headers); kind++)
        if (starts_with(bytes, &headers[kind].magic, sizeof(int32_t)))
            return parse_with_header(bytes, kind, shard);
    if (tg_check_not_lfs_pointer(bytes) != TG_OK) return TG_ERROR_FORMAT;
    size_t token_size;
    if (tg_find_token_size(bytes, &token_size) != TG_OK) return TG_ERROR_FORMAT;
    set_tokens(shard, bytes, token_size);
    if (token_size > sizeof(uint16_t)) shard->stored.kind = TG_STORED_SIGNED;
    return TG_OK;
}

static tg_status parse_with_index(const char *path, tg_token_shard *shard) {
    tg_bytes index;
    tg_status status = tg_file_map(path, &index);
    if (status != TG_OK) return status;
    tg_scope scope = tg_scope_begin();
    if (tg_parse_megatron_index(index, shard->file.size, &shard->stored) == TG_OK) {
        shard->data = shard->file.data;
        shard->count = tg_element_count(shard->stored.shape);
    }
    status = tg_scope_pass_reading(scope, index, path);
    tg_file_unmap(&index);
    return status;
}

static void free_shard(tg_token_shard *shard) {
    free(shard->path);
    free(shard->allocation);
    tg_file_unmap(&shard->file);
}

/* Takes over the shard, and keeps it if the status so far is TG_OK. */
static tg_status append(tg_tokens *tokens, const char *path, tg_token_shard shard,
                        tg_status status) {
    if (status != TG_OK || shard.count == 0) {
        free_shard(&shard);
        return status;
    }
    shard.path = strdup(path);
    shard.first = tokens->count;
    tg_token_shard *shards =
        shard.path ? reallocarray(tokens->shards, tokens->shard_count + 1, sizeof shard) : NULL;
    if (!shards) {
        free_shard(&shard);
        return tg_raise(TG_ERROR_MEMORY, "no memory to list %s", path);
    }
    shards[tokens->shard_count++] = shard;
    tokens->shards = shards;
    tokens->count += shard.count;
    return TG_OK;
}

tg_status tg_tokens_add_file(tg_tokens *tokens, const char *path) {
    tg_token_shard shard = {0};
    tg_status status = tg_file_map(path, &shard.file);
    if (status != TG_OK) return status;
    tg_scope scope = tg_scope_begin();
    char *index = tg_megatron_index_of(path);
    if (!index)
        tg_parse_tokens(shard.file, &shard);
    else if (tg_check_not_lfs_pointer(shard.file) == TG_OK)
        parse_with_index(index, &shard);
    free(index);
    /* A corpus may have thousands of shards, and the pages that were just read from each would add
     * up. */
    tg_file_forget(shard.file);
    return append(tokens, path, shard, tg_scope_pass_reading(scope, shard.file, path));
}

tg_status tg_tokens_add_mapped(tg_tokens *tokens, const char *path, tg_bytes *file, int64_t count,
                               size_t token_size) {
    tg_token_shard shard = {.file = *file, .was_tokenized = true};
    set_tokens(&shard, (tg_bytes){file->data, (size_t)count * token_size}, token_size);
    *file = (tg_bytes){0};
    return append(tokens, path, shard, TG_OK);
}

tg_status tg_tokens_add_ids(tg_tokens *tokens, const char *name, int32_t *ids, size_t count) {
    tg_token_shard shard = {.allocation = ids};
    set_tokens(&shard, (tg_bytes){shard.allocation, count * sizeof *ids}, sizeof *ids);
    return append(tokens, name, shard, TG_OK);
}

const tg_token_shard *tg_token_shard_holding(const tg_tokens *tokens, int64_t place) {
    size_t low = 0, high = tokens->shard_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(tokens->shards[middle].first <= place ? &low : &high) = middle;
    }
    return &tokens->shards[low];
}

/* Megatron may store ids as floats. One that is no whole number is outside any vocabulary. */
static int64_t id_at(const tg_stored_array *stored, const unsigned char *source) {
    if (stored->kind != TG_STORED_FLOAT) return tg_stored_integer(stored, source);
    union {
        float narrow;
        double wide;
    } id;
    memcpy(&id, source, stored->element_size);
    double value = stored->element_size == sizeof id.narrow ? id.narrow : id.wide;
    return fabs(value) <= INT32_MAX && value == floor(value) ? (int64_t)value : INT64_MAX;
}

void tg_token_shard_copy(const tg_token_shard *shard, int64_t first, int64_t count, int32_t *ids) {
    const tg_stored_array *stored = &shard->stored;
    size_t size = stored->element_size;
    const unsigned char *source = shard->data + (size_t)first * size;
    /* The usual types get loops that keep up with a disk. */
    bool is_plain = !stored->big_endian && stored->kind != TG_STORED_FLOAT &&
                    (stored->kind == TG_STORED_UNSIGNED || size >= 4);
    if (is_plain && size == 1)
        for (int64_t i = 0; i < count; i++) ids[i] = source[i];
    else if (is_plain && size == 2)
        for (int64_t i = 0; i < count; i++) ids[i] = source[2 * i] | source[2 * i + 1] << 8;
    else if (is_plain)
        for (int64_t i = 0; i < count; i++) memcpy(&ids[i], source + (size_t)i * size, sizeof *ids);
    else
        for (int64_t i = 0; i < count; i++)
            ids[i] = (int32_t)id_at(stored, source + (size_t)i * size);
}

static tg_status check_file(const tg_token_shard *shard) {
    return tg_file_check(shard->file, shard->was_tokenized ? TG_WATCH_CONTENT : TG_WATCH_PATH);
}

static tg_status refuse_token(const tg_token_shard *shard, int64_t id, int64_t place,
                              int64_t vocabulary) {
    tg_status status = check_file(shard);
    if (status != TG_OK) return status;
    return tg_raise(TG_ERROR_DATA,
                    "%s: the token %" PRId64 " at position %" PRId64
                    " is outside the model's vocabulary of %" PRId64,
                    shard->path, id, place, vocabulary);
}

tg_status tg_tokens_read(const tg_tokens *tokens, int64_t first, int64_t count, int64_t vocabulary,
                         int32_t *ids) {
    const tg_token_shard *shard = tg_token_shard_holding(tokens, first);
    for (int64_t i = 0, place = first - shard->first; i < count; i++, place++) {
        if (place == shard->count) {
            shard++;
            place = 0;
        }
        int64_t id =
            id_at(&shard->stored, shard->data + (size_t)place * shard->stored.element_size);
        if (id < 0 || id >= vocabulary) return refuse_token(shard, id, place, vocabulary);
        ids[i] = (int32_t)id;
    }
    return TG_OK;
}

tg_status tg_tokens_check_files(const tg_tokens *tokens, int64_t first, int64_t count) {
    tg_status status = TG_OK;
    const tg_token_shard *last = tg_token_shard_holding(tokens, first + count - 1);
    for (const tg_token_shard *shard = tg_token_shard_holding(tokens, first);
         status == TG_OK && shard <= last; shard++)
        status = check_file(shard);
    return status;
}

typedef struct {
    const tg_tokens *tokens;
    int64_t vocabulary;
} saved_tokens;

/* The pages of a mapped shard are given back as it is written. */
static tg_status write_shard(FILE *stream, const saved_tokens *saved, const tg_token_shard *shard,
                             size_t size) {
    enum { BLOCK = 4096, KEPT_IN_MEMORY = 64 * BLOCK };
    int32_t ids[BLOCK];
    uint16_t narrow[BLOCK];
    for (int64_t first = 0; first < shard->count && !ferror(stream); first += BLOCK) {
        int64_t count = shard->count - first < BLOCK ? shard->count - first : BLOCK;
        tg_status status = TG_OK;
        if (shard->was_tokenized)
            tg_token_shard_copy(shard, first, count, ids);
        else
            status =
                tg_tokens_read(saved->tokens, shard->first + first, count, saved->vocabulary, ids);
        if (status != TG_OK) return status;
        for (int64_t i = 0; i < count; i++) narrow[i] = (uint16_t)ids[i];
        fwrite(size == sizeof *ids ? (void *)ids : narrow, size, (size_t)count, stream);
        if (shard->file.data && (first % KEPT_IN_MEMORY == 0 || first + count == shard->count))
            tg_file_forget(shard->file);
    }
    return check_file(shard);
}

static tg_status write_tokens(FILE *stream, const void *content) {
    const saved_tokens *saved = content;
    size_t size = saved->vocabulary > UINT16_MAX + 1 ? sizeof(uint32_t) : sizeof(uint16_t);
    tg_write_npy_header(stream, TG_SHAPE(saved->tokens->count), TG_STORED_UNSIGNED, size);
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < saved->tokens->shard_count; i++)
        status = write_shard(stream, saved, &saved->tokens->shards[i], size);
    return status;
}

tg_status tg_tokens_save(const tg_tokens *tokens, int64_t vocabulary, const char *path) {
    return tg_file_replace(path, write_tokens, &(saved_tokens){tokens, vocabulary});
}

void tg_tokens_free(tg_tokens *tokens) {
    for (size_t i = 0; i < tokens->shard_count; i++) free_shard(&tokens->shards[i]);
    free(tokens->shards);
    *tokens = (tg_tokens){0};
}
