/* Rewriting a passage. Nothing is copied until the first change. */
#include "io/tokenizer/passage.h"

#include <stdlib.h>

#include "io/tokenizer/unicode.h"

tg_passage tg_whole_passage(tg_bytes text) {
    size_t leading = text.size > 0 ? tg_character_size(text.data[0]) : 0;
    return (tg_passage){text.data, text.size, .leading = leading};
}

void tg_rewrite_begin(tg_rewriter *self, tg_passage source, bool keeps_origins) {
    self->source = source;
    self->done = self->leading = self->text.size = self->origins.size = 0;
    self->keeps_origins = keeps_origins;
    self->has_changes = false;
}

/* Notes the origins of `count` new bytes: those of the source's bytes from `at` on, a `step` apart.
 */
static tg_status note_origins(tg_rewriter *self, size_t count, size_t at, size_t step) {
    if (!self->keeps_origins) return TG_OK;
    size_t *origins = tg_buffer_extend(&self->origins, count * sizeof *origins);
    if (!origins) return TG_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) origins[i] = tg_passage_origin(&self->source, at + i * step);
    return TG_OK;
}

static tg_status copy_until(tg_rewriter *self, size_t end) {
    size_t done = self->done, leading = self->source.leading;
    if (done < leading) self->leading += (end < leading ? end : leading) - done;
    tg_status status = tg_buffer_append(&self->text, self->source.data + done, end - done);
    return status == TG_OK ? note_origins(self, end - done, done, 1) : status;
}

tg_status tg_rewrite(tg_rewriter *self, size_t from, size_t to, tg_bytes text) {
    tg_status status = copy_until(self, from);
    if (status == TG_OK) status = tg_buffer_append(&self->text, text.data, text.size);
    if (from < self->source.leading) self->leading += text.size;
    self->done = to;
    self->has_changes = true;
    return status == TG_OK ? note_origins(self, text.size, from, 0) : status;
}

tg_status tg_rewrite_end(tg_rewriter *self, tg_passage *result) {
    *result = self->source;
    if (!self->has_changes) return TG_OK;
    tg_status status = copy_until(self, self->source.size);
    if (status == TG_OK) status = note_origins(self, 1, self->source.size, 0);
    if (status == TG_OK)
        *result = (tg_passage){self->text.data, self->text.size, self->leading,
                               self->keeps_origins ? self->origins.data : NULL, result->start};
    return status;
}

void tg_rewriter_free(tg_rewriter *self) {
    free(self->text.data);
    free(self->origins.data);
}
