/* Cutting a source into rows, and reading them. */
#include "train/data/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <tilegrad/functional.h>

#include "io/support.h"

/* At least one is held out and one is kept, if there are two. */
static int64_t count_held_out(int64_t count, double share) {
    if (share == 0 || count < 2) return 0;
    return (int64_t)fmin(fmax(round(share * (double)count), 1), (double)(count - 1));
}

tg_status tg_refuse_empty_source(const char *name) {
    return tg_raise(TG_ERROR_DATA, "%s is empty: it has no record, text or token", name);
}

static tg_status cut_stream(tg_source *self, int64_t seq, double share, bool is_held_out) {
    if (self->token_count == 0) return tg_refuse_empty_source(self->name);
    if (self->token_count <= seq)
        return tg_raise(TG_ERROR_DATA,
                        "%s is shorter than one sample: it has %" PRId64
                        " tokens, and --seq %" PRId64 " needs %" PRId64,
                        self->name, self->token_count, seq, seq + 1);
    int64_t rows = (self->token_count - 1) / seq, held = count_held_out(rows, share);
    self->first_row = is_held_out ? rows - held : 0;
    self->rows = is_held_out ? held : rows - held;
    self->counts = (tg_token_counts){self->rows * seq, self->rows * seq};
    return TG_OK;
}

