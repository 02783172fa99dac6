/* Byte-pair encoding of one word: start with a token for each byte, and keep applying the earliest
 * merge that fits two neighbours. */
#include "io/tokenizer/bpe.h"

#include <stdlib.h>
#include <string.h>

#include "io/support.h"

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

static int32_t find(const tg_bpe *bpe, const char *spelling, size_t size) {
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
    const char *absent[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix",
                            "byte_fallback", "fuse_unk"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++)
        if (is_set(json_object_get(model, absent[i])))
            return tg_raise(TG_ERROR_FORMAT, "the BPE option \"%s\" is not supported", absent[i]);
    if (json_object_size(json_object_get(model, "vocab")) == 0 ||
        !json_is_array(json_object_get(model, "merges")))
        return tg_raise(TG_ERROR_FORMAT, "a BPE model needs a \"vocab\" and \"merges\"");
    return TG_OK;
}

/* A merge is written as "LEFT RIGHT" or, by newer releases, as a list of the two. */
static char *joined_merge(const json_t *merge, size_t *left_size) {
    const char *left, *right, *text = json_string_value(merge);
    const char *space = text ? strchr(text, ' ') : NULL;
    if (space) {
        left = text;
        right = space + 1;
        *left_size = (size_t)(space - text);
    } else if (json_unpack((json_t *)merge, "[s%s!]", &left, left_size, &right) != 0) {
        return NULL;
    }
    return tg_text("%.*s%s", (int)*left_size, left, right);
}

static tg_status add_merge(tg_bpe *bpe, const json_t *merge, int32_t number) {
    size_t left_size = 0;
    char *joined = joined_merge(merge, &left_size);
    if (!joined) return tg_raise(TG_ERROR_FORMAT, "merge %d is not a pair of tokens", number);
    size_t size = strlen(joined);
    tg_pair pair = {find(bpe, joined, left_size), find(bpe, joined + left_size, size - left_size),
                    number, find(bpe, joined, size)};
    tg_status status = TG_OK;
    if (pair.first == TG_NO_TOKEN || pair.second == TG_NO_TOKEN || pair.token == TG_NO_TOKEN)
        status =
            tg_raise(TG_ERROR_FORMAT, "merge %d (%.*s %s) has a token that the vocabulary lacks",
                     number, (int)left_size, joined, joined + left_size);
    else
        *tg_pairs_entry(&bpe->merges, pair.first, pair.second) = pair;
    free(joined);
    return status;
}

tg_status tg_bpe_read(const json_t *model, tg_bpe *bpe) {
    *bpe = (tg_bpe){.ids = json_incref(json_object_get(model, "vocab")),
                    .prefers_whole_words = is_set(json_object_get(model, "ignore_merges"))};
    if (check_options(model) != TG_OK) return TG_ERROR_FORMAT;
    const char *token;
    json_t *id;
    json_object_foreach(bpe->ids, token, id) {
        if (tg_token_id(id, token) == TG_NO_TOKEN) return TG_ERROR_FORMAT;
    }

    const char *unknown = json_string_value(json_object_get(model, "unk_token"));
    for (int byte = 0; byte < 256; byte++) {
        char spelling[2];
        size_t size = tg_spell((tg_bytes){&(unsigned char){(unsigned char)byte}, 1}, spelling);
        int32_t own = find(bpe, spelling, size);
        bpe->byte_tokens[byte] =
            own == TG_NO_TOKEN && unknown ? find(bpe, unknown, strlen(unknown)) : own;
    }

    const json_t *merges = json_object_get(model, "merges");
    tg_status status = tg_pairs_reserve(&bpe->merges, json_array_size(merges));
    for (size_t i = 0; status == TG_OK && i < json_array_size(merges); i++)
        status = add_merge(bpe, json_array_get(merges, i), (int32_t)i + 1);
    return status;
}

void tg_bpe_free(tg_bpe *bpe) {
    json_decref(bpe->ids);
    tg_pairs_free(&bpe->merges);
}

/* A word is a linked list of symbols. A binary heap holds the merges that were possible when they
 * were queued, by their number and then their place. */
typedef struct tg_symbol {
    int32_t token, previous, next;
} symbol;

enum { NO_SYMBOL = -1 };

