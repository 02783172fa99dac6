/* Tables of the characters that the tokenizers library treats otherwise than utf8proc and PCRE2 do,
 * because each follows another version of Unicode. */
#include "io/tokenizer/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "io/support.h"

/* The tables of ranges are sorted, for bsearch. */
typedef struct {
    int32_t first, last;
} range;

/* tokenizers normalizes by Unicode 9, so it does not move, join or take apart these later
 * characters, nor the `recent` ones below. U+11A7 is here because utf8proc before 2.11 takes it for
 * a final consonant, and drops it. */
static const range inert[] = {
    {0x7fd, 0x7fd},     {0x898, 0x89f},     {0x8ca, 0x8d3},     {0x9fe, 0x9fe},
    {0xc3c, 0xc3c},     {0xd3b, 0xd3c},     {0xeba, 0xeba},     {0x11a7, 0x11a7},
    {0x1715, 0x1715},   {0x1abf, 0x1ace},   {0x1df6, 0x1dfa},   {0x32ff, 0x32ff},
    {0xa7f1, 0xa7f4},   {0xa82c, 0xa82c},   {0xab69, 0xab69},   {0x10781, 0x107ba},
    {0x10d24, 0x10d27}, {0x10eab, 0x10eac}, {0x10efd, 0x10eff}, {0x10f46, 0x10f50},
    {0x10f82, 0x10f85}, {0x11070, 0x11070}, {0x1133b, 0x1133b}, {0x1145e, 0x1145e},
    {0x11839, 0x1183a}, {0x11930, 0x11930}, {0x11938, 0x11938}, {0x1193d, 0x1193e},
    {0x11943, 0x11943}, {0x119e0, 0x119e0}, {0x11a34, 0x11a34}, {0x11a47, 0x11a47},
    {0x11a99, 0x11a99}, {0x11d42, 0x11d42}, {0x11d44, 0x11d45}, {0x11d97, 0x11d97},
    {0x11f41, 0x11f42}, {0x16ff0, 0x16ff1}, {0x1ccd6, 0x1ccf9}, {0x1e030, 0x1e06d},
    {0x1e08f, 0x1e08f}, {0x1e130, 0x1e136}, {0x1e2ae, 0x1e2ae}, {0x1e2ec, 0x1e2ef},
    {0x1e4ec, 0x1e4ef}, {0x1f16c, 0x1f16c}, {0x1fbf0, 0x1fbf9}};

/* Stand-ins: one character of each category, old enough for any PCRE2 to know it. Those named SHORT
 * take three bytes of UTF-8, and the rest four. */
enum {
    SHORT_UPPER = 0x2c00,
    SHORT_LOWER = 0x2c30,
    SHORT_MARK = 0x816,
    UPPER = 0x10400,
    LOWER = 0x10428,
    MODIFIER = 0x16b40,
    LETTER = 0x10000,
    HAN = 0x20000,
    MARK = 0x101fd,
    DIGIT = 0x104a0,
    NUMERAL = 0x10107
};

