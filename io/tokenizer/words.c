/* The pre-tokenizers Split, Digits and ByteLevel. Their patterns were written for Oniguruma, which
 * the tokenizers library uses, and are matched here with PCRE2. */
#include "io/tokenizer/words.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "io/tokenizer/unicode.h"

static const char gpt2_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

const char *tg_part_type(const json_t *part) {
    const char *type = json_string_value(json_object_get(part, "type"));
    return type ? type : json_is_object(part) ? "with no \"type\"" : "";
}

static tg_status raise_pcre2(const char *what, int code) {
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return tg_raise(TG_ERROR_FORMAT, "the pre-tokenizer's pattern %s: %s", what, (char *)cause);
}

/* The patterns are written for Oniguruma. Unlike PCRE2's, its \s leaves out U+180E, and its scripts
 * leave out the punctuation that they share. A property's name that is no category is a script's.
 */
static char *in_pcre2s_terms(const char *pattern) {
    static const char property[] = "{White_Space}";
    char *result = tg_zeroed(strlen(pattern) + 1, sizeof property), *out = result;
    for (const char *at = pattern; result && *at; at++) {
        *out++ = *at;
        if (*at != '\\' || !at[1]) continue;
        at++;
        if (*at == 's' || *at == 'S')
            out = stpcpy(stpcpy(out, *at == 's' ? "p" : "P"), property);
        else if ((*at == 'p' || *at == 'P') && at[1] == '{' && strcspn(at + 2, "}") > 2)
            out = stpcpy(out, *at++ == 'p' ? "p{sc:" : "P{sc:");
        else
            *out++ = *at;
    }
    return result;
}

/* Where the pattern first has something that PCRE2 would take in another sense than Oniguruma does:
 * a class within a class, an intersection, a count before + or with no lower bound, the option m,
 * or one of these escapes. NULL if it has none. */
static const char *find_unlike_syntax(const char *at) {
    for (bool is_in_class = false; *at; at++) {
        if (*at == '\\' && at[1]) {
            if (strchr("bBhHvVwWQ", at[1])) return at;
            at++;
            const char *end = strchr("pPx", *at) && at[1] == '{' ? strchr(at, '}') : NULL;
            if (end) at = end;
        } else if (is_in_class) {
            if (*at == '[' || strncmp(at, "&&", 2) == 0) return at;
            is_in_class = *at != ']';
        } else {
            if (strncmp(at, "}+", 2) == 0 || strncmp(at, "{,", 2) == 0) return at;
            if (strncmp(at, "(?", 2) == 0 && at[2 + strspn(at + 2, "ix-")] == 'm') return at;
            is_in_class = *at == '[';
        }
    }
    return NULL;
}

static tg_status compile(const char *pattern, bool is_literal, tg_word_cut *cut) {
    const char *unlike = is_literal ? NULL : find_unlike_syntax(pattern);
    if (unlike)
        return tg_raise(TG_ERROR_FORMAT,
                        "the pre-tokenizer's pattern has syntax that is not supported, at byte %td",
                        unlike - pattern + 1);
    char *text = is_literal ? tg_text("%s", pattern) : in_pcre2s_terms(pattern);
    if (!text) return TG_ERROR_MEMORY;
    uint32_t options =
        is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    int error;
    PCRE2_SIZE offset;
    cut->pattern = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options,
                                 &error, &offset, NULL);
    free(text);
    if (!cut->pattern) return raise_pcre2("is not valid", error);
    pcre2_jit_compile(cut->pattern, PCRE2_JIT_COMPLETE);
    return TG_OK;
}

static tg_status read_split(const json_t *part, tg_word_cut *cut) {
    const json_t *pattern = json_object_get(part, "pattern");
    const char *regex = json_string_value(json_object_get(pattern, "Regex"));
    const char *literal = json_string_value(json_object_get(pattern, "String"));
    const char *behavior = json_string_value(json_object_get(part, "behavior"));
    if (!behavior || (!regex && !literal))
        return tg_raise(TG_ERROR_FORMAT, "a Split needs a \"pattern\" and a \"behavior\"");
    cut->drops_gaps =
        strcmp(behavior, "Removed") == 0 && json_is_true(json_object_get(part, "invert"));
    if (!cut->drops_gaps && strcmp(behavior, "Isolated") != 0)
        return tg_raise(TG_ERROR_FORMAT, "the Split behavior %s is not supported", behavior);
    return compile(regex ? regex : literal, !regex, cut);
}

