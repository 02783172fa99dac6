/* Each kind of normalizer is a row of `kinds`, with a function that rewrites a passage and one that
 * tells whether a seam outlasts that. */
#include "io/tokenizer/normalizer.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "io/support.h"
#include "io/tokenizer/pattern_seams.h"
#include "io/tokenizer/unicode.h"

/* Replacements that feed one another could otherwise grow a text without bound. */
enum { MAX_GROWTH = 64 };

enum { LONGEST_DECOMPOSITION = 18 }; /* in characters */

typedef struct {
    const tg_normalizer_step *step;
    tg_normalizer_scratch *scratch;
    tg_rewriter *out;
    tg_bytes text;
    size_t limit;
} pass;

typedef struct tg_normalizer_kind {
    const char *type;
    tg_status (*apply)(pass *self);
    bool (*keeps_seam)(const tg_normalizer_step *step, tg_seam *seam);
    const char *text_key;
    utf8proc_option_t form;
} normalizer_kind;

static int compare_marks(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

static int combining_class(int32_t character) {
    return utf8proc_get_property(character)->combining_class;
}

/* Sorts each run of marks by combining class, and then by place. utf8proc would do so too, but in
 * quadratic time. */
static tg_status order_marks(int32_t *characters, size_t count, tg_buffer *scratch) {
    enum { CHARACTER_BITS = 21, CLASS_SHIFT = 56 };
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(characters[end]) != 0) end++;
        if (end - start < 2) continue;
        scratch->size = 0;
        uint64_t *keys = tg_buffer_extend(scratch, (end - start) * sizeof *keys);
        if (!keys) return TG_ERROR_MEMORY;
        for (size_t i = start; i < end; i++)
            keys[i - start] = (uint64_t)combining_class(characters[i]) << CLASS_SHIFT |
                              (uint64_t)i << CHARACTER_BITS | (uint64_t)characters[i];
        qsort(keys, end - start, sizeof *keys, compare_marks);
        for (size_t i = start; i < end; i++)
            characters[i] = (int32_t)(keys[i - start] & ((1 << CHARACTER_BITS) - 1));
    }
    return TG_OK;
}

/* Rewrites only the characters that differ, so that the others keep their own origins. */
static tg_status rewrite_difference(pass *self, size_t from, size_t to, tg_bytes text) {
    const unsigned char *old = self->text.data;
    while (from < to && text.size > 0 &&
           tg_character_at(old + from) == tg_character_at(text.data)) {
        size_t size = tg_character_size(*text.data);
        from += size;
        text = (tg_bytes){text.data + size, text.size - size};
    }
    return from == to && text.size == 0 ? TG_OK : tg_rewrite(self->out, from, to, text);
}

static tg_status put_run_in_form(pass *self, size_t from, size_t to) {
    utf8proc_option_t form = self->step->kind->form | UTF8PROC_STABLE;
    tg_buffer *buffer = &self->scratch->characters;
    size_t count = 0;
    for (size_t at = from; at < to; at += tg_character_size(self->text.data[at])) {
        /* The one place more is for the zero with which utf8proc ends its result. */
        buffer->size = count * sizeof(int32_t);
        int32_t *room = tg_buffer_extend(buffer, (LONGEST_DECOMPOSITION + 1) * sizeof *room);
        if (!room) return TG_ERROR_MEMORY;
        count += (size_t)utf8proc_decompose_char(tg_character_at(self->text.data + at), room,
                                                 LONGEST_DECOMPOSITION, form, NULL);
    }
    if (order_marks(buffer->data, count, &self->scratch->marks) != TG_OK) return TG_ERROR_MEMORY;
    size_t size = (size_t)utf8proc_reencode(buffer->data, (utf8proc_ssize_t)count, form);
    return rewrite_difference(self, from, to, (tg_bytes){buffer->data, size});
}

/* Whether a character can change places with the one before it, or join it. Only marks and Hangul's
 * vowels and final consonants can, and characters that decompose into those. */
static bool clings(int32_t character, utf8proc_option_t form) {
    enum { FIRST_MARK = 0x300, FIRST_VOWEL = 0x1161, LAST_FINAL = 0x11c2 };
    if (character < FIRST_MARK) return false;
    int32_t parts[LONGEST_DECOMPOSITION];
    utf8proc_decompose_char(character, parts, LONGEST_DECOMPOSITION, form, NULL);
    bool may_cling =
        *utf8proc_category_string(*parts) == 'M' || (*parts >= FIRST_VOWEL && *parts <= LAST_FINAL);
    return may_cling && !tg_is_inert(character);
}

