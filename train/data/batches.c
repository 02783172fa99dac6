/* Batches as tensors whose rows are filled on demand (tg_from_rows), from arrays or from tokens. */
#include "train/data/batches.h"

#include <string.h>
#include <tilegrad/functional.h>
#include <tilegrad/ops.h>
#include <tilegrad/pieces.h>
#include <tilegrad/roles.h>

#include "io/mapping.h"
#include "train/data/checksum.h"
#include "train/data/mixing.h"

/* Mixed into the seed, so that the shuffle does not use the same random numbers as the initial
 * weights. */
static const uint64_t shuffle_stream = 0x53485546464c4521;

int64_t tg_batches_per_epoch(const tg_batches *batches) {
    return (batches->dataset->count - 1) / batches->size + 1;
}

int64_t tg_rows_of_batches(const tg_batches *batches) {
    bool is_full = batches->order == TG_ORDER_ENDLESS || batches->dataset->count >= batches->size;
    return is_full ? batches->size : batches->dataset->count;
}

bool tg_has_short_batches(const tg_batches *batches) {
    return batches->dataset->seq == 0 && batches->order != TG_ORDER_ENDLESS &&
           batches->dataset->count % tg_rows_of_batches(batches) != 0;
}

/* The samples of one batch, as positions in its epoch's order. */
typedef struct {
    int64_t epoch, first, count;
} span;

static span span_of(const tg_batches *batches, int64_t number) {
    int64_t total = batches->dataset->count, size = batches->size;
    if (batches->order == TG_ORDER_ENDLESS)
        return (span){0, number % total * (size % total) % total, size};
    int64_t per_epoch = tg_batches_per_epoch(batches), first = number % per_epoch * size;
    return (span){number / per_epoch, first, size < total - first ? size : total - first};
}

/* The context of the callbacks that fill rows: all that is needed to read any sample of one
 * batch. */
typedef struct {
    tg_batches batches;
    span batch;
    int64_t rows;          /* those past the batch's count are padding */
    const tg_array *array; /* a classifier's samples or labels */
    tg_row_part part;      /* of a corpus's rows */
} row_source;

static int64_t in_order(const tg_batches *batches, uint64_t stream, int64_t pass, int64_t count,
                        int64_t index) {
    if (batches->order != TG_ORDER_SHUFFLED) return index % count;
    tg_generator_state state = {batches->seed ^ (shuffle_stream + stream), (uint64_t)pass};
    return tg_permutation_at(state, count, index);
}

/* Padding repeats the batch's last sample, so that it can fail only where that does. */
static int64_t place_in_epoch(const row_source *from, int64_t index) {
    return from->batch.first + (index < from->batch.count ? index : from->batch.count - 1);
}

static int64_t row_at(const row_source *from, int64_t index) {
    return in_order(&from->batches, 0, from->batch.epoch, from->batches.dataset->count,
                    place_in_epoch(from, index));
}

typedef struct {
    const tg_source *source;
    int64_t row;
} corpus_row;

static corpus_row corpus_row_at(const row_source *from, int64_t index) {
    const tg_batches *batches = &from->batches;
    const tg_source *source = batches->dataset->sources;
    if (batches->mix) {
        tg_turn turn = tg_turn_at(batches->mix, from->batch.epoch * batches->dataset->count +
                                                    place_in_epoch(from, index));
        source += turn.source;
        return (corpus_row){source, in_order(batches, 1 + (uint64_t)turn.source,
                                             turn.earlier / source->rows, source->rows,
                                             turn.earlier % source->rows)};
    }
    int64_t row = row_at(from, index);
    for (; row >= source->rows; source++) row -= source->rows;
    return (corpus_row){source, row};
}

static void ignore_padding(const row_source *from, int64_t first, int64_t count, int32_t *labels) {
    int64_t width = from->batches.dataset->seq > 0 ? from->batches.dataset->seq : 1;
    int64_t samples = from->batch.count > first ? from->batch.count - first : 0;
    for (int64_t i = samples * width; i < count * width; i++) labels[i] = TG_IGNORED_LABEL;
}

static tg_status fill_from_array(const void *context, int64_t first, int64_t count, void *data) {
    const row_source *from = context;
    size_t size = from->array->count / (size_t)from->batches.dataset->count *
                  tg_dtype_size(from->array->dtype);
    for (int64_t i = 0; i < count; i++)
        memcpy((char *)data + (size_t)i * size,
               (const char *)from->array->data + (size_t)row_at(from, first + i) * size, size);
    if (from->array == &from->batches.dataset->labels) ignore_padding(from, first, count, data);
    tg_status status = tg_file_check(from->array->file, TG_WATCH_PATH);
    return status == TG_OK ? tg_data_checksum_poll(from->batches.dataset->checksum) : status;
}

/* Fails if a token file has changed since it was mapped. Each file costs a system call, so this
 * checks either all files or the file of each row, whichever are fewer. */
static tg_status check_token_files(const row_source *from, int64_t first, int64_t count) {
    const tg_tokens *tokens = &from->batches.dataset->tokens;
    if (tokens->shard_count <= (size_t)count)
        return tg_tokens_check_files(tokens, 0, tokens->count);
    tg_status status = TG_OK;
    for (int64_t i = 0; status == TG_OK && i < count; i++) {
        corpus_row at = corpus_row_at(from, first + i);
        status = tg_check_files_of_row(at.source, tg_format_of_rows(from->batches.dataset), at.row);
    }
    return status;
}

