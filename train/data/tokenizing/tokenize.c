/* Finds or makes the parts of some files, and joins them into one sequence of tokens. */
#include "train/data/tokenizing/tokenize.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/ranks.h>

#include "io/support.h"
#include "train/data/tokenizing/cache.h"
#include "train/data/tokenizing/work.h"

typedef struct {
    const tg_file_list *list;
    tg_division division;
    tg_encoding_rules rules;
    tg_part_store store;
    bool *is_missing;
} tokenizing;

static bool note_kind(void *kind, const tg_listed_file *file, int64_t line,
                      const tg_document *document) {
    (void)file, (void)line;
    *(tg_record_kind *)kind = document->kind;
    return false;
}

/* The first record gives the kind, and each rank reads it for itself. */
static tg_status make_missing_parts(tokenizing *self) {
    if (self->division.holds_records)
        tg_visit_documents(self->rules.how, self->list, note_kind, &self->rules.kind);
    return tg_make_parts(&self->rules, &self->store, self->is_missing);
}

static void unmap_parts(tokenizing *self) {
    for (size_t part = 0; self->store.parts && part < self->division.part_count; part++)
        tg_unmap_part(&self->store, part);
}

static tg_status make_all_parts(tokenizing *self) {
    unmap_parts(self);
    memset(self->is_missing, true, self->division.part_count);
    return make_missing_parts(self);
}

/* Where a compressed file is divided depends on how far its library reads ahead. So stretches that
 * jobs with different builds have made need not fit together. */
static bool parts_fit_together(const tokenizing *self) {
    int64_t position = 0;
    for (size_t part = 0; part < self->division.part_count; part++) {
        const tg_part_summary *summary = &self->store.parts[part].summary;
        if (self->division.parts[part].stretch == 0) position = 0;
        if (summary->has_items && summary->input_start != position) return false;
        position += summary->input_size;
    }
    return true;
}

static tg_status map_cached_parts(tokenizing *self) {
    return tg_share_status(tg_map_cached_parts(&self->division, &self->store));
}

static tg_status use_cache(tokenizing *self, bool *was_cached) {
    tg_status status = tg_find_missing_parts(&self->division, &self->store, self->is_missing);
    if (status != TG_OK) return status;
    *was_cached = !memchr(self->is_missing, true, self->division.part_count);
    if (!*was_cached) status = make_missing_parts(self);
    if (status == TG_OK) status = map_cached_parts(self);
    if (status != TG_OK || parts_fit_together(self)) return status;
    *was_cached = false;
    status = make_all_parts(self);
    if (status == TG_OK) status = map_cached_parts(self);
    if (status != TG_OK || parts_fit_together(self)) return status;
    return tg_raise(TG_ERROR_IO, "the ranks read %s differently; give all the same files and build",
                    tg_path_of_file(&self->division, 0));
}

/* The writer of a part has judged the files that lie wholly within it. */
static tg_status check_dropped_bytes(const tokenizing *self) {
    int64_t size = 0, dropped = 0;
    for (size_t i = 0; i < self->division.part_count && tg_error() == TG_OK; i++) {
        const tg_part *part = &self->division.parts[i];
        if (part->stretch == 0) size = dropped = 0;
        size += self->store.parts[i].summary.text_size;
        dropped += self->store.parts[i].summary.dropped;
        if (part->stretch + 1 < part->stretches) continue;
        tg_scope scope = tg_scope_begin();
        tg_check_dropped_bytes((size_t)dropped, (size_t)size);
        tg_scope_pass_in(scope, tg_path_of_file(&self->division, part->first_file));
    }
    return tg_error();
}

static tg_status write_index(const tokenizing *self, tg_tokenized *result) {
    enum { KEPT_IN_MEMORY = 1 << 15 };
    FILE *stream = tg_open_temporary_file();
    if (!stream) return tg_error();
    int64_t first = 0;
    for (size_t i = 0; i < self->division.part_count; i++) {
        const tg_mapped_part *part = &self->store.parts[i];
        for (int64_t n = 0; n < part->summary.documents; n++) {
            tg_example example = part->examples[n];
            example.first += first;
            size_t file = example.file < self->division.file_count ? example.file : 0;
            example.file = (uint32_t)(self->division.files[file].listed - self->list->files);
            fwrite(&example, sizeof example, 1, stream);
            if (n % KEPT_IN_MEMORY == KEPT_IN_MEMORY - 1) tg_file_forget(part->file);
        }
        tg_file_forget(part->file);
        first += part->summary.tokens;
    }
    tg_status status = tg_map_temporary_file(stream, &result->index);
    result->examples = (const void *)result->index.data;
    return status;
}

/* An end token stands only between documents, so the one after the last is left out. */
static tg_status join_parts(tokenizing *self, tg_tokens *tokens, tg_tokenized *result) {
    tg_mapped_part *parts = self->store.parts;
    size_t last = 0;
    for (size_t i = 0; i < self->division.part_count; i++) {
        if (parts[i].summary.has_items) last = i;
        result->kind = (tg_record_kind)parts[i].summary.kind;
        result->documents += parts[i].summary.documents;
        tokens->dropped_bytes += (size_t)parts[i].summary.all_dropped;
    }
    tg_status status = result->kind == TG_RECORD_TEXT ? TG_OK : write_index(self, result);
    for (size_t i = 0; status == TG_OK && i < self->division.part_count; i++) {
        const tg_part_summary *summary = &parts[i].summary;
        status = tg_tokens_add_mapped(
            tokens, tg_path_of_file(&self->division, self->division.parts[i].first_file),
            &parts[i].file, summary->tokens - (i == last && summary->has_end_token),
            summary->token_size);
    }
    return status;
}

static tg_status prepare(const tg_tokenizing *how, tokenizing *self) {
    if (tg_divide_files(self->list, &self->division) == TG_OK &&
        tg_choose_encoding_rules(how, &self->division, &self->rules) == TG_OK) {
        self->store.parts = tg_zeroed(self->division.part_count, sizeof *self->store.parts);
        self->is_missing = tg_zeroed(self->division.part_count, sizeof *self->is_missing);
    }
    tg_status status = tg_share_status(tg_error());
    if (status != TG_OK || !how->cache || self->division.part_count == 0) return status;
    return tg_open_cache_entry(&self->rules, &self->store);
}

tg_status tg_tokenize_files(const tg_tokenizing *how, const tg_file_list *list, tg_tokens *tokens,
                            tg_tokenized *result) {
    *result = (tg_tokenized){0};
    tg_scope scope = tg_scope_begin();
    tokenizing self = {.list = list};
    tg_status status = prepare(how, &self);
    if (status == TG_OK)
        status = self.store.folder ? use_cache(&self, &result->was_cached) : make_all_parts(&self);
    if (status == TG_OK) status = check_dropped_bytes(&self);
    /* Once all ranks are past this, they have mapped the files, and the folder may be moved. */
    if (status == TG_OK) tg_share_status(join_parts(&self, tokens, result));
    unmap_parts(&self);
    free(self.is_missing);
    free(self.store.parts);
    free(self.store.folder);
    tg_division_free(&self.division);
    return tg_scope_pass(scope);
}