/* Each character is normalized with those that cling to it, so that origins stay exact. */
static tg_status put_in_form(pass *self) {
    const unsigned char *text = self->text.data;
    tg_status status = TG_OK;
    for (size_t at = 0, end; status == TG_OK && at < self->text.size; at = end) {
        int32_t first = tg_character_at(text + at);
        end = at + tg_character_size(text[at]);
        if (first >= 0x80 && tg_is_inert(first)) continue;
        while (end < self->text.size && clings(tg_character_at(text + end), self->step->kind->form))
            end += tg_character_size(text[end]);
        if (end - at > 1) status = put_run_in_form(self, at, end);
    }
    return status;
}

static tg_status lowercase(pass *self) {
    tg_status status = TG_OK;
    for (size_t at = 0, end; status == TG_OK && at < self->text.size; at = end) {
        unsigned char small[4];
        size_t size = tg_write_lowercase(tg_character_at(self->text.data + at), small);
        end = at + tg_character_size(self->text.data[at]);
        status = rewrite_difference(self, at, end, (tg_bytes){small, size});
    }
    return status;
}

static tg_status strip(pass *self) {
    size_t from = self->step->strips_left ? tg_skip_spaces(self->text, 0) : 0, to = self->text.size;
    if (self->step->strips_right && from < to) to = tg_skip_spaces_backwards(self->text, to);
    self->out->source = tg_passage_part(&self->out->source, from, to);
    return TG_OK;
}

static tg_status prepend(pass *self) {
    if (self->scratch->follows_seam) return TG_OK;
    return tg_rewrite(self->out, 0, 0, tg_bytes_of(self->step->text));
}

static tg_status check_growth(const pass *self) {
    if (self->out->text.size <= self->limit) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "the normalizer makes the text over %d times as long",
                    MAX_GROWTH);
}

/* As in the tokenizers library, the new text comes from the last character of the match. */
static tg_status replace_match(void *context, size_t start, size_t end) {
    pass *self = context;
    size_t last = start < end ? tg_character_before(self->text.data, end) : end;
    tg_status status = start < last ? tg_rewrite(self->out, start, last, (tg_bytes){0}) : TG_OK;
    if (status == TG_OK) status = tg_rewrite(self->out, last, end, tg_bytes_of(self->step->text));
    return status == TG_OK ? check_growth(self) : status;
}

static tg_status replace(pass *self) {
    return tg_visit_matches(&self->step->pattern, self->text, &self->scratch->matcher,
                            replace_match, self);
}