static tg_status fill_from_tokens(const void *context, int64_t first, int64_t count, void *data) {
    const row_source *from = context;
    const tg_dataset *dataset = from->batches.dataset;
    tg_status status = TG_OK;
    for (int64_t i = 0; status == TG_OK && i < count; i++) {
        corpus_row at = corpus_row_at(from, first + i);
        status = tg_read_row(at.source, tg_format_of_rows(dataset), at.row, from->part,
                             (int32_t *)data + i * dataset->seq);
    }
    if (from->part == TG_ROW_LABELS) ignore_padding(from, first, count, data);
    if (status == TG_OK) status = check_token_files(from, first, count);
    return status == TG_OK ? tg_data_checksum_poll(dataset->checksum) : status;
}

static tg_shape with_rows(int64_t rows, tg_shape sample) {
    tg_shape shape = {sample.rank + 1, {rows}};
    memcpy(shape.dims + 1, sample.dims, sizeof(int64_t) * (size_t)sample.rank);
    return shape;
}

static tg_tensor *rows_of(row_source from, const tg_array *array, tg_shape shape) {
    from.array = array;
    return tg_from_rows(shape, array->dtype, fill_from_array, &from, sizeof from);
}

/* The conversion to f32, the scaling and the change of layout are ops of the step, so the workers
 * do them, and this thread only copies the stored bytes. */
static tg_batch array_batch(row_source from) {
    const tg_dataset *dataset = from.batches.dataset;
    int64_t count = from.rows;
    tg_dtype dtype = dataset->samples.dtype;
    tg_shape shape = with_rows(count, dataset->sample), stored = shape;
    if (dataset->channels_last) {
        stored = dataset->samples.shape;
        stored.dims[0] = count;
    }
    tg_tensor *x = rows_of(from, &dataset->samples, stored);
    if (dtype != TG_F32) x = tg_cast(x, TG_F32);
    if (dtype == TG_U8) x = tg_mul_scalar(x, 1.0 / 255);
    if (dataset->channels_last) x = tg_reshape(tg_permute(x, TG_AXES(0, 3, 1, 2)), shape);
    return (tg_batch){tg_set_batch_axis(x, 0), rows_of(from, &dataset->labels, TG_SHAPE(count)),
                      from.batch.count, NULL};
}

static tg_tensor *tokens_of(row_source from, tg_row_part part) {
    from.part = part;
    return tg_from_rows(TG_SHAPE(from.rows, from.batches.dataset->seq), TG_I32, fill_from_tokens,
                        &from, sizeof from);
}

static tg_batch batch_of(row_source from) {
    if (from.batches.dataset->seq == 0) return array_batch(from);
    tg_tensor *samples = tg_set_batch_axis(tokens_of(from, TG_ROW_INPUTS), 0);
    return (tg_batch){samples, tokens_of(from, TG_ROW_LABELS), from.batch.count,
                      from.batches.dataset->is_packed ? tokens_of(from, TG_ROW_FIRST_KEYS) : NULL};
}

int64_t tg_samples_in_batch(const tg_batches *batches, int64_t number) {
    return span_of(batches, number).count;
}

tg_token_counts tg_tokens_in_batch(const tg_batches *batches, int64_t number) {
    row_source from = {.batches = *batches, .batch = span_of(batches, number)};
    int64_t all = from.batch.count * batches->dataset->seq;
    if (!batches->dataset->is_packed) return (tg_token_counts){all, all};
    tg_token_counts counts = {0};
    for (int64_t i = 0; i < from.batch.count; i++) {
        corpus_row at = corpus_row_at(&from, i);
        tg_token_counts own = tg_count_row(at.source, tg_format_of_rows(batches->dataset), at.row);
        counts.tokens += own.tokens;
        counts.trained += own.trained;
    }
    return counts;
}

/* Only packed rows differ in their counts, and without a mix, each whole epoch has them all. */
int64_t tg_tokens_before_batch(const tg_batches *batches, int64_t number) {
    const tg_dataset *dataset = batches->dataset;
    if (batches->order == TG_ORDER_ENDLESS) return number * batches->size * dataset->seq;
    span next = span_of(batches, number);
    if (!dataset->is_packed) return (next.epoch * dataset->count + next.first) * dataset->seq;
    int64_t epochs = batches->mix ? 0 : next.epoch, tokens = epochs * dataset->counts.tokens;
    for (int64_t i = epochs * tg_batches_per_epoch(batches); i < number; i++)
        tokens += tg_tokens_in_batch(batches, i).tokens;
    return tokens;
}

tg_batch tg_batch_at(const tg_batches *batches, int64_t number) {
    row_source from = {.batches = *batches, .batch = span_of(batches, number)};
    from.rows = tg_has_short_batches(batches) ? from.batch.count : tg_rows_of_batches(batches);
    return batch_of(from);
}

tg_batch tg_slice_of_batch(const tg_batches *batches, int64_t number, int64_t first, int64_t rows) {
    span whole = span_of(batches, number);
    span slice = {whole.epoch, whole.first + first,
                  whole.count - first < rows ? whole.count - first : rows};
    return batch_of((row_source){.batches = *batches, .batch = slice, .rows = rows});
}