static int compare_checksums(const void *first, const void *second) {
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

/* The examples with checksums below the result are held out. That is a fair sample however the file
 * is sorted, and an example that is there twice is never on both sides. */
static int64_t bound_of_held_out(const tg_source *self, double share) {
    size_t count = 0;
    uint32_t *sums = share > 0 ? tg_zeroed((size_t)self->documents.documents, sizeof *sums) : NULL;
    for (int64_t i = 0; sums && i < self->documents.documents; i++)
        if (self->documents.examples[i].trained > 0)
            sums[count++] = self->documents.examples[i].checksum;
    int64_t held = count_held_out((int64_t)count, share), bound = 0;
    if (sums && held > 0) {
        qsort(sums, count, sizeof *sums, compare_checksums);
        bound = (int64_t)sums[held - 1] + (sums[held - 1] < sums[count - 1]);
    }
    free(sums);
    return bound;
}

static int32_t places_of(const tg_example *example, int64_t seq) {
    return example->length - 1 < seq ? example->length - 1 : (int32_t)seq;
}

static tg_status read_marked(const tg_source *self, tg_row_format format, int64_t first,
                             int64_t count, int32_t *values) {
    return tg_tokens_read(format.tokens, self->first_token + first, count, INT32_MAX, values);
}

/* Of an example that is cut, only the trained tokens before the cut count. */
static int64_t count_trained(const tg_source *self, tg_row_format format,
                             const tg_example *example) {
    enum { AT_ONCE = 1024 };
    if (example->length - 1 <= format.seq) return example->trained;
    int64_t trained = 0;
    for (int64_t done = 0; done < format.seq; done += AT_ONCE) {
        int32_t values[AT_ONCE];
        int64_t count = format.seq - done < AT_ONCE ? format.seq - done : AT_ONCE;
        if (read_marked(self, format, example->first + 1 + done, count, values) != TG_OK) break;
        for (int64_t i = 0; i < count; i++) trained += !(values[i] & TG_UNTRAINED_BIT);
    }
    return trained;
}

/* The places that the example takes in a row, which are none if it is left out. */
static int32_t admit(tg_source *self, tg_row_format format, const tg_example *example) {
    if (example->trained > 0 && example->length - 1 > format.seq) {
        if (self->too_long++ == 0) self->first_too_long = example;
        if (!self->cuts_long) return 0;
    }
    int64_t trained = count_trained(self, format, example);
    if (trained == 0) {
        if (self->untrained++ == 0) self->first_untrained = example;
        return 0;
    }
    self->counts.tokens += places_of(example, format.seq);
    self->counts.trained += trained;
    return places_of(example, format.seq);
}

static void refuse_long(const tg_source *self, int64_t seq) {
    const tg_example *first = self->first_too_long;
    tg_raise(TG_ERROR_DATA,
             "%s: line %" PRId64 ": the example has %" PRId32 " tokens, too many for --seq %" PRId64
             ". In all, %" PRId64 " of %" PRId64
             " are too long, and the longest needs --seq %" PRId32
             ". Give that if the model's context allows, or --too-long skip, or --too-long cut",
             self->list.files[first->file].path, first->line, first->length, seq, self->too_long,
             self->documents.documents, self->longest - 1);
}

static void refuse_untrained(const tg_source *self, int64_t seq) {
    if (self->too_long > 0)
        tg_raise(TG_ERROR_DATA, "%s has no trained token in an example that fits --seq %" PRId64,
                 self->name, seq);
    else
        tg_raise(TG_ERROR_DATA,
                 "%s has no trained token, since no example has an answer of the assistant's; "
                 "--train-on all trains on the prompts too",
                 self->name);
}

static tg_status pack(tg_source *self, tg_row_format format, const tg_data_options *options,
                      bool is_held_out) {
    int64_t count = self->documents.documents;
    if (count >= INT32_MAX)
        return tg_raise(TG_ERROR_DATA, "%s is past the limit of %d examples in one source",
                        self->name, INT32_MAX - 1);
    tg_scope scope = tg_scope_begin();
    self->cuts_long = options->too_long == TG_LONG_CUT;
    int64_t bound = bound_of_held_out(self, options->held_out);
    int32_t *places = tg_zeroed((size_t)count, sizeof *places);
    for (int64_t i = 0; places && i < count; i++) {
        const tg_example *example = &self->documents.examples[i];
        if ((example->checksum < bound) == is_held_out) places[i] = admit(self, format, example);
    }
    tg_file_forget(self->documents.index);
    if (self->too_long > 0 && options->too_long == TG_LONG_REFUSED) refuse_long(self, format.seq);
    if (self->counts.trained == 0 && !is_held_out) refuse_untrained(self, format.seq);
    if (tg_error() == TG_OK)
        tg_pack_examples(places, (int32_t)count, (int32_t)format.seq, &self->packing);
    self->rows = self->packing.rows;
    free(places);
    return tg_scope_pass(scope);
}

tg_status tg_cut_source(tg_source *source, tg_row_format format, const tg_data_options *options,
                        bool is_held_out) {
    return source->documents.examples
               ? pack(source, format, options, is_held_out)
               : cut_stream(source, format.seq, options->held_out, is_held_out);
}

static tg_status read_example(const tg_source *self, tg_row_format format,
                              const tg_example *example, tg_row_part part, int32_t *values) {
    int32_t count = places_of(example, format.seq);
    bool has_labels = part == TG_ROW_LABELS;
    tg_status status = read_marked(self, format, example->first + has_labels, count, values);
    for (int32_t i = 0; status == TG_OK && i < count; i++)
        values[i] = has_labels && values[i] & TG_UNTRAINED_BIT
                        ? TG_IGNORED_LABEL
                        : values[i] & ~(TG_UNTRAINED_BIT | TG_FIRST_TOKEN_BIT);
    return status;
}

/* Each token of padding is an example of its own, which gives attention the least work. */
static tg_status read_packed_row(const tg_source *self, tg_row_format format, int64_t row,
                                 tg_row_part part, int32_t *values) {
    const tg_packing *packing = &self->packing;
    tg_status status = TG_OK;
    int32_t place = 0;
    for (int32_t i = packing->starts[row]; i < packing->starts[row + 1] && status == TG_OK; i++) {
        const tg_example *example = &self->documents.examples[packing->examples[i]];
        int32_t count = places_of(example, format.seq);
        if (count < 1 || count > format.seq - place)
            return tg_raise(TG_ERROR_IO, "the tokens of %s were changed while in use", self->name);
        if (part == TG_ROW_FIRST_KEYS)
            for (int32_t k = 0; k < count; k++) values[place + k] = place;
        else
            status = read_example(self, format, example, part, values + place);
        place += count;
    }
    for (; place < format.seq; place++)
        values[place] = part == TG_ROW_INPUTS   ? 0
                        : part == TG_ROW_LABELS ? TG_IGNORED_LABEL
                                                : place;
    return status;
}

static int64_t first_token_of(const tg_source *stream, int64_t seq, int64_t row) {
    return stream->first_token + (stream->first_row + row) * seq;
}

tg_status tg_read_row(const tg_source *source, tg_row_format format, int64_t row, tg_row_part part,
                      int32_t *values) {
    if (source->documents.examples) return read_packed_row(source, format, row, part, values);
    if (part != TG_ROW_FIRST_KEYS)
        return tg_tokens_read(format.tokens,
                              first_token_of(source, format.seq, row) + (part == TG_ROW_LABELS),
                              format.seq, format.vocabulary, values);
    for (int64_t i = 0; i < format.seq; i++) values[i] = 0;
    return TG_OK;
}

tg_token_counts tg_count_row(const tg_source *source, tg_row_format format, int64_t row) {
    if (!source->documents.examples) return (tg_token_counts){format.seq, format.seq};
    const tg_packing *packing = &source->packing;
    tg_token_counts counts = {0};
    for (int32_t i = packing->starts[row]; i < packing->starts[row + 1]; i++) {
        const tg_example *example = &source->documents.examples[packing->examples[i]];
        counts.tokens += places_of(example, format.seq);
        counts.trained += count_trained(source, format, example);
    }
    return counts;
}

tg_status tg_check_files_of_row(const tg_source *source, tg_row_format format, int64_t row) {
    if (!source->documents.examples)
        return tg_tokens_check_files(format.tokens, first_token_of(source, format.seq, row),
                                     format.seq + 1);
    const tg_packing *packing = &source->packing;
    tg_status status = TG_OK;
    for (int32_t i = packing->starts[row]; i < packing->starts[row + 1] && status == TG_OK; i++) {
        const tg_example *example = &source->documents.examples[packing->examples[i]];
        status = tg_tokens_check_files(format.tokens, source->first_token + example->first,
                                       example->length);
    }
    return status;
}

void tg_source_free(tg_source *source) {
    tg_file_list_free(&source->list);
    tg_file_unmap(&source->documents.index);
    tg_packing_free(&source->packing);
}
