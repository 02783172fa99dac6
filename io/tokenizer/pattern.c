/* Patterns are written for Oniguruma, which the tokenizers library uses, and are matched here with
 * PCRE2. */
#include "io/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "io/tokenizer/unicode.h"

static tg_status raise_pcre2(const char *what, int code) {
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return tg_raise(TG_ERROR_FORMAT, "a pattern %s: %s", what, (char *)cause);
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

/* NULL on an error. */
static pcre2_code *compile(const char *regex) {
    char *text = in_pcre2s_terms(regex);
    if (!text) return NULL;
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile(
        (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, NULL);
    free(text);
    if (!code) raise_pcre2("is not valid", error);
    return code;
}

tg_status tg_pattern_from_regex(const char *regex, tg_pattern *pattern) {
    const char *unlike = find_unlike_syntax(regex);
    if (unlike)
        return tg_raise(TG_ERROR_FORMAT, "a pattern has syntax that is not supported, at byte %td",
                        unlike - regex + 1);
    pattern->source = tg_text("%s", regex);
    if (!pattern->source) return TG_ERROR_MEMORY;
    pattern->regex = compile(regex);
    if (!pattern->regex) return tg_error();
    pcre2_jit_compile(pattern->regex, PCRE2_JIT_COMPLETE);
    return TG_OK;
}

tg_status tg_pattern_from_string(const char *string, tg_pattern *pattern) {
    if (!*string) return tg_pattern_from_regex(string, pattern);
    pattern->string = tg_text("%s", string);
    pattern->size = strlen(string);
    return pattern->string ? TG_OK : TG_ERROR_MEMORY;
}

tg_status tg_pattern_read(const json_t *part, tg_pattern *pattern) {
    const json_t *given = json_object_get(part, "pattern");
    const char *regex = tg_part_text(given, "Regex"), *string = tg_part_text(given, "String");
    if (regex) return tg_pattern_from_regex(regex, pattern);
    if (string) return tg_pattern_from_string(string, pattern);
    return tg_raise(TG_ERROR_FORMAT, "a %s needs a \"pattern\"", tg_part_type(part));
}

void tg_pattern_free(tg_pattern *pattern) {
    pcre2_code_free(pattern->regex);
    free(pattern->source);
    free(pattern->string);
}

void tg_matcher_free(tg_matcher *matcher) {
    pcre2_match_data_free(matcher->match);
    pcre2_match_context_free(matcher->limits);
}

static tg_status visit_strings(const tg_pattern *pattern, tg_bytes text, tg_match_visitor visit,
                               void *context) {
    tg_status status = TG_OK;
    for (size_t at = 0; status == TG_OK;) {
        /* Under a sanitizer each memmem reads all the rest, which a space is too common for. */
        const unsigned char *found =
            pattern->size == 1
                ? memchr(text.data + at, *pattern->string, text.size - at)
                : memmem(text.data + at, text.size - at, pattern->string, pattern->size);
        if (!found) break;
        at = (size_t)(found - text.data) + pattern->size;
        status = visit(context, at - pattern->size, at);
    }
    return status;
}

/* PCRE2's own check of the UTF-8 is turned off, since it would read the rest of the text again for
 * every match. */
static tg_status visit_regex(const tg_pattern *pattern, tg_bytes text, const tg_matcher *matcher,
                             tg_match_visitor visit, void *context) {
    /* A sound pattern may backtrack over a whole run of spaces; an unsound one must stop. */
    size_t steps = 10000000 + 8 * text.size, last_end = SIZE_MAX;
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(matcher->match);
    tg_status status = TG_OK;
    for (size_t at = 0; status == TG_OK && last_end != text.size;) {
        pcre2_set_match_limit(matcher->limits, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
        int found = pcre2_match(pattern->regex, text.data, text.size, at, PCRE2_NO_UTF_CHECK,
                                matcher->match, matcher->limits);
        if (found == PCRE2_ERROR_NOMATCH) break;
        if (found < 0) return raise_pcre2("failed", found);
        /* An empty match does not count where the last match ended. */
        if (ends[1] == last_end) {
            at += tg_character_size(text.data[at]);
            continue;
        }
        at = last_end = ends[1];
        status = visit(context, ends[0], ends[1]);
    }
    return status;
}

tg_status tg_visit_matches(const tg_pattern *pattern, tg_bytes text, tg_matcher *matcher,
                           tg_match_visitor visit, void *context) {
    if (text.size == 0) return TG_OK;
    if (pattern->string) return visit_strings(pattern, text, visit, context);
    if (!matcher->match) matcher->match = pcre2_match_data_create(1, NULL);
    if (!matcher->limits) matcher->limits = pcre2_match_context_create(NULL);
    if (!matcher->match || !matcher->limits)
        return tg_raise(TG_ERROR_MEMORY, "no memory to match a pattern");
    unsigned char *replaced;
    tg_status status = tg_replace_recent_characters(text, &replaced);
    if (replaced) text.data = replaced;
    if (status == TG_OK) status = visit_regex(pattern, text, matcher, visit, context);
    free(replaced);
    return status;
}

bool tg_match_each_character(const char *regex, tg_bytes text, bool *matches) {
    tg_scope scope = tg_scope_begin();
    pcre2_code *code = compile(regex);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    unsigned char *replaced;
    bool is_told = tg_replace_recent_characters(text, &replaced) == TG_OK && code && match;
    if (replaced) text.data = replaced;
    for (size_t at = 0, size; is_told && at < text.size; at += size) {
        size = tg_character_size(text.data[at]);
        int found = pcre2_match(code, text.data + at, size, 0, PCRE2_NO_UTF_CHECK, match, NULL);
        *matches++ = found >= 0;
        is_told = found >= 0 || found == PCRE2_ERROR_NOMATCH;
    }
    free(replaced);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    tg_scope_end(scope);
    return is_told;
}
