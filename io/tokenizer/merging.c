/* Byte-pair encoding of one word: start with a token for each byte or character, and keep applying
 * the earliest merge that fits two neighbours. */
#include "io/tokenizer/merging.h"

#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/unicode.h"

/* A word is a linked list of symbols. A binary heap holds the merges that were possible when they
 * were queued, by their number and then their place. */
typedef struct tg_symbol {
    int32_t token, previous, next;
    uint32_t end; /* within the word */
} symbol;

enum { NO_SYMBOL = -1 };

static const tg_pair *merge_at(const tg_bpe *bpe, const symbol *symbols, int32_t place) {
    if (place == NO_SYMBOL || symbols[place].next == NO_SYMBOL) return NULL;
    const tg_pair *merge =
        tg_pairs_entry(&bpe->merges, symbols[place].token, symbols[symbols[place].next].token);
    return merge->number ? merge : NULL;
}

static void enqueue(const tg_bpe *bpe, tg_merger *word, int32_t place) {
    const tg_pair *merge = merge_at(bpe, word->symbols, place);
    if (!merge) return;
    uint64_t key = (uint64_t)merge->number << 32 | (uint32_t)place;
    size_t at = word->queued++;
    for (; at > 0 && word->queue[(at - 1) / 2] > key; at = (at - 1) / 2)
        word->queue[at] = word->queue[(at - 1) / 2];
    word->queue[at] = key;
}

