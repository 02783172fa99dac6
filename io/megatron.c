/* An index has a header, and then these arrays: each sequence's length in tokens (int32), each
 * sequence's offset in bytes (int64), each document's first sequence (int64) and, in a multimodal
 * data set, each sequence's mode (int8). The sequences lie end to end, so the .bin file can be read
 * as one stream, and the index is needed only to open it. */
#include "io/megatron.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"

enum { VERSION_AT = 9, TYPE_AT = 17, SEQUENCES_AT = 18, DOCUMENTS_AT = 26, HEADER_SIZE = 34 };

/* Megatron's releases disagree on which of the codes 6 and 7 is float32, so the offsets decide. */
static const struct {
    tg_stored_kind kind;
    size_t size;
} types[] = {
    [1] = {TG_STORED_UNSIGNED, 1}, [2] = {TG_STORED_SIGNED, 1},  [3] = {TG_STORED_SIGNED, 2},
    [4] = {TG_STORED_SIGNED, 4},   [5] = {TG_STORED_SIGNED, 8},  [6] = {TG_STORED_FLOAT, 8},
    [7] = {TG_STORED_FLOAT, 8},    [8] = {TG_STORED_UNSIGNED, 2}};

static char *if_it_exists(char *path) {
    if (path && tg_file_exists(path)) return path;
    free(path);
    return NULL;
}

static char *sibling(const char *path, const char *extension) {
    return if_it_exists(tg_text("%.*s%s", (int)(strrchr(path, '.') - path), path, extension));
}

char *tg_megatron_index_of(const char *path) {
    return tg_has_extension(path, ".bin") ? sibling(path, ".idx") : NULL;
}

char *tg_megatron_tokens_of(const char *name) {
    if (tg_file_exists(name)) return tg_has_extension(name, ".idx") ? sibling(name, ".bin") : NULL;
    char *index = if_it_exists(tg_text("%s.idx", name));
    char *tokens = index ? sibling(index, ".bin") : NULL;
    free(index);
    return tokens;
}

/* The arrays are not aligned. */
static uint64_t number_at(tg_bytes index, size_t offset, size_t size) {
    uint64_t number = 0;
    memcpy(&number, index.data + offset, size);
    return number;
}

typedef struct {
    tg_bytes index;
    uint64_t count;
} sequences;

static uint64_t length_of(sequences all, uint64_t i) {
    return number_at(all.index, HEADER_SIZE + 4 * i, 4);
}

static uint64_t offset_of(sequences all, uint64_t i) {
    return number_at(all.index, HEADER_SIZE + 4 * all.count + 8 * i, 8);
}

static tg_status check_header(tg_bytes index) {
    if (tg_check_not_lfs_pointer(index) != TG_OK) return TG_ERROR_FORMAT;
    if (index.size >= 8 && memcmp(index.data, "TNTIDX\0\0", 8) == 0)
        return tg_raise(TG_ERROR_FORMAT, "this index has Megatron's old lazy format; make the data "
                                         "set again with --dataset-impl mmap");
    if (index.size < HEADER_SIZE || memcmp(index.data, "MMIDIDX\0\0", VERSION_AT) != 0)
        return tg_raise(TG_ERROR_FORMAT,
                        "this does not start as an index of Megatron's does; if it "
                        "is none, keep it apart from the .bin file");
    uint64_t version = number_at(index, VERSION_AT, 8);
    if (version != 1)
        return tg_raise(TG_ERROR_FORMAT,
                        "Megatron's index has the version %" PRIu64 ", and only 1 is known",
                        version);
    unsigned type = index.data[TYPE_AT];
    if (type >= TG_LENGTH(types) || types[type].size == 0)
        return tg_raise(TG_ERROR_FORMAT, "Megatron's index has the unknown type code %u", type);
    uint64_t count = number_at(index, SEQUENCES_AT, 8),
             documents = number_at(index, DOCUMENTS_AT, 8);
    uint64_t size = HEADER_SIZE + 12 * count + 8 * documents;
    if (count <= index.size / 12 && documents <= index.size / 8 &&
        (index.size == size || index.size == size + count))
        return TG_OK;
    return tg_raise(TG_ERROR_FORMAT,
                    "Megatron's index is truncated or damaged: its %zu bytes are not those of its "
                    "%" PRIu64 " sequences",
                    index.size, count);
}

/* The first of the sequences that are checked which does not start where the one before it ends, or
 * else the count of all. */
static uint64_t first_misplaced(sequences all, size_t token_size) {
    enum { CHECKED_AT_EACH_END = 1 << 16 };
    for (uint64_t i = 0; i < all.count; i++) {
        if (i == CHECKED_AT_EACH_END && all.count - i > CHECKED_AT_EACH_END)
            i = all.count - CHECKED_AT_EACH_END;
        uint64_t expected = i ? offset_of(all, i - 1) + length_of(all, i - 1) * token_size : 0;
        if (offset_of(all, i) != expected || length_of(all, i) > INT32_MAX) return i;
    }
    return all.count;
}

static uint64_t end_of(sequences all, size_t token_size) {
    if (all.count == 0) return 0;
    return offset_of(all, all.count - 1) + length_of(all, all.count - 1) * token_size;
}

tg_status tg_parse_megatron_index(tg_bytes index, size_t tokens_size, tg_stored_array *stored) {
    if (check_header(index) != TG_OK) return TG_ERROR_FORMAT;
    sequences all = {index, number_at(index, SEQUENCES_AT, 8)};
    tg_stored_kind kind = types[index.data[TYPE_AT]].kind;
    size_t size = types[index.data[TYPE_AT]].size;
    if (kind == TG_STORED_FLOAT && first_misplaced(all, sizeof(float)) == all.count &&
        (all.count > 1 || end_of(all, sizeof(float)) == tokens_size))
        size = sizeof(float);
    uint64_t misplaced = first_misplaced(all, size), end = end_of(all, size);
    if (misplaced < all.count)
        return tg_raise(TG_ERROR_FORMAT,
                        "Megatron's index is damaged: the sequence %" PRIu64
                        " does not follow the one before it",
                        misplaced);
    if (end != tokens_size || end % size != 0)
        return tg_raise(TG_ERROR_FORMAT,
                        "Megatron's index describes %" PRIu64 " bytes of tokens, and the .bin file "
                        "has %zu; that file is truncated, or is of another data set",
                        end, tokens_size);
    *stored = (tg_stored_array){
        .shape = TG_SHAPE((int64_t)(end / size)), .kind = kind, .element_size = size};
    return TG_OK;
}
