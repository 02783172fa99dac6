/* Unicode as the tokenizers library knows it, whatever the versions of the system's libraries. All
 * of these take valid UTF-8. */
#ifndef TG_IO_TOKENIZER_UNICODE_H
#define TG_IO_TOKENIZER_UNICODE_H

#include "io/file.h"

/* SentencePiece writes a space as U+2581. */
#define TG_SPACE_MARK "\xe2\x96\x81"

static inline size_t tg_character_size(unsigned char first_byte) {
    return first_byte < 0x80 ? 1 : first_byte < 0xe0 ? 2 : first_byte < 0xf0 ? 3 : 4;
}

static inline int32_t tg_character_at(const unsigned char *text) {
    if (*text < 0x80) return *text;
    size_t size = tg_character_size(*text);
    int32_t character = *text & (0x7f >> size);
    for (size_t i = 1; i < size; i++) character = character << 6 | (text[i] & 0x3f);
    return character;
}

/* Where the character starts that ends at `end`, which is above 0. */
static inline size_t tg_character_before(const unsigned char *text, size_t end) {
    while ((text[--end] & 0xc0) == 0x80) continue;
    return end;
}

/* The end of the white space that starts at `at`, and the start of that which ends there. */
size_t tg_skip_spaces(tg_bytes text, size_t at);
size_t tg_skip_spaces_backwards(tg_bytes text, size_t at);

/* Whether \w matches it. */
bool tg_is_word_character(int32_t character);

/* Whether every normalization form leaves it alone, although utf8proc would not. */
bool tg_is_inert(int32_t character);

/* Writes at most 4 bytes, and returns their number. */
size_t tg_write_lowercase(int32_t character, unsigned char *text);

/* Replaces each letter, mark and number that PCRE2 may be too old to know with a known one of the
 * same category and size, so that a pattern matches at the offsets where it should. The caller
 * frees the result, which is NULL if the text needs no change, and after an error. */
tg_status tg_replace_recent_characters(tg_bytes text, unsigned char **replaced);

#endif