/* What Unicode 15 and 16 added. tokenizers matches patterns by 16, and PCRE2 10.40 by 14. */
static const struct recent_range {
    range characters;
    int32_t replacement;
} recent[] = {{{0x897, 0x897}, SHORT_MARK},    {{0xcf3, 0xcf3}, SHORT_MARK},
              {{0xece, 0xece}, SHORT_MARK},    {{0x1c89, 0x1c89}, SHORT_UPPER},
              {{0x1c8a, 0x1c8a}, SHORT_LOWER}, {{0xa7cb, 0xa7cc}, SHORT_UPPER},
              {{0xa7cd, 0xa7cd}, SHORT_LOWER}, {{0xa7da, 0xa7da}, SHORT_UPPER},
              {{0xa7db, 0xa7db}, SHORT_LOWER}, {{0xa7dc, 0xa7dc}, SHORT_UPPER},
              {{0x105c0, 0x105f3}, LETTER},    {{0x10d40, 0x10d49}, DIGIT},
              {{0x10d4a, 0x10d4d}, LETTER},    {{0x10d4e, 0x10d4e}, MODIFIER},
              {{0x10d4f, 0x10d4f}, LETTER},    {{0x10d50, 0x10d65}, UPPER},
              {{0x10d69, 0x10d6d}, MARK},      {{0x10d6f, 0x10d6f}, MODIFIER},
              {{0x10d70, 0x10d85}, LOWER},     {{0x10ec2, 0x10ec4}, LETTER},
              {{0x10efc, 0x10eff}, MARK},      {{0x1123f, 0x11240}, LETTER},
              {{0x11241, 0x11241}, MARK},      {{0x11380, 0x11389}, LETTER},
              {{0x1138b, 0x1138b}, LETTER},    {{0x1138e, 0x1138e}, LETTER},
              {{0x11390, 0x113b5}, LETTER},    {{0x113b7, 0x113b7}, LETTER},
              {{0x113b8, 0x113c0}, MARK},      {{0x113c2, 0x113c2}, MARK},
              {{0x113c5, 0x113c5}, MARK},      {{0x113c7, 0x113ca}, MARK},
              {{0x113cc, 0x113d0}, MARK},      {{0x113d1, 0x113d1}, LETTER},
              {{0x113d2, 0x113d2}, MARK},      {{0x113d3, 0x113d3}, LETTER},
              {{0x113e1, 0x113e2}, MARK},      {{0x116d0, 0x116e3}, DIGIT},
              {{0x11bc0, 0x11be0}, LETTER},    {{0x11bf0, 0x11bf9}, DIGIT},
              {{0x11f00, 0x11f01}, MARK},      {{0x11f02, 0x11f02}, LETTER},
              {{0x11f03, 0x11f03}, MARK},      {{0x11f04, 0x11f10}, LETTER},
              {{0x11f12, 0x11f33}, LETTER},    {{0x11f34, 0x11f3a}, MARK},
              {{0x11f3e, 0x11f42}, MARK},      {{0x11f50, 0x11f59}, DIGIT},
              {{0x11f5a, 0x11f5a}, MARK},      {{0x1342f, 0x1342f}, LETTER},
              {{0x13440, 0x13440}, MARK},      {{0x13441, 0x13446}, LETTER},
              {{0x13447, 0x13455}, MARK},      {{0x13460, 0x143fa}, LETTER},
              {{0x16100, 0x1611d}, LETTER},    {{0x1611e, 0x1612f}, MARK},
              {{0x16130, 0x16139}, DIGIT},     {{0x16d40, 0x16d42}, MODIFIER},
              {{0x16d43, 0x16d6a}, LETTER},    {{0x16d6b, 0x16d6c}, MODIFIER},
              {{0x16d70, 0x16d79}, DIGIT},     {{0x18cff, 0x18cff}, LETTER},
              {{0x1b132, 0x1b132}, LETTER},    {{0x1b155, 0x1b155}, LETTER},
              {{0x1ccf0, 0x1ccf9}, DIGIT},     {{0x1d2c0, 0x1d2d3}, NUMERAL},
              {{0x1df25, 0x1df2a}, LOWER},     {{0x1e030, 0x1e06d}, MODIFIER},
              {{0x1e08f, 0x1e08f}, MARK},      {{0x1e4d0, 0x1e4ea}, LETTER},
              {{0x1e4eb, 0x1e4eb}, MODIFIER},  {{0x1e4ec, 0x1e4ef}, MARK},
              {{0x1e4f0, 0x1e4f9}, DIGIT},     {{0x1e5d0, 0x1e5ed}, LETTER},
              {{0x1e5ee, 0x1e5ef}, MARK},      {{0x1e5f0, 0x1e5f0}, LETTER},
              {{0x1e5f1, 0x1e5fa}, DIGIT},     {{0x2b739, 0x2b739}, HAN},
              {{0x2ebf0, 0x2ee5d}, HAN},       {{0x31350, 0x323af}, HAN}};