/* ByteLevel respells the text, so a cut after it would need to see that spelling. */
static tg_status read_part(const json_t *part, tg_word_rules *rules, bool *is_byte_level) {
    const char *type = tg_part_type(part);
    if (strcmp(type, "Sequence") == 0) {
        const json_t *parts = json_object_get(part, "pretokenizers");
        tg_status status = TG_OK;
        for (size_t i = 0; status == TG_OK && i < json_array_size(parts); i++)
            status = read_part(json_array_get(parts, i), rules, is_byte_level);
        return status;
    }
    if (*is_byte_level)
        return tg_raise(TG_ERROR_FORMAT, "the pre-tokenizer %s after ByteLevel is not supported",
                        type);
    if (rules->count == TG_MAX_CUTS)
        return tg_raise(TG_ERROR_FORMAT, "there are more than %d pre-tokenizers", TG_MAX_CUTS);
    tg_word_cut *cut = &rules->cuts[rules->count++];
    if (strcmp(type, "Split") == 0) return read_split(part, cut);
    if (strcmp(type, "Digits") == 0) {
        bool singly = json_is_true(json_object_get(part, "individual_digits"));
        return compile(singly ? "\\p{N}" : "\\p{N}+", false, cut);
    }
    if (strcmp(type, "ByteLevel") != 0)
        return tg_raise(TG_ERROR_FORMAT,
                        "the pre-tokenizer %s is not supported, only ByteLevel, Split and Digits",
                        type);
    *is_byte_level = true;
    cut->adds_space = json_is_true(json_object_get(part, "add_prefix_space"));
    if (json_is_false(json_object_get(part, "use_regex"))) return TG_OK;
    return compile(gpt2_pattern, false, cut);
}

tg_status tg_word_rules_read(const json_t *pre_tokenizer, tg_word_rules *rules) {
    *rules = (tg_word_rules){0};
    bool is_byte_level = false;
    tg_status status =
        json_is_object(pre_tokenizer) ? read_part(pre_tokenizer, rules, &is_byte_level) : TG_OK;
    if (status != TG_OK || is_byte_level) return status;
    return tg_raise(TG_ERROR_FORMAT,
                    "it has no ByteLevel pre-tokenizer, and only byte-level BPE is supported");
}

void tg_word_rules_free(tg_word_rules *rules) {
    for (size_t i = 0; i < rules->count; i++) pcre2_code_free(rules->cuts[i].pattern);
    rules->count = 0;
}

typedef struct {
    const tg_word_rules *rules;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    tg_word_visitor visit;
    void *context;
    bool has_recent_characters;
} walk;

static tg_status cut_from(const walk *self, size_t index, tg_bytes piece);

/* Applies cut number `index` to a piece. The text is known to be valid UTF-8, and PCRE2's own check
 * is turned off, since it would read the rest of the text again for every word. */
static tg_status cut_at_matches(const walk *self, size_t index, tg_bytes piece) {
    const tg_word_cut *cut = &self->rules->cuts[index];
    if (!cut->pattern) return cut_from(self, index + 1, piece);
    tg_bytes replaced = {0};
    tg_status status =
        self->has_recent_characters ? tg_replace_recent_characters(piece, &replaced) : TG_OK;
    for (size_t at = 0; status == TG_OK && at < piece.size;) {
        int found =
            pcre2_match(cut->pattern, replaced.data ? replaced.data : piece.data, piece.size, at,
                        PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, self->match, self->limits);
        if (found < 0 && found != PCRE2_ERROR_NOMATCH) {
            status = raise_pcre2("failed", found);
            break;
        }
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(self->match);
        size_t start = found < 0 ? piece.size : ends[0], end = found < 0 ? piece.size : ends[1];
        if (!cut->drops_gaps)
            status = cut_from(self, index + 1, (tg_bytes){piece.data + at, start - at});
        if (status == TG_OK)
            status = cut_from(self, index + 1, (tg_bytes){piece.data + start, end - start});
        at = end;
    }
    free((void *)replaced.data);
    return status;
}

static tg_status cut_from(const walk *self, size_t index, tg_bytes piece) {
    if (piece.size == 0) return TG_OK;
    if (index == self->rules->count) return self->visit(self->context, piece);
    if (!self->rules->cuts[index].adds_space || piece.data[0] == ' ')
        return cut_at_matches(self, index, piece);
    unsigned char *spaced = tg_zeroed(piece.size + 1, 1);
    if (!spaced) return TG_ERROR_MEMORY;
    spaced[0] = ' ';
    memcpy(spaced + 1, piece.data, piece.size);
    tg_status status = cut_at_matches(self, index, (tg_bytes){spaced, piece.size + 1});
    free(spaced);
    return status;
}

tg_status tg_visit_words(const tg_word_rules *rules, tg_bytes text, tg_word_visitor visit,
                         void *context) {
    walk self = {rules,   pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL), visit,
                 context, tg_has_recent_characters(text)};
    tg_status status = self.match && self.limits
                           ? TG_OK
                           : tg_raise(TG_ERROR_MEMORY, "no memory for the pre-tokenizer");
    if (status == TG_OK) {
        /* A sound pattern may backtrack over a whole run of spaces; an unsound one must stop. */
        size_t steps = 10000000 + 8 * text.size;
        pcre2_set_match_limit(self.limits, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
        status = cut_from(&self, 0, text);
    }
    pcre2_match_data_free(self.match);
    pcre2_match_context_free(self.limits);
    return status;
}