static uint64_t dequeue(tg_merger *word) {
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

static void apply_merges(const tg_bpe *bpe, tg_merger *word) {
    symbol *symbols = word->symbols;
    for (int32_t place = 0; place < word->count; place++) enqueue(bpe, word, place);
    while (word->queued > 0) {
        uint64_t key = dequeue(word);
        int32_t place = (int32_t)(key & INT32_MAX);
        const tg_pair *merge = merge_at(bpe, symbols, place);
        if (!merge || (uint64_t)merge->number != key >> 32) continue;
        symbol *left = &symbols[place], *right = &symbols[left->next];
        left->token = merge->token;
        left->end = right->end;
        left->next = right->next;
        right->next = NO_SYMBOL;
        if (left->next != NO_SYMBOL) symbols[left->next].previous = place;
        enqueue(bpe, word, left->previous);
        enqueue(bpe, word, place);
    }
}

/* The queue gets two entries for each symbol: it starts with at most one each, and each merge makes
 * it at most one longer. */
static tg_status reserve(tg_merger *self, size_t symbols) {
    if (symbols <= self->capacity) return TG_OK;
    if (symbols > INT32_MAX) return tg_raise(TG_ERROR_FORMAT, "a word is longer than 2 GiB");
    free(self->symbols);
    free(self->queue);
    self->capacity = 0;
    self->symbols = tg_zeroed(symbols, sizeof *self->symbols);
    self->queue = tg_zeroed(2 * symbols, sizeof *self->queue);
    if (!self->symbols || !self->queue) return TG_ERROR_MEMORY;
    self->capacity = symbols;
    return TG_OK;
}

static void add_symbol(tg_merger *self, int32_t token, size_t end) {
    self->symbols[self->count] = (symbol){token, self->count - 1, self->count + 1, (uint32_t)end};
    self->count++;
}

/* Adds the fallback tokens of the bytes `from` to `to`, if the vocabulary has them all. In a
 * byte-level vocabulary they stand for the bytes of the spelling. */
static bool add_fallback(const tg_bpe *bpe, tg_merger *self, tg_bytes word, size_t from,
                         size_t to) {
    if (!bpe->falls_back) return false;
    tg_bytes bytes = {word.data + from, to - from};
    unsigned char spelling[2];
    if (bpe->is_byte_level) bytes = (tg_bytes){spelling, tg_spell(bytes, (char *)spelling)};
    for (size_t i = 0; i < bytes.size; i++)
        if (bpe->fallback_tokens[bytes.data[i]] == TG_NO_TOKEN) return false;
    for (size_t i = 0; i < bytes.size; i++)
        add_symbol(self, bpe->fallback_tokens[bytes.data[i]], from + i < to ? from + i + 1 : to);
    return true;
}

/* Returns whether every byte or character had tokens of its own. As in the tokenizers library, the
 * token for an unknown character waits behind any fallback tokens that follow it. */
static bool list_symbols(const tg_bpe *bpe, tg_merger *self, tg_bytes word) {
    bool is_known = true, owes_unknown = false;
    for (size_t at = 0, end; at < word.size; at = end) {
        end = at + (bpe->is_byte_level ? 1 : tg_character_size(word.data[at]));
        int32_t token = bpe->is_byte_level ? bpe->byte_tokens[word.data[at]]
                                           : tg_bpe_character(bpe, tg_character_at(word.data + at));
        if (token == TG_NO_TOKEN && add_fallback(bpe, self, word, at, end)) continue;
        if (owes_unknown && (token != TG_NO_TOKEN || !bpe->fuses_unknowns))
            add_symbol(self, bpe->unknown, at);
        owes_unknown = token == TG_NO_TOKEN && bpe->unknown != TG_NO_TOKEN;
        is_known &= token != TG_NO_TOKEN;
        if (token != TG_NO_TOKEN)
            add_symbol(self, token, end);
        else if (!owes_unknown)
            self->dropped += end - at;
    }
    if (owes_unknown) add_symbol(self, bpe->unknown, word.size);
    return is_known;
}

static int32_t find_whole_word(const tg_bpe *bpe, tg_merger *self, tg_bytes word) {
    if (!bpe->prefers_whole_words || word.size > bpe->longest) return TG_NO_TOKEN;
    if (!bpe->is_byte_level) return tg_bpe_find(bpe, (const char *)word.data, word.size);
    char *spelling = (char *)self->queue;
    return tg_bpe_find(bpe, spelling, tg_spell(word, spelling));
}

/* A cache of short words, in which each word has one place and takes it from whatever was there. */
enum { CACHE_BITS = 15, KEY_SIZE = 32, CACHED_TOKENS = 8, END_SHIFT = 24 };

typedef struct tg_cached_word {
    uint64_t key[KEY_SIZE / 8];     /* the word, then zeros, and its size in the last byte */
    uint32_t tokens[CACHED_TOKENS]; /* ids, each with its end in the top byte */
} cached_word;

/* NULL for a long word. So it is for the first few words too, since the cache costs more to set up
 * than it would save on a prompt. */
static cached_word *place_in_cache(tg_merger *self, tg_bytes word, cached_word *wanted) {
    enum { WORDS_BEFORE_CACHE = 256 };
    /* Merging works without the cache, so it is no error if there is no memory for one. */
    if (!self->cache && ++self->uncached_words == WORDS_BEFORE_CACHE)
        self->cache = calloc((size_t)1 << CACHE_BITS, sizeof *self->cache);
    if (!self->cache || word.size >= KEY_SIZE) return NULL;
    memcpy(wanted->key, word.data, word.size);
    ((unsigned char *)wanted->key)[KEY_SIZE - 1] = (unsigned char)word.size;
    uint64_t hash = 0;
    for (size_t i = 0; i < TG_LENGTH(wanted->key); i++)
        hash = (hash ^ hash >> 32 ^ wanted->key[i]) * 0x9E3779B97F4A7C15;
    return &self->cache[hash >> (64 - CACHE_BITS)];
}

static void remember(const symbol *symbols, cached_word *entry, cached_word *place) {
    size_t count = 0;
    for (int32_t at = 0; at != NO_SYMBOL; at = symbols[at].next) {
        if (count == CACHED_TOKENS) return;
        entry->tokens[count++] = (uint32_t)symbols[at].token | symbols[at].end << END_SHIFT;
    }
    *place = *entry;
}

static tg_status write_token(tg_merger *self, int32_t token, size_t end) {
    if (self->keeps_ends && tg_buffer_append(&self->ends, &end, sizeof end) != TG_OK)
        return TG_ERROR_MEMORY;
    return tg_buffer_append(&self->ids, &token, sizeof token);
}

static tg_status write_cached(tg_merger *self, const cached_word *entry, size_t size,
                              size_t offset) {
    tg_status status = TG_OK;
    for (size_t i = 0, end = 0; status == TG_OK && end < size; i++) {
        end = entry->tokens[i] >> END_SHIFT;
        status = write_token(self, (int32_t)(entry->tokens[i] & TG_MAX_TOKEN_ID), offset + end);
    }
    return status;
}

/* Merges the part of a word from `from` to `to`, which for a byte-level vocabulary is all of it. */
static tg_status merge_part(const tg_bpe *bpe, tg_merger *self, const unsigned char *word,
                            size_t from, size_t to) {
    tg_bytes part = {word + from, to - from};
    cached_word entry = {0}, *place = place_in_cache(self, part, &entry);
    if (place && memcmp(place->key, entry.key, KEY_SIZE) == 0)
        return write_cached(self, place, part.size, from);

    /* The fallback tokens of a spelling can be two for one byte. */
    bool may_double = bpe->is_byte_level && bpe->falls_back;
    tg_status status = reserve(self, may_double ? 2 * part.size : part.size);
    if (status != TG_OK) return status;
    self->count = 0;
    int32_t whole = bpe->is_byte_level ? find_whole_word(bpe, self, part) : TG_NO_TOKEN;
    if (whole != TG_NO_TOKEN)
        add_symbol(self, whole, part.size);
    else if (!list_symbols(bpe, self, part) || may_double)
        place = NULL;
    if (self->count == 0) return TG_OK;
    self->symbols[self->count - 1].next = NO_SYMBOL;
    apply_merges(bpe, self);
    if (place) remember(self->symbols, &entry, place);
    for (int32_t at = 0; status == TG_OK && at != NO_SYMBOL; at = self->symbols[at].next)
        status = write_token(self, self->symbols[at].token, from + self->symbols[at].end);
    return status;
}

/* With no pre-tokenizer a whole document is one word. It is merged in parts, which end between two
 * tokens that no merge can join. The result is the same, and the parts are short enough to cache.
 */
static tg_status merge_in_parts(const tg_bpe *bpe, tg_merger *self, tg_bytes word) {
    size_t start = 0;
    int32_t previous = tg_character_at(word.data);
    for (size_t at = tg_character_size(*word.data); at < word.size;) {
        int32_t next = tg_character_at(word.data + at);
        if (tg_bpe_keeps_apart(bpe, previous, next)) {
            tg_status status = merge_part(bpe, self, word.data, start, at);
            if (status != TG_OK) return status;
            start = at;
        }
        previous = next;
        at += tg_character_size(word.data[at]);
    }
    return merge_part(bpe, self, word.data, start, word.size);
}

tg_status tg_merge_word(const tg_bpe *bpe, tg_merger *merger, tg_bytes word) {
    int32_t whole = bpe->is_byte_level ? TG_NO_TOKEN : find_whole_word(bpe, merger, word);
    if (whole != TG_NO_TOKEN) return write_token(merger, whole, word.size);
    return bpe->joins ? merge_in_parts(bpe, merger, word)
                      : merge_part(bpe, merger, word.data, 0, word.size);
}

void tg_merger_free(tg_merger *merger) {
    free(merger->ids.data);
    free(merger->ends.data);
    free(merger->symbols);
    free(merger->queue);
    free(merger->cache);
}
