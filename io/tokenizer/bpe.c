/* Reading a vocabulary and its merges into the tables that merging.c works with. */
#include "io/tokenizer/bpe.h"

#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/buffer.h"
#include "io/tokenizer/part.h"
#include "io/tokenizer/unicode.h"

/* GPT-2's spelling of bytes. One that is printable in Latin-1 is that character. The others take
 * U+0100 to U+0143, in their order. */
static int character_of(int byte) {
    if (byte <= ' ') return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0) return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

static int byte_of(int character) {
    int byte = character < 0x100    ? character
               : character <= 0x120 ? character - 0x100
               : character < 0x143  ? character - 0x121 + 0x7f
                                    : 0xad;
    return character_of(byte) == character ? byte : -1;
}

size_t tg_spell(tg_bytes bytes, char *spelling) {
    size_t size = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        int character = character_of(bytes.data[i]);
        if (character >= 0x80) spelling[size++] = (char)(0xc0 | character >> 6);
        spelling[size++] = (char)(character < 0x80 ? character : 0x80 | (character & 0x3f));
    }
    return size;
}

size_t tg_unspell(const char *spelling, unsigned char *bytes) {
    size_t size = 0;
    for (const unsigned char *at = (const unsigned char *)spelling; *at;) {
        int character = *at++;
        if (character >= 0x80) character = (character & 0x3f) << 6 | (*at++ & 0x3f);
        int byte = byte_of(character);
        if (byte < 0) return (size_t)(stpcpy((char *)bytes, spelling) - (char *)bytes);
        bytes[size++] = (unsigned char)byte;
    }
    return size;
}

int32_t tg_token_id(const json_t *value, const char *token) {
    json_int_t id = json_integer_value(value);
    if (json_is_integer(value) && id >= 0 && id <= TG_MAX_TOKEN_ID) return (int32_t)id;
    tg_raise(TG_ERROR_FORMAT, "the token \"%s\" needs an id from 0 to %d", token, TG_MAX_TOKEN_ID);
    return TG_NO_TOKEN;
}

int32_t tg_bpe_find(const tg_bpe *bpe, const char *spelling, size_t size) {
    const json_t *id = json_object_getn(bpe->ids, spelling, size);
    return id ? (int32_t)json_integer_value(id) : TG_NO_TOKEN;
}

static bool is_set(const json_t *value) {
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) > 0;
}

static tg_status check_options(const json_t *model) {
    const char *type = json_string_value(json_object_get(model, "type"));
    if (type && strcmp(type, "BPE") != 0)
        return tg_raise(TG_ERROR_FORMAT, "the model %s is not supported, only BPE", type);
    const char *absent[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++)
        if (is_set(json_object_get(model, absent[i])))
            return tg_raise(TG_ERROR_FORMAT, "the BPE option \"%s\" is not supported", absent[i]);
    if (json_object_size(json_object_get(model, "vocab")) == 0 ||
        !json_is_array(json_object_get(model, "merges")))
        return tg_raise(TG_ERROR_FORMAT, "a BPE model needs a \"vocab\" and \"merges\"");
    return TG_OK;
}

/* A merge is written as "LEFT RIGHT" or, by newer releases, as a list of the two. */
static bool read_merge(const json_t *merge, tg_bytes *left, tg_bytes *right) {
    const char *text = json_string_value(merge), *space = text ? strchr(text, ' ') : NULL;
    const char *first = json_string_value(json_array_get(merge, 0));
    const char *second = space ? space + 1 : json_string_value(json_array_get(merge, 1));
    if (!space && (!first || !second || json_array_size(merge) != 2)) return false;
    *left = space ? (tg_bytes){(const unsigned char *)text, (size_t)(space - text)}
                  : tg_bytes_of(first);
    *right = tg_bytes_of(second);
    return true;
}

static void note_join(tg_bpe *bpe, tg_bytes left, tg_bytes right) {
    if (!bpe->joins || left.size == 0 || right.size == 0) return;
    int32_t last = tg_character_at(left.data + tg_character_before(left.data, left.size));
    size_t bit = tg_character_group(last) * TG_CHARACTER_GROUPS +
                 tg_character_group(tg_character_at(right.data));
    bpe->joins[bit / 64] |= (uint64_t)1 << bit % 64;
}

static tg_status add_merge(tg_bpe *bpe, const json_t *merge, int32_t number, tg_buffer *scratch) {
    tg_bytes left, right;
    if (!read_merge(merge, &left, &right))
        return tg_raise(TG_ERROR_FORMAT, "merge %d is not a pair of tokens", number);
    scratch->size = 0;
    char *joined = tg_buffer_extend(scratch, left.size + right.size);
    if (!joined) return TG_ERROR_MEMORY;
    memcpy(mempcpy(joined, left.data, left.size), right.data, right.size);
    tg_pair pair = {tg_bpe_find(bpe, joined, left.size),
                    tg_bpe_find(bpe, joined + left.size, right.size), number,
                    tg_bpe_find(bpe, joined, scratch->size)};
    if (pair.first == TG_NO_TOKEN || pair.second == TG_NO_TOKEN || pair.token == TG_NO_TOKEN)
        return tg_raise(TG_ERROR_FORMAT, "merge %d (%.*s %s) has a token that the vocabulary lacks",
                        number, (int)left.size, joined, (const char *)right.data);
    *tg_pairs_entry(&bpe->merges, pair.first, pair.second) = pair;
    note_join(bpe, left, right);
    return TG_OK;
}