bool tg_may_cling(int32_t character) {
    return clings(character, UTF8PROC_DECOMPOSE) ||
           clings(character, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
}

static bool is_in_form_alone(int32_t character, utf8proc_option_t form) {
    int32_t parts[LONGEST_DECOMPOSITION];
    return !tg_may_cling(character) &&
           utf8proc_decompose_char(character, parts, LONGEST_DECOMPOSITION, form, NULL) == 1 &&
           *parts == character;
}

static bool form_keeps_seam(const tg_normalizer_step *step, tg_seam *seam) {
    return seam->is_after_alone && is_in_form_alone(seam->before, step->kind->form) &&
           is_in_form_alone(seam->after, step->kind->form);
}

static bool is_lowercase(int32_t character) {
    unsigned char small[4];
    size_t size = tg_write_lowercase(character, small);
    return size == tg_character_size(*small) && tg_character_at(small) == character;
}

static bool lowercase_keeps_seam(const tg_normalizer_step *step, tg_seam *seam) {
    (void)step;
    return is_lowercase(seam->before) && is_lowercase(seam->after);
}

static bool strip_keeps_seam(const tg_normalizer_step *step, tg_seam *seam) {
    (void)step;
    tg_seam_text text = tg_text_at_seam(*seam);
    tg_bytes both = {text.data, text.size};
    return tg_skip_spaces(both, 0) == 0 && tg_skip_spaces(both, text.middle) == text.middle;
}

static bool prepend_keeps_seam(const tg_normalizer_step *step, tg_seam *seam) {
    (void)step, (void)seam;
    return true;
}

/* A character that may be replaced is known afterwards only if it is the whole pattern. */
static bool replace_keeps_seam(const tg_normalizer_step *step, tg_seam *seam) {
    tg_pattern_reach reach = tg_pattern_reach_at(&step->pattern, *seam);
    seam->is_after_alone = false;
    if (reach.may_cross || reach.may_take_before) return false;
    if (!reach.may_take_after) return true;
    seam->after = tg_character_at((const unsigned char *)step->text);
    return step->pattern.string && reach.surely_starts && *step->text;
}

static const normalizer_kind kinds[] = {
    {"NFC", put_in_form, form_keeps_seam, .form = UTF8PROC_COMPOSE},
    {"NFD", put_in_form, form_keeps_seam, .form = UTF8PROC_DECOMPOSE},
    {"NFKC", put_in_form, form_keeps_seam, .form = UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
    {"NFKD", put_in_form, form_keeps_seam, .form = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT},
    {"Lowercase", lowercase, .keeps_seam = lowercase_keeps_seam},
    {"Strip", strip, .keeps_seam = strip_keeps_seam},
    {"Prepend", prepend, prepend_keeps_seam, .text_key = "prepend"},
    {"Replace", replace, replace_keeps_seam, .text_key = "content"},
};

static tg_status read_step(const json_t *part, tg_normalizer_step *step) {
    for (size_t i = 0; i < TG_LENGTH(kinds); i++)
        if (tg_part_is(part, kinds[i].type)) step->kind = &kinds[i];
    if (!step->kind)
        return tg_raise(TG_ERROR_FORMAT,
                        "the normalizer %s is not supported, only NFC, NFD, NFKC, NFKD, Lowercase, "
                        "Strip, Prepend and Replace",
                        tg_part_type(part));
    step->strips_left = tg_part_flag(part, "strip_left");
    step->strips_right = tg_part_flag(part, "strip_right");
    const char *key = step->kind->text_key;
    if (!key) return TG_OK;
    const char *text = tg_part_text(part, key);
    if (!text || strlen(text) > MAX_GROWTH)
        return tg_raise(TG_ERROR_FORMAT, "a %s needs a \"%s\" of at most %d bytes",
                        step->kind->type, key, MAX_GROWTH);
    step->text = tg_text("%s", text);
    if (!step->text) return TG_ERROR_MEMORY;
    return step->kind->apply == replace ? tg_pattern_read(part, &step->pattern) : TG_OK;
}

tg_status tg_normalizer_read(const json_t *part, tg_normalizer *normalizer) {
    if (!json_is_object(part)) return TG_OK;
    if (tg_part_is(part, "Sequence")) {
        const json_t *parts = json_object_get(part, "normalizers");
        tg_status status = TG_OK;
        for (size_t i = 0; status == TG_OK && i < json_array_size(parts); i++)
            status = tg_normalizer_read(json_array_get(parts, i), normalizer);
        return status;
    }
    if (normalizer->count == TG_MAX_NORMALIZERS)
        return tg_raise(TG_ERROR_FORMAT, "there are more than %d normalizers", TG_MAX_NORMALIZERS);
    return read_step(part, &normalizer->steps[normalizer->count++]);
}

void tg_normalizer_free(tg_normalizer *normalizer) {
    for (size_t i = 0; i < normalizer->count; i++) {
        tg_pattern_free(&normalizer->steps[i].pattern);
        free(normalizer->steps[i].text);
    }
}

tg_status tg_normalize(const tg_normalizer *normalizer, tg_normalizer_scratch *scratch,
                       tg_passage *passage) {
    size_t limit = MAX_GROWTH * (passage->size + TG_MAX_NORMALIZERS);
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && passage->size > 0 && i < normalizer->count; i++) {
        pass self = {&normalizer->steps[i], scratch, &scratch->rewriters[i],
                     tg_passage_bytes(*passage), limit};
        tg_rewrite_begin(self.out, *passage, scratch->keeps_origins);
        status = self.step->kind->apply(&self);
        if (status == TG_OK) status = tg_rewrite_end(self.out, passage);
        if (status == TG_OK) status = check_growth(&self);
    }
    return status;
}

bool tg_normalizer_keeps_seam(const tg_normalizer *normalizer, tg_seam *seam) {
    for (size_t i = 0; i < normalizer->count; i++)
        if (!normalizer->steps[i].kind->keeps_seam(&normalizer->steps[i], seam)) return false;
    return true;
}

void tg_normalizer_scratch_free(tg_normalizer_scratch *scratch) {
    for (size_t i = 0; i < TG_MAX_NORMALIZERS; i++) tg_rewriter_free(&scratch->rewriters[i]);
    tg_matcher_free(&scratch->matcher);
    free(scratch->characters.data);
    free(scratch->marks.data);
}