static int compare_with_range(const void *key, const void *entry) {
    int32_t character = *(const int32_t *)key;
    const range *characters = entry;
    return (character > characters->last) - (character < characters->first);
}

#define FIND(character, table)                                                                     \
    bsearch(&(character), table, TG_LENGTH(table), sizeof *(table), compare_with_range)

static bool is_space(int32_t character) {
    static const range spaces[] = {
        {0x9, 0xd},       {0x20, 0x20},     {0x85, 0x85},     {0xa0, 0xa0},     {0x1680, 0x1680},
        {0x2000, 0x200a}, {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}};
    return FIND(character, spaces) != NULL;
}

size_t tg_skip_spaces(tg_bytes text, size_t at) {
    while (at < text.size && is_space(tg_character_at(text.data + at)))
        at += tg_character_size(text.data[at]);
    return at;
}

size_t tg_skip_spaces_backwards(tg_bytes text, size_t at) {
    while (at > 0 && is_space(tg_character_at(text.data + tg_character_before(text.data, at))))
        at = tg_character_before(text.data, at);
    return at;
}

bool tg_is_word_character(int32_t character) {
    /* The two joiners, and the letters in circles and squares. */
    static const range others[] = {{0x200c, 0x200d},
                                   {0x24b6, 0x24e9},
                                   {0x1f130, 0x1f149},
                                   {0x1f150, 0x1f169},
                                   {0x1f170, 0x1f189}};
    const struct recent_range *found = FIND(character, recent);
    const char *category = utf8proc_category_string(found ? found->replacement : character);
    return strchr("LM", *category) || strstr("Nd Nl Pc", category) || FIND(character, others);
}

bool tg_is_inert(int32_t character) {
    return FIND(character, inert) || FIND(character, recent);
}

size_t tg_write_lowercase(int32_t character, unsigned char *text) {
    /* The capitals of Unicode 16 and 17, each range with the small letter of its first. */
    static const struct recent_range capitals[] = {
        {{0x1c89, 0x1c89}, 0x1c8a},   {{0xa7cb, 0xa7cb}, 0x264},  {{0xa7cc, 0xa7cc}, 0xa7cd},
        {{0xa7ce, 0xa7ce}, 0xa7cf},   {{0xa7d2, 0xa7d2}, 0xa7d3}, {{0xa7d4, 0xa7d4}, 0xa7d5},
        {{0xa7da, 0xa7da}, 0xa7db},   {{0xa7dc, 0xa7dc}, 0x19b},  {{0x10d50, 0x10d65}, 0x10d70},
        {{0x16ea0, 0x16eb8}, 0x16ebb}};
    enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 };
    const struct recent_range *found = FIND(character, capitals);
    int32_t small = found ? found->replacement + character - found->characters.first
                          : utf8proc_tolower(character);
    utf8proc_ssize_t size = utf8proc_encode_char(small, text);
    if (character == DOTTED_CAPITAL_I) size += utf8proc_encode_char(DOT_ABOVE, text + size);
    return (size_t)size;
}

tg_status tg_replace_recent_characters(tg_bytes text, unsigned char **replaced) {
    enum { LEAD_OF_THREE_BYTES = 0xe0 };
    *replaced = NULL;
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] < LEAD_OF_THREE_BYTES) continue;
        int32_t character = tg_character_at(text.data + at);
        const struct recent_range *found = FIND(character, recent);
        if (!found) continue;
        if (!*replaced) {
            *replaced = tg_zeroed(text.size, 1);
            if (!*replaced) return TG_ERROR_MEMORY;
            memcpy(*replaced, text.data, text.size);
        }
        utf8proc_encode_char(found->replacement, *replaced + at);
    }
    return TG_OK;
}