static tg_status read_merges(tg_bpe *bpe, const json_t *merges) {
    tg_buffer scratch = {0};
    tg_status status = tg_pairs_reserve(&bpe->merges, json_array_size(merges));
    for (size_t i = 0; status == TG_OK && i < json_array_size(merges); i++)
        status = add_merge(bpe, json_array_get(merges, i), (int32_t)i + 1, &scratch);
    free(scratch.data);
    return status;
}

static bool is_one_character(const char *spelling) {
    return strlen(spelling) == tg_character_size((unsigned char)*spelling);
}

static tg_status check_ids(tg_bpe *bpe) {
    const char *spelling;
    json_t *id;
    json_object_foreach(bpe->ids, spelling, id) {
        if (tg_token_id(id, spelling) == TG_NO_TOKEN) return TG_ERROR_FORMAT;
        if (strlen(spelling) > bpe->longest) bpe->longest = strlen(spelling);
    }
    return TG_OK;
}

static tg_status read_characters(tg_bpe *bpe) {
    const char *spelling;
    json_t *id;
    size_t count = 0;
    json_object_foreach(bpe->ids, spelling, id) {
        count += is_one_character(spelling);
    }
    if (tg_pairs_reserve(&bpe->characters, count) != TG_OK) return TG_ERROR_MEMORY;
    json_object_foreach(bpe->ids, spelling, id) {
        if (!is_one_character(spelling)) continue;
        int32_t character = tg_character_at((const unsigned char *)spelling);
        *tg_pairs_entry(&bpe->characters, character, 0) =
            (tg_pair){character, 0, 1, (int32_t)json_integer_value(id)};
    }
    return TG_OK;
}

/* Merges go by ids, so their spellings tell what may join only if no two tokens share an id. */
static tg_status reserve_joins(tg_bpe *bpe) {
    unsigned char *seen = tg_zeroed(TG_MAX_TOKEN_ID / 8 + 1, 1);
    if (!seen) return TG_ERROR_MEMORY;
    bool shares_ids = false;
    const char *spelling;
    json_t *value;
    json_object_foreach(bpe->ids, spelling, value) {
        json_int_t id = json_integer_value(value);
        shares_ids |= seen[id / 8] >> id % 8 & 1;
        seen[id / 8] |= 1 << id % 8;
    }
    free(seen);
    if (shares_ids) return TG_OK;
    bpe->joins = tg_zeroed(TG_CHARACTER_GROUPS * TG_CHARACTER_GROUPS / 64, sizeof *bpe->joins);
    return bpe->joins ? TG_OK : TG_ERROR_MEMORY;
}

static void read_byte_tokens(tg_bpe *bpe) {
    for (int byte = 0; byte < 256; byte++) {
        char spelling[8] = {(char)byte};
        tg_bytes alone = {&(unsigned char){(unsigned char)byte}, 1};
        size_t size = bpe->is_byte_level ? tg_spell(alone, spelling) : 1;
        bpe->byte_tokens[byte] = tg_bpe_find(bpe, spelling, size);
        size = (size_t)snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        bpe->fallback_tokens[byte] = tg_bpe_find(bpe, spelling, size);
    }
}

tg_status tg_bpe_read(const json_t *model, bool is_byte_level, tg_bpe *bpe) {
    *bpe = (tg_bpe){.ids = json_incref(json_object_get(model, "vocab")),
                    .is_byte_level = is_byte_level,
                    .prefers_whole_words = tg_part_flag(model, "ignore_merges"),
                    .falls_back = tg_part_flag(model, "byte_fallback"),
                    .fuses_unknowns = tg_part_flag(model, "fuse_unk")};
    if (check_options(model) != TG_OK || check_ids(bpe) != TG_OK) return TG_ERROR_FORMAT;
    const char *unknown = tg_part_text(model, "unk_token");
    bpe->unknown = unknown ? tg_bpe_find(bpe, unknown, strlen(unknown)) : TG_NO_TOKEN;
    read_byte_tokens(bpe);
    if (!is_byte_level && (read_characters(bpe) != TG_OK || reserve_joins(bpe) != TG_OK))
        return TG_ERROR_MEMORY;
    return read_merges(bpe, json_object_get(model, "merges"));
}

void tg_bpe_free(tg_bpe *bpe) {
    json_decref(bpe->ids);
    tg_pairs_free(&bpe->merges);
    tg_pairs_free(&bpe->characters);
    free(bpe->joins);
}
