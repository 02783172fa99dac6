/* Batches as tensors whose rows are filled on demand (tg_from_rows), from arrays or from tokens. */
#include "train/data/batches.h"

#include <string.h>
#include <tilegrad/functional.h>
#include <tilegrad/ops.h>
#include <tilegrad/pieces.h>
#include <tilegrad/roles.h>

#include "io/mapping.h"
#include "train/data/checksum.h"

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
    int64_t lead;          /* the offset in tokens: 0 for the samples, and 1 for the labels */
} source;

/* Padding repeats the batch's last sample, so that it can fail only where that does. */
static int64_t row_at(const source *from, int64_t index) {
    if (index >= from->batch.count) index = from->batch.count - 1;
    const tg_batches *batches = &from->batches;
    int64_t total = batches->dataset->count;
    if (batches->order != TG_ORDER_SHUFFLED) return (from->batch.first + index) % total;
    tg_generator_state state = {batches->seed ^ shuffle_stream, (uint64_t)from->batch.epoch};
    return tg_permutation_at(state, total, from->batch.first + index);
}

static void ignore_padding(const source *from, int64_t first, int64_t count, int32_t *labels) {
    int64_t width = from->batches.dataset->seq > 0 ? from->batches.dataset->seq : 1;
    int64_t samples = from->batch.count > first ? from->batch.count - first : 0;
    for (int64_t i = samples * width; i < count * width; i++) labels[i] = TG_IGNORED_LABEL;
}

static tg_status fill_from_array(const void *context, int64_t first, int64_t count, void *data) {
    const source *from = context;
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
static tg_status check_token_files(const source *from, int64_t first, int64_t count) {
    const tg_tokens *tokens = &from->batches.dataset->tokens;
    if (tokens->shard_count <= (size_t)count)
        return tg_tokens_check_files(tokens, 0, tokens->count);
    int64_t seq = from->batches.dataset->seq;
    tg_status status = TG_OK;
    for (int64_t i = 0; status == TG_OK && i < count; i++)
        status = tg_tokens_check_files(tokens, row_at(from, first + i) * seq + from->lead, seq);
    return status;
}

static tg_status fill_from_tokens(const void *context, int64_t first, int64_t count, void *data) {
    const source *from = context;
    const tg_dataset *dataset = from->batches.dataset;
    int64_t seq = dataset->seq;
    tg_status status = TG_OK;
    for (int64_t i = 0; status == TG_OK && i < count; i++)
        status = tg_tokens_read(&dataset->tokens, row_at(from, first + i) * seq + from->lead, seq,
                                dataset->vocabulary, (int32_t *)data + i * seq);
    if (from->lead > 0) ignore_padding(from, first, count, data);
    if (status == TG_OK) status = check_token_files(from, first, count);
    return status == TG_OK ? tg_data_checksum_poll(dataset->checksum) : status;
}

static tg_shape with_rows(int64_t rows, tg_shape sample) {
    tg_shape shape = {sample.rank + 1, {rows}};
    memcpy(shape.dims + 1, sample.dims, sizeof(int64_t) * (size_t)sample.rank);
    return shape;
}

static tg_tensor *rows_of(source from, const tg_array *array, tg_shape shape) {
    from.array = array;
    return tg_from_rows(shape, array->dtype, fill_from_array, &from, sizeof from);
}

/* The conversion to f32, the scaling and the change of layout are ops of the step, so the workers
 * do them, and this thread only copies the stored bytes. */
static tg_batch array_batch(source from) {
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
                      from.batch.count};
}

static tg_tensor *tokens_of(source from, int64_t lead) {
    from.lead = lead;
    return tg_from_rows(TG_SHAPE(from.rows, from.batches.dataset->seq), TG_I32, fill_from_tokens,
                        &from, sizeof from);
}

static tg_batch batch_of(source from) {
    if (from.batches.dataset->seq == 0) return array_batch(from);
    tg_tensor *samples = tg_set_batch_axis(tokens_of(from, 0), 0);
    return (tg_batch){samples, tokens_of(from, 1), from.batch.count};
}

int64_t tg_samples_in_batch(const tg_batches *batches, int64_t number) {
    return span_of(batches, number).count;
}

tg_batch tg_batch_at(const tg_batches *batches, int64_t number) {
    source from = {.batches = *batches, .batch = span_of(batches, number)};
    from.rows = tg_has_short_batches(batches) ? from.batch.count : tg_rows_of_batches(batches);
    return batch_of(from);
}

tg_batch tg_slice_of_batch(const tg_batches *batches, int64_t number, int64_t first, int64_t rows) {
    span whole = span_of(batches, number);
    span slice = {whole.epoch, whole.first + first,
                  whole.count - first < rows ? whole.count - first : rows};
    return batch_of((source){.batches = *batches, .batch = slice, .rows = rows});
}
