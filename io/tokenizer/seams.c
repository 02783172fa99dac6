/* Finding a seam in a text, by asking each step of the tokenizer in turn. */
#include "io/tokenizer/pipeline.h"
#include "io/tokenizer/unicode.h"

/* A proof takes some microseconds, and ordinary text has a seam every few characters. */
enum { MOST_PLACES = 4096 };

static bool merging_keeps_seam(const tg_bpe *bpe, tg_seam seam) {
    return bpe->joins && !bpe->prefers_whole_words &&
           tg_bpe_keeps_apart(bpe, seam.before, seam.after);
}

static bool is_seam(const tg_tokenizer *self, tg_seam seam) {
    if (!tg_added_search_keeps_seam(&self->raw_added, seam) ||
        !tg_normalizer_keeps_seam(&self->normalizer, &seam) ||
        !tg_added_search_keeps_seam(&self->normalized_added, seam))
        return false;
    tg_seam_in_words place = tg_words_at_seam(&self->words, &seam);
    return place == TG_SEAM_BETWEEN_WORDS ||
           (place == TG_SEAM_MAYBE_IN_A_WORD && merging_keeps_seam(&self->bpe, seam));
}

static bool is_ascii_letter(int32_t character) {
    return (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
}

static size_t start_of_character_before(const unsigned char *text, size_t end) {
    while (end > 0 && (text[--end] & 0xc0) == 0x80) continue;
    return end;
}

size_t tg_find_seam(const tg_tokenizer *tokenizer, const char *text, size_t size) {
    if (!tokenizer || !text) return 0;
    const unsigned char *bytes = (const unsigned char *)text;
    /* Three characters end at `end`. The last one of the text may be cut short, and is left out. */
    size_t end = start_of_character_before(bytes, size);
    for (int tried = 0; tried < MOST_PLACES; tried++) {
        size_t third = start_of_character_before(bytes, end);
        size_t second = start_of_character_before(bytes, third);
        size_t first = start_of_character_before(bytes, second);
        if (second == 0 || tg_utf8_valid_size(text + first, end - first) < end - first) return 0;
        tg_seam seam = {tg_character_at(bytes + first), tg_character_at(bytes + second),
                        !tg_may_cling(tg_character_at(bytes + third))};
        bool is_hopeless = is_ascii_letter(seam.before) && is_ascii_letter(seam.after);
        if (!is_hopeless && is_seam(tokenizer, seam)) return second;
        end = third;
    }
    return 0;
}
