/* Going through documents one by one, on the calling thread. */
#include <stdlib.h>
#include <string.h>

#include "train/data/tokenizing/encoding.h"

typedef struct {
    tg_document_visitor visit;
    void *context;
    tg_encoding_rules rules;
    tg_item_encoder encoder;
    tg_chunk_reader reader;
    tg_chunk chunk;
    tg_growing_bytes ids, trained;
} visiting;

/* All of a text is trained, and so is the end token after it. */
static bool complete_text(visiting *self, bool adds_end_token, tg_document *document) {
    size_t count = document->count + adds_end_token;
    int32_t *ids = tg_make_room(&self->ids, (count + 1) * sizeof *ids);
    bool *trained = tg_make_room(&self->trained, count + 1);
    if (!ids || !trained) return false;
    if (document->count > 0) memcpy(ids, document->ids, document->count * sizeof *ids);
    ids[document->count] = self->rules.end_token;
    for (size_t i = 0; i < count; i++) trained[i] = i > 0;
    document->ids = ids;
    document->trained = trained;
    document->count = count;
    return true;
}

/* These return whether to go on. */
static bool visit_item(visiting *self, const tg_chunk_item *item, bool is_last_document) {
    tg_document document = {0};
    if (tg_encode_item(&self->encoder, &self->chunk, item, &document) != TG_OK) return false;
    self->rules.kind = document.kind;
    self->encoder.takes_any_kind = false;
    bool adds_end_token = !is_last_document && tg_wants_end_token(&self->rules, item, &document);
    if (document.kind == TG_RECORD_TEXT && !complete_text(self, adds_end_token, &document))
        return false;
    return self->visit(self->context, self->rules.division->files[item->file].listed, item->line,
                       &document);
}

static bool visit_file(visiting *self, size_t file) {
    const tg_division *division = self->rules.division;
    const tg_chunk *chunk = &self->chunk;
    do {
        tg_read_chunk(&self->reader, &(tg_part){file, file + 1, .stretches = 1}, &self->chunk);
        bool ends_all =
            file + 1 == division->file_count && chunk->ends_part && chunk->failure.status == TG_OK;
        for (size_t i = 0; i < chunk->count; i++)
            if (!visit_item(self, &chunk->items[i], ends_all && i + 1 == chunk->count))
                return false;
        if (tg_raise_failure(&chunk->failure) != TG_OK) return false;
    } while (division->holds_records && !chunk->ends_part);
    return true;
}

tg_status tg_visit_documents(const tg_tokenizing *how, const tg_file_list *list,
                             tg_document_visitor visit, void *context) {
    tg_scope scope = tg_scope_begin();
    visiting self = {.visit = visit, .context = context};
    tg_division division;
    if (tg_divide_files(list, &division) == TG_OK &&
        tg_choose_encoding_rules(how, &division, &self.rules) == TG_OK &&
        tg_item_encoder_open(&self.rules, &self.encoder) == TG_OK) {
        self.encoder.takes_any_kind = true;
        self.reader = (tg_chunk_reader){.division = &division, .tokenizer = self.rules.tokenizer};
        for (size_t file = 0; file < division.file_count && visit_file(&self, file);) file++;
    }
    free(self.ids.data);
    free(self.trained.data);
    tg_chunk_free(&self.chunk);
    tg_chunk_reader_free(&self.reader);
    tg_item_encoder_free(&self.encoder);
    tg_division_free(&division);
    return tg_scope_pass(scope);
}
