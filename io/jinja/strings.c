/* Searching, stripping and changing strings, by characters and not by bytes. */
#include "io/jinja/strings.h"

#include <utf8proc.h>

#include "io/tokenizer/unicode.h"

int32_t tg_jinja_character(tg_jinja_value string, size_t at) {
    return tg_character_at((const unsigned char *)string.text + at);
}

size_t tg_jinja_after(tg_jinja_value string, size_t at) {
    return at + tg_character_size(string.text[at]);
}

void tg_jinja_append_character(tg_jinja_run *run, tg_jinja_value *string, int32_t character,
                               tg_jinja_origin origin) {
    unsigned char bytes[4];
    size_t size = (size_t)utf8proc_encode_char(character, bytes);
    tg_jinja_append_text(run, string, (const char *)bytes, size, origin);
}

tg_jinja_origin tg_jinja_origin_at(tg_jinja_value string, size_t at) {
    return string.storage ? tg_jinja_origins(string)[at] : string.origin;
}

static bool ends_line(int32_t character) {
    return (character >= '\n' && character <= '\r') || (character >= 0x1c && character <= 0x1e) ||
           character == 0x85 || character == 0x2028 || character == 0x2029;
}

bool tg_jinja_is_space(int32_t character) {
    if (character == ' ' || character == '\t' || character == 0x1f || ends_line(character))
        return true;
    return character > 0x7f && utf8proc_category(character) == UTF8PROC_CATEGORY_ZS;
}

size_t tg_jinja_count_characters(tg_jinja_run *run, tg_jinja_value string) {
    tg_jinja_spend_on_bytes(run, string.size);
    size_t count = 0;
    for (size_t i = 0; i < string.size; i++) count += (string.text[i] & 0xc0) != 0x80;
    return count;
}

size_t tg_jinja_search(tg_jinja_run *run, tg_jinja_value string, size_t start,
                       tg_jinja_value part) {
    const char *found = memmem(string.text + start, string.size - start, part.text, part.size);
    tg_jinja_spend_on_bytes(run, (found ? (size_t)(found - string.text) : string.size) - start +
                                     part.size);
    return found ? (size_t)(found - string.text) : SIZE_MAX;
}

static bool is_stripped(tg_jinja_run *run, tg_jinja_value string, size_t at,
                        tg_jinja_value characters) {
    tg_jinja_spend(run, 1);
    if (!tg_jinja_is_given(characters)) return tg_jinja_is_space(tg_jinja_character(string, at));
    return tg_jinja_search(run, characters, 0,
                           tg_jinja_substring(string, at, tg_jinja_after(string, at))) != SIZE_MAX;
}

tg_jinja_value tg_jinja_strip(tg_jinja_run *run, tg_jinja_value string, tg_jinja_value characters,
                              tg_jinja_ends ends) {
    if (tg_jinja_is_given(characters)) tg_jinja_need_string(run, "strip", characters);
    size_t start = 0, end = string.size;
    while ((ends & TG_JINJA_LEFT) && start < end && is_stripped(run, string, start, characters))
        start = tg_jinja_after(string, start);
    while ((ends & TG_JINJA_RIGHT) && start < end) {
        size_t last = tg_character_before((const unsigned char *)string.text, end);
        if (!is_stripped(run, string, last, characters)) break;
        end = last;
    }
    return tg_jinja_substring(string, start, end);
}

static bool has_case(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_raised(tg_jinja_case wanted, bool is_first, int32_t previous) {
    switch (wanted) {
    case TG_JINJA_LOWER_CASE: return false;
    case TG_JINJA_UPPER_CASE: return true;
    case TG_JINJA_CAPITALIZED: return is_first;
    case TG_JINJA_PYTHON_TITLE: return !has_case(previous);
    case TG_JINJA_JINJA_TITLE: break;
    }
    return tg_jinja_is_space(previous) ||
           (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
}

tg_jinja_value tg_jinja_change_case(tg_jinja_run *run, tg_jinja_value string,
                                    tg_jinja_case wanted) {
    enum { SHARP_S = 0xdf, DOTTED_I = 0x130, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
    tg_jinja_value result = tg_jinja_string("");
    int32_t previous = ' ';
    for (size_t at = 0, next; at < string.size; at = next) {
        next = tg_jinja_after(string, at);
        int32_t character = tg_jinja_character(string, at);
        tg_jinja_origin origin = tg_jinja_origin_at(string, at);
        bool raises = is_raised(wanted, at == 0, previous);
        if (raises && character == SHARP_S)
            tg_jinja_append_text(run, &result, wanted == TG_JINJA_UPPER_CASE ? "SS" : "Ss", 2,
                                 origin);
        else if (raises)
            tg_jinja_append_character(run, &result, utf8proc_toupper(character), origin);
        else if (character == DOTTED_I)
            tg_jinja_append_text(run, &result, "i\xcc\x87", 3, origin);
        else if (character == SIGMA && has_case(previous) &&
                 (next == string.size || !has_case(tg_jinja_character(string, next))))
            tg_jinja_append_character(run, &result, FINAL_SIGMA, origin);
        else
            tg_jinja_append_character(run, &result, utf8proc_tolower(character), origin);
        previous = character;
    }
    return result;
}

tg_jinja_value tg_jinja_replace(tg_jinja_run *run, tg_jinja_value string, tg_jinja_value old,
                                tg_jinja_value replacement, tg_jinja_value count) {
    int64_t left = tg_jinja_is_given(count) ? tg_jinja_need_integer(run, "replace", count) : -1;
    tg_jinja_value result = tg_jinja_string("");
    size_t copied = 0;
    for (size_t start = 0; left != 0 && start <= string.size; left -= left > 0) {
        size_t found = tg_jinja_search(run, string, start, old);
        if (found == SIZE_MAX) break;
        tg_jinja_append(run, &result, tg_jinja_substring(string, copied, found));
        /* What stands in for a piece of data is still that data. */
        tg_jinja_value piece = replacement;
        if (old.size > 0 && piece.origin == 0) piece.origin = tg_jinja_origin_at(string, found);
        tg_jinja_append(run, &result, piece);
        start = copied = found + old.size;
        if (old.size == 0) start = found < string.size ? tg_jinja_after(string, found) : found + 1;
    }
    if (copied == 0 && result.size == 0) return string;
    tg_jinja_append(run, &result, tg_jinja_substring(string, copied, string.size));
    return result;
}

tg_jinja_value tg_jinja_split_lines(tg_jinja_run *run, tg_jinja_value string) {
    tg_jinja_value lines = tg_jinja_empty(TG_JINJA_LIST);
    size_t start = 0;
    tg_jinja_spend(run, string.size);
    for (size_t at = 0, next; at < string.size; at = next) {
        next = tg_jinja_after(string, at);
        if (!ends_line(tg_jinja_character(string, at))) continue;
        if (string.text[at] == '\r' && next < string.size && string.text[next] == '\n') next++;
        tg_jinja_push(run, &lines, tg_jinja_substring(string, start, at));
        start = next;
    }
    if (start < string.size)
        tg_jinja_push(run, &lines, tg_jinja_substring(string, start, string.size));
    return lines;
}

tg_jinja_value tg_jinja_escape(tg_jinja_run *run, tg_jinja_value string) {
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    if (string.is_markup) return string;
    for (size_t i = 0; i < sizeof entities / sizeof *entities; i++)
        string = tg_jinja_replace(run, string, tg_jinja_string(entities[i][0]),
                                  tg_jinja_string(entities[i][1]), tg_jinja_empty(TG_JINJA_ABSENT));
    string.is_markup = true;
    return string;
}
