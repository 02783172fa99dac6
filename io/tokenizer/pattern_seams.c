/* A regular expression is made of atoms, which each match one character. Suppose that no atom that
 * takes the character before a seam can be followed by one that takes the character after it. An
 * attempt that reaches the seam then fails there just as it would at the end of the text, so the
 * first part has the matches of the whole. The search goes on from the seam, and never looks back,
 * so the second part has them too.
 *
 * This file parses an expression, and works that out from the atoms upwards. */
#include "io/tokenizer/pattern_seams.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/unicode.h"

/* What is known of a part of an expression. */
typedef struct {
    bool may_be_empty;
    bool may_start; /* by taking, or looking at, the character after the seam */
    bool may_end;   /* having just taken the character before it */
    bool may_cross;
    /* Whether it matches nothing, or the character after the seam, whatever follows. */
    bool surely_empty, surely_after;
} facts;

typedef struct {
    const char *at;
    tg_seam_text text;
    bool ignores_case, is_lost;
    bool takes_before, takes_after; /* true once any atom does */
} parser;

static facts give_up(parser *self) {
    self->is_lost = true;
    self->at = "";
    return (facts){0};
}

static bool skip(parser *self, const char *text) {
    if (strncmp(self->at, text, strlen(text)) != 0) return false;
    self->at += strlen(text);
    return true;
}

/* These two give the size of an atom's source, or 0 if it is none that is known here. */
static size_t escape_size(const char *at) {
    const char *brace = at[1] && strchr("pPx", at[1]) && at[2] == '{' ? strchr(at, '}') : NULL;
    if (brace) return (size_t)(brace + 1 - at);
    if (at[1] == 'x' && isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3])) return 4;
    return at[1] && strchr("sSdDrntf !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", at[1]) ? 2 : 0;
}

static size_t class_size(const char *start) {
    const char *at = start + 1 + (start[1] == '^');
    for (at += *at == ']'; *at != ']';) {
        size_t size = *at == '\\' ? escape_size(at) : *at != '\0';
        if (size == 0) return 0;
        at += size;
    }
    return (size_t)(at + 1 - start);
}

static facts parse_atom(parser *self) {
    const char *at = self->at;
    size_t size = *at == '\\'            ? escape_size(at)
                  : *at == '['           ? class_size(at)
                  : strchr("^*+?{", *at) ? 0
                                         : tg_character_size((unsigned char)*at);
    char *atom = size ? tg_text("%s%.*s", self->ignores_case ? "(?i)" : "", (int)size, at) : NULL;
    bool takes[2];
    bool is_known =
        atom && tg_match_each_character(atom, (tg_bytes){self->text.data, self->text.size}, takes);
    free(atom);
    if (!is_known) return give_up(self);
    self->at += size;
    self->takes_before |= takes[0];
    self->takes_after |= takes[1];
    return (facts){.may_end = takes[0], .may_start = takes[1], .surely_after = takes[1]};
}

/* For a part that does not give back what it has taken. */
static facts without_certainty(facts part) {
    part.surely_empty = part.surely_after = false;
    return part;
}

static facts parse_alternatives(parser *self);

static facts parse_group(parser *self) {
    bool ignored_case = self->ignores_case;
    bool looks_ahead = skip(self, "?=") || skip(self, "?!");
    bool is_atomic = !looks_ahead && skip(self, "?>");
    if (skip(self, "?i:"))
        self->ignores_case = true;
    else
        skip(self, "?:");
    facts body = parse_alternatives(self);
    self->ignores_case = ignored_case;
    if (!skip(self, ")")) return give_up(self);
    if (!looks_ahead) return is_atomic ? without_certainty(body) : body;
    return (facts){.may_be_empty = true, .may_start = body.may_start, .may_cross = body.may_cross};
}

static bool parse_counts(parser *self, long *least, long *most) {
    if (*self->at && strchr("*+?", *self->at)) {
        *least = *self->at == '+';
        *most = *self->at++ == '?' ? 1 : LONG_MAX;
        return true;
    }
    if (*self->at != '{' || !isdigit((unsigned char)self->at[1])) return false;
    char *end;
    *least = *most = strtol(self->at + 1, &end, 10);
    if (*end == ',') *most = isdigit((unsigned char)*++end) ? strtol(end, &end, 10) : LONG_MAX;
    if (*end != '}') return false;
    self->at = end + 1;
    return true;
}

static facts parse_repeat(parser *self) {
    facts part = skip(self, "(")   ? parse_group(self)
                 : skip(self, "$") ? (facts){.may_be_empty = true, .may_start = true}
                                   : parse_atom(self);
    long least, most;
    if (!parse_counts(self, &least, &most)) return part;
    part.may_cross |= most > 1 && part.may_end && part.may_start;
    part.may_be_empty |= least == 0;
    part.surely_empty |= least == 0;
    part.surely_after &= least <= 1 && most >= 1;
    if (skip(self, "+")) return without_certainty(part);
    skip(self, "?");
    return part;
}

static facts one_after_another(facts a, facts b) {
    return (facts){.may_be_empty = a.may_be_empty && b.may_be_empty,
                   .may_start = a.may_start || (a.may_be_empty && b.may_start),
                   .may_end = b.may_end || (b.may_be_empty && a.may_end),
                   .may_cross = a.may_cross || b.may_cross || (a.may_end && b.may_start),
                   .surely_empty = a.surely_empty && b.surely_empty,
                   .surely_after =
                       (a.surely_after && b.surely_empty) || (a.surely_empty && b.surely_after)};
}

static facts parse_alternatives(parser *self) {
    facts any = {0};
    do {
        facts one = {.may_be_empty = true, .surely_empty = true};
        while (*self->at && *self->at != '|' && *self->at != ')')
            one = one_after_another(one, parse_repeat(self));
        any.may_be_empty |= one.may_be_empty;
        any.may_start |= one.may_start;
        any.may_end |= one.may_end;
        any.may_cross |= one.may_cross;
        any.surely_empty |= one.surely_empty;
        any.surely_after |= one.surely_after;
    } while (skip(self, "|"));
    return any;
}

static tg_pattern_reach reach_of_string(const tg_pattern *pattern, tg_seam_text text) {
    const char *after = (const char *)text.data + text.middle;
    return (tg_pattern_reach){
        .may_cross = strstr(pattern->string, (const char *)text.data) != NULL,
        .may_take_before = memmem(pattern->string, pattern->size, text.data, text.middle) != NULL,
        .may_take_after = strstr(pattern->string, after) != NULL,
        .surely_starts = strcmp(pattern->string, after) == 0};
}

/* A pattern that can match nothing would do so at the ends of the parts, so it has no seams. */
tg_pattern_reach tg_pattern_reach_at(const tg_pattern *pattern, tg_seam seam) {
    if (pattern->string) return reach_of_string(pattern, tg_text_at_seam(seam));
    parser self = {.at = pattern->source, .text = tg_text_at_seam(seam)};
    facts whole = parse_alternatives(&self);
    return (tg_pattern_reach){self.is_lost || *self.at || whole.may_be_empty || whole.may_cross,
                              self.takes_before, self.takes_after, whole.surely_after};
}
