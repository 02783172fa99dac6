/* The "pattern" of a Split or a Replace: a plain string, or a regular expression. */
#ifndef TG_IO_TOKENIZER_PATTERN_H
#define TG_IO_TOKENIZER_PATTERN_H

#include "io/tokenizer/part.h"

/* Zeroed, it is no pattern. */
typedef struct {
    void *regex;  /* PCRE2's */
    char *source; /* of that */
    char *string;
    size_t size;
} tg_pattern;

/* These fill a zeroed pattern. */
tg_status tg_pattern_read(const json_t *part, tg_pattern *pattern);
tg_status tg_pattern_from_regex(const char *regex, tg_pattern *pattern);
tg_status tg_pattern_from_string(const char *string, tg_pattern *pattern);
void tg_pattern_free(tg_pattern *pattern);

/* One thread's working memory, for any number of patterns. Zeroed, it is ready. */
typedef struct {
    void *match, *limits;
} tg_matcher;

void tg_matcher_free(tg_matcher *matcher);

/* Visits the matches in valid UTF-8 from left to right, until a visit fails. A visit may use the
 * same matcher. */
typedef tg_status (*tg_match_visitor)(void *context, size_t start, size_t end);
tg_status tg_visit_matches(const tg_pattern *pattern, tg_bytes text, tg_matcher *matcher,
                           tg_match_visitor visit, void *context);

/* Sets `matches[i]` to whether the expression matches character i of the text, taken by itself.
 * False if that cannot be told. */
bool tg_match_each_character(const char *regex, tg_bytes text, bool *matches);

#endif
