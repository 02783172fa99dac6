/* The pre-tokenizers Split, Digits, Metaspace and ByteLevel. */
#include "io/tokenizer/words.h"

#include "io/support.h"
#include "io/tokenizer/pattern_seams.h"
#include "io/tokenizer/unicode.h"

static const char gpt2_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

/* These are in the order of their enums. */
static const char *const behaviors[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
static const char *const schemes[] = {"never", "first", "always"};

/* `count` if the name is not among them. */
static size_t find_name(const char *name, const char *const *names, size_t count) {
    size_t place = 0;
    while (place < count && strcmp(name, names[place]) != 0) place++;
    return place;
}

static tg_status read_split(const json_t *part, tg_word_cut *cut) {
    const char *behavior = tg_part_text(part, "behavior");
    if (!behavior) return tg_raise(TG_ERROR_FORMAT, "a Split needs a \"behavior\"");
    size_t place = find_name(behavior, behaviors, TG_LENGTH(behaviors));
    if (place == TG_LENGTH(behaviors))
        return tg_raise(TG_ERROR_FORMAT, "the Split behavior %s is not supported", behavior);
    cut->behavior = (tg_cut_behavior)place;
    cut->inverts = tg_part_flag(part, "invert");
    return tg_pattern_read(part, &cut->pattern);
}

tg_status tg_read_metaspace(const json_t *part, char space[5], tg_prepend_scheme *scheme) {
    const char *mark = tg_part_text(part, "replacement");
    if (!mark || strlen(mark) != tg_character_size((unsigned char)*mark))
        return tg_raise(TG_ERROR_FORMAT, "a Metaspace needs a \"replacement\" of one character");
    memcpy(space, mark, strlen(mark) + 1);
    const char *name = tg_part_text(part, "prepend_scheme");
    size_t place = find_name(name ? name : "always", schemes, TG_LENGTH(schemes));
    if (place == TG_LENGTH(schemes))
        return tg_raise(TG_ERROR_FORMAT, "the prepend_scheme %s is not supported", name);
    bool is_off = json_is_false(json_object_get(part, "add_prefix_space"));
    *scheme = is_off ? TG_PREPEND_NEVER : (tg_prepend_scheme)place;
    return TG_OK;
}

static tg_status read_metaspace(const json_t *part, tg_word_cut *cut) {
    tg_status status = tg_read_metaspace(part, cut->space, &cut->scheme);
    if (status != TG_OK || json_is_false(json_object_get(part, "split"))) return status;
    cut->behavior = TG_CUT_MERGED_WITH_NEXT;
    return tg_pattern_from_string(cut->space, &cut->pattern);
}

static tg_status read_byte_level(const json_t *part, tg_word_cut *cut) {
    if (tg_part_flag(part, "add_prefix_space")) cut->scheme = TG_PREPEND_ALWAYS;
    if (json_is_false(json_object_get(part, "use_regex"))) return TG_OK;
    return tg_pattern_from_regex(gpt2_pattern, &cut->pattern);
}

static tg_status read_part(const json_t *part, tg_word_rules *rules) {
    if (tg_part_is(part, "Sequence")) {
        const json_t *parts = json_object_get(part, "pretokenizers");
        tg_status status = TG_OK;
        for (size_t i = 0; status == TG_OK && i < json_array_size(parts); i++)
            status = read_part(json_array_get(parts, i), rules);
        return status;
    }
    /* ByteLevel respells the text, so a cut after it would need to see that spelling. */
    if (rules->is_byte_level)
        return tg_raise(TG_ERROR_FORMAT, "the pre-tokenizer %s after ByteLevel is not supported",
                        tg_part_type(part));
    if (rules->count == TG_MAX_CUTS)
        return tg_raise(TG_ERROR_FORMAT, "there are more than %d pre-tokenizers", TG_MAX_CUTS);
    tg_word_cut *cut = &rules->cuts[rules->count++];
    rules->is_byte_level = tg_part_is(part, "ByteLevel");
    if (rules->is_byte_level) return read_byte_level(part, cut);
    if (tg_part_is(part, "Split")) return read_split(part, cut);
    if (tg_part_is(part, "Metaspace")) return read_metaspace(part, cut);
    if (tg_part_is(part, "Digits"))
        return tg_pattern_from_regex(tg_part_flag(part, "individual_digits") ? "\\p{N}" : "\\p{N}+",
                                     &cut->pattern);
    return tg_raise(
        TG_ERROR_FORMAT,
        "the pre-tokenizer %s is not supported, only ByteLevel, Metaspace, Split and Digits",
        tg_part_type(part));
}

tg_status tg_word_rules_read(const json_t *pre_tokenizer, tg_word_rules *rules) {
    *rules = (tg_word_rules){0};
    return json_is_object(pre_tokenizer) ? read_part(pre_tokenizer, rules) : TG_OK;
}

void tg_word_rules_free(tg_word_rules *rules) {
    for (size_t i = 0; i < rules->count; i++) tg_pattern_free(&rules->cuts[i].pattern);
    rules->count = 0;
}

void tg_word_scratch_free(tg_word_scratch *scratch) {
    for (size_t i = 0; i < TG_MAX_CUTS; i++) tg_rewriter_free(&scratch->rewriters[i]);
    tg_matcher_free(&scratch->matcher);
}

typedef struct {
    const tg_word_rules *rules;
    tg_word_scratch *scratch;
    tg_word_visitor visit;
    void *context;
} walk;

/* One cut at work on one passage, which it sees as a series of matches and gaps. */
typedef struct {
    const walk *walk;
    size_t index;
    tg_passage passage;
    size_t start, end; /* of the word that is being gathered */
    bool ends_in_match;
} cutter;

static tg_status cut_from(const walk *self, size_t index, const tg_passage *passage);

static tg_status pass_word_on(cutter *self) {
    tg_passage word = tg_passage_part(&self->passage, self->start, self->end);
    self->start = self->end;
    return word.size > 0 ? cut_from(self->walk, self->index + 1, &word) : TG_OK;
}

static bool joins(tg_cut_behavior behavior, bool follows_match, bool is_match) {
    return (behavior == TG_CUT_MERGED_WITH_PREVIOUS && is_match && !follows_match) ||
           (behavior == TG_CUT_MERGED_WITH_NEXT && follows_match && !is_match) ||
           (behavior == TG_CUT_CONTIGUOUS && is_match == follows_match);
}

static tg_status take_until(cutter *self, size_t end, bool is_match) {
    const tg_word_cut *cut = &self->walk->rules->cuts[self->index];
    is_match = is_match != cut->inverts;
    tg_status status =
        joins(cut->behavior, self->ends_in_match, is_match) ? TG_OK : pass_word_on(self);
    self->end = end;
    self->ends_in_match = is_match;
    if (is_match && cut->behavior == TG_CUT_REMOVED) self->start = end;
    return status;
}

static tg_status take_match(void *context, size_t start, size_t end) {
    cutter *self = context;
    tg_status status = self->end < start ? take_until(self, start, false) : TG_OK;
    return status == TG_OK ? take_until(self, end, true) : status;
}

static tg_status write_spaces(const tg_word_cut *cut, tg_rewriter *out) {
    const tg_passage *text = &out->source;
    tg_bytes space = tg_bytes_of(*cut->space ? cut->space : " ");
    bool wants_space =
        cut->scheme == TG_PREPEND_ALWAYS || (cut->scheme == TG_PREPEND_FIRST && text->leading > 0);
    bool has_space =
        *text->data == ' ' || tg_character_at(text->data) == tg_character_at(space.data);
    tg_status status = wants_space && !has_space ? tg_rewrite(out, 0, 0, space) : TG_OK;
    for (size_t at = 0; *cut->space && status == TG_OK && at < text->size; at++)
        if (text->data[at] == ' ') status = tg_rewrite(out, at, at + 1, space);
    return status;
}

/* Applies the cuts from number `index` on to a passage that is not empty. */
static tg_status cut_from(const walk *self, size_t index, const tg_passage *passage) {
    if (index == self->rules->count) return self->visit(self->context, passage);
    const tg_word_cut *cut = &self->rules->cuts[index];
    cutter work = {self, index, .passage = *passage};
    tg_status status = TG_OK;
    if (*cut->space || cut->scheme != TG_PREPEND_NEVER) {
        tg_rewriter *out = &self->scratch->rewriters[index];
        tg_rewrite_begin(out, *passage, self->scratch->keeps_origins);
        status = write_spaces(cut, out);
        if (status == TG_OK) status = tg_rewrite_end(out, &work.passage);
        if (status != TG_OK) return status;
    }
    if (!cut->pattern.regex && !cut->pattern.string)
        return cut_from(self, index + 1, &work.passage);
    status = tg_visit_matches(&cut->pattern, tg_passage_bytes(work.passage),
                              &self->scratch->matcher, take_match, &work);
    if (status == TG_OK && work.end < work.passage.size)
        status = take_until(&work, work.passage.size, false);
    return status == TG_OK ? pass_word_on(&work) : status;
}

tg_status tg_visit_words(const tg_word_rules *rules, tg_word_scratch *scratch, tg_passage text,
                         tg_word_visitor visit, void *context) {
    return text.size > 0 ? cut_from(&(walk){rules, scratch, visit, context}, 0, &text) : TG_OK;
}

static bool starts_word_at_match(const tg_word_cut *cut) {
    return !joins(cut->behavior, false, !cut->inverts) &&
           !joins(cut->behavior, true, !cut->inverts);
}

tg_seam_in_words tg_words_at_seam(const tg_word_rules *rules, tg_seam *seam) {
    for (const tg_word_cut *cut = rules->cuts; cut < rules->cuts + rules->count; cut++) {
        int32_t space = *cut->space ? tg_character_at((const unsigned char *)cut->space) : ' ';
        if (seam->before == ' ') seam->before = space;
        if (seam->after == ' ') seam->after = space;
        if (cut->scheme == TG_PREPEND_ALWAYS && seam->after != space) return TG_SEAM_CHANGES_WORDS;
        if (!cut->pattern.regex && !cut->pattern.string) continue;
        tg_pattern_reach reach = tg_pattern_reach_at(&cut->pattern, *seam);
        if (reach.may_cross) return TG_SEAM_CHANGES_WORDS;
        if (reach.surely_starts && starts_word_at_match(cut)) return TG_SEAM_BETWEEN_WORDS;
    }
    return TG_SEAM_MAYBE_IN_A_WORD;
}