static const tg_pair *merge_at(const tg_bpe *bpe, const symbol *symbols, int32_t place) {
    if (place == NO_SYMBOL || symbols[place].next == NO_SYMBOL) return NULL;
    const tg_pair *merge =
        tg_pairs_entry(&bpe->merges, symbols[place].token, symbols[symbols[place].next].token);
    return merge->number ? merge : NULL;
}

static void enqueue(const tg_bpe *bpe, tg_bpe_scratch *word, int32_t place) {
    const tg_pair *merge = merge_at(bpe, word->symbols, place);
    if (!merge) return;
    uint64_t key = (uint64_t)merge->number << 32 | (uint32_t)place;
    size_t at = word->queued++;
    for (; at > 0 && word->queue[(at - 1) / 2] > key; at = (at - 1) / 2)
        word->queue[at] = word->queue[(at - 1) / 2];
    word->queue[at] = key;
}

static uint64_t dequeue(tg_bpe_scratch *word) {
    uint64_t *queue = word->queue, first = queue[0], last = queue[--word->queued];
    size_t at = 0;
    for (size_t child = 1; child < word->queued; at = child, child = 2 * child + 1) {
        child += child + 1 < word->queued && queue[child + 1] < queue[child];
        if (queue[child] >= last) break;
        queue[at] = queue[child];
    }
    queue[at] = last;
    return first;
}

static void apply_merges(const tg_bpe *bpe, tg_bpe_scratch *word, int32_t count) {
    symbol *symbols = word->symbols;
    for (int32_t place = 0; place < count; place++) enqueue(bpe, word, place);
    while (word->queued > 0) {
        uint64_t key = dequeue(word);
        int32_t place = (int32_t)(key & INT32_MAX);
        const tg_pair *merge = merge_at(bpe, symbols, place);
        if (!merge || (uint64_t)merge->number != key >> 32) continue;
        symbol *left = &symbols[place], *right = &symbols[left->next];
        left->token = merge->token;
        left->next = right->next;
        right->next = NO_SYMBOL;
        if (left->next != NO_SYMBOL) symbols[left->next].previous = place;
        enqueue(bpe, word, left->previous);
        enqueue(bpe, word, place);
    }
}

/* The queue gets two entries for each byte: it starts with at most one each, and each merge makes
 * it at most one longer. */
static tg_status reserve(tg_bpe_scratch *scratch, size_t size) {
    if (size <= scratch->capacity) return TG_OK;
    if (size > INT32_MAX) return tg_raise(TG_ERROR_FORMAT, "a word is longer than 2 GiB");
    free(scratch->symbols);
    free(scratch->queue);
    scratch->capacity = 0;
    scratch->symbols = tg_zeroed(size, sizeof *scratch->symbols);
    scratch->queue = tg_zeroed(2 * size, sizeof *scratch->queue);
    if (!scratch->symbols || !scratch->queue) return TG_ERROR_MEMORY;
    scratch->capacity = size;
    return TG_OK;
}

tg_status tg_bpe_encode(const tg_bpe *bpe, tg_bytes word, tg_bpe_scratch *scratch, FILE *ids) {
    tg_status status = reserve(scratch, word.size);
    if (status != TG_OK) return status;
    if (bpe->prefers_whole_words) {
        char *spelling = (char *)scratch->queue;
        int32_t whole = find(bpe, spelling, tg_spell(word, spelling));
        if (whole != TG_NO_TOKEN) {
            fwrite(&whole, sizeof whole, 1, ids);
            return TG_OK;
        }
    }
    int32_t count = 0;
    for (size_t i = 0; i < word.size; i++) {
        int32_t token = bpe->byte_tokens[word.data[i]];
        if (token == TG_NO_TOKEN) continue;
        scratch->symbols[count] = (symbol){token, count - 1, count + 1};
        count++;
    }
    scratch->dropped += word.size - (size_t)count;
    if (count == 0) return TG_OK;
    scratch->symbols[count - 1].next = NO_SYMBOL;
    apply_merges(bpe, scratch, count);
    for (int32_t place = 0; place != NO_SYMBOL; place = scratch->symbols[place].next)
        fwrite(&scratch->symbols[place].token, sizeof(int32_t), 1, ids);
    return TG_OK;
}

void tg_bpe_scratch_free(tg_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->queue);
    *scratch = (tg_bpe_scratch){0};
}
