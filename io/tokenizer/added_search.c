/* The search for added tokens, with their options "single_word", "lstrip" and "rstrip". */
#include "io/tokenizer/added_search.h"

#include <stdlib.h>

#include "io/tokenizer/unicode.h"

typedef struct {
    int32_t id;
    bool is_single_word, strips_left, strips_right;
} added_token;

enum { NONE = -1 };

static void insert(tg_added_search *self, tg_bytes text, int32_t index) {
    int32_t node = 0;
    for (size_t i = 0; i < text.size; i++) {
        tg_pair *edge = tg_pairs_entry(&self->edges, node, text.data[i]);
        if (!edge->number) *edge = (tg_pair){node, text.data[i], ++self->nodes, NONE};
        if (i == 0) self->is_first_byte[text.data[i]] = true;
        if (i + 1 == text.size) edge->token = index;
        node = edge->number;
    }
}

static void join(tg_added_search *self, size_t left, unsigned char right) {
    self->joined[left][right / 64] |= (uint64_t)1 << right % 64;
}

/* A token also joins what follows it, which a normalizer treats as a new text and not as the rest
 * of one. One that must be a word by itself joins what comes before it too. */
static void note_joins(tg_added_search *self, tg_bytes text, bool is_single_word) {
    if (text.size == 0) return;
    for (size_t i = 1; i < text.size; i++) join(self, text.data[i - 1], text.data[i]);
    memset(self->joined[text.data[text.size - 1]], 0xff, sizeof *self->joined);
    for (size_t left = 0; is_single_word && left < 256; left++) join(self, left, *text.data);
}

tg_status tg_added_search_build(const json_t *tokens, tg_added_search *search) {
    size_t count = json_array_size(tokens), edges = 0;
    for (size_t i = 0; i < count; i++)
        edges += strlen(tg_part_text(json_array_get(tokens, i), "content"));
    if (edges > INT32_MAX) return tg_raise(TG_ERROR_FORMAT, "the added tokens take over 2 GiB");
    added_token *all = tg_buffer_extend(&search->tokens, count * sizeof *all);
    if (!all || tg_pairs_reserve(&search->edges, edges) != TG_OK) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_array_get(tokens, i);
        all[i] = (added_token){(int32_t)json_integer_value(json_object_get(token, "id")),
                               tg_part_flag(token, "single_word"), tg_part_flag(token, "lstrip"),
                               tg_part_flag(token, "rstrip")};
        tg_bytes text = tg_bytes_of(tg_part_text(token, "content"));
        insert(search, text, (int32_t)i);
        note_joins(search, text, all[i].is_single_word);
    }
    return TG_OK;
}

void tg_added_search_free(tg_added_search *search) {
    tg_pairs_free(&search->edges);
    free(search->tokens.data);
}

/* The longest token that starts at `start`, and its end; NULL if there is none. */
static const added_token *longest_at(const tg_added_search *self, tg_bytes text, size_t start,
                                     size_t *end) {
    const added_token *longest = NULL;
    int32_t node = 0;
    for (size_t at = start; at < text.size; at++) {
        const tg_pair *edge = tg_pairs_entry(&self->edges, node, text.data[at]);
        if (!edge->number) break;
        node = edge->number;
        if (edge->token == NONE) continue;
        longest = (const added_token *)self->tokens.data + edge->token;
        *end = at + 1;
    }
    return longest;
}

static bool touches_word(tg_bytes text, size_t start, size_t end) {
    if (end < text.size && tg_is_word_character(tg_character_at(text.data + end))) return true;
    return start > 0 &&
           tg_is_word_character(tg_character_at(text.data + tg_character_before(text.data, start)));
}

/* Widens a match by the white space that its token strips. The end of the white space is kept, so
 * that a run with many tokens in it is read once. False if the token before has taken it all. */
static bool widen(const added_token *token, tg_bytes text, size_t start, size_t end,
                  tg_added_match *match) {
    if (token->strips_left && start <= match->end) {
        start = match->end;
    } else if (token->strips_left) {
        tg_bytes rest = {text.data + match->end, text.size - match->end};
        start = match->end + tg_skip_spaces_backwards(rest, start - match->end);
    }
    if (token->strips_right) {
        if (end > match->spaces_end) match->spaces_end = tg_skip_spaces(text, end);
        end = match->spaces_end;
    }
    if (start >= end) return false;
    match->id = token->id;
    match->start = start;
    match->end = end;
    return true;
}

bool tg_next_added_token(const tg_added_search *search, tg_bytes text, tg_added_match *match) {
    for (size_t at = match->resume; search->nodes > 0 && at < text.size;) {
        size_t start = at++;
        if (!search->is_first_byte[text.data[start]]) continue;
        const added_token *token = longest_at(search, text, start, &at);
        if (!token || (token->is_single_word && touches_word(text, start, at))) continue;
        match->resume = at;
        if (widen(token, text, start, at, match)) return true;
    }
    return false;
}

/* A token can take in any amount of white space, from either side. */
bool tg_added_search_keeps_seam(const tg_added_search *search, tg_seam seam) {
    if (search->nodes == 0) return true;
    tg_seam_text text = tg_text_at_seam(seam);
    unsigned char left = text.data[text.middle - 1], right = text.data[text.middle];
    return !(search->joined[left][right / 64] >> right % 64 & 1) &&
           tg_skip_spaces((tg_bytes){text.data, text.size}, 0) == 0;
}
