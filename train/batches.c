#include "train/batches.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/ops.h>

#include "io/support.h"

/* Keeps the order apart from the initial weights, which draw from the seed itself. */
static const uint64_t shuffle_stream = 0x53485546464c4521;

int64_t tg_batches_per_epoch(const tg_batches *batches) {
    return (batches->dataset->count - 1) / batches->size + 1;
}

/* The samples of one batch. */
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

static int64_t row_at(const tg_batches *batches, span batch, int64_t index) {
    int64_t total = batches->dataset->count;
    if (batches->order != TG_ORDER_SHUFFLED) return (batch.first + index) % total;
    tg_generator_state state = {batches->seed ^ shuffle_stream, (uint64_t)batch.epoch};
    return tg_permutation_at(state, total, batch.first + index);
}

static tg_status reserve(tg_batches *batches, size_t sample_size, size_t label_size) {
    if (!batches->gathered_samples) {
        size_t capacity = (size_t)span_of(batches, 0).count;
        batches->gathered_samples = tg_zeroed(capacity, sample_size);
        batches->gathered_labels = tg_zeroed(capacity, label_size);
    }
    return batches->gathered_samples && batches->gathered_labels ? TG_OK : TG_ERROR_MEMORY;
}

static tg_status gather(tg_batches *batches, span batch) {
    const tg_dataset *dataset = batches->dataset;
    size_t row_size = tg_dataset_row_size(dataset);
    if (reserve(batches, row_size, sizeof(int32_t)) != TG_OK) return TG_ERROR_MEMORY;
    for (int64_t i = 0; i < batch.count; i++) {
        size_t row = (size_t)row_at(batches, batch, i);
        memcpy((char *)batches->gathered_samples + (size_t)i * row_size,
               (const char *)dataset->samples.data + row * row_size, row_size);
        batches->gathered_labels[i] = ((const int32_t *)dataset->labels.data)[row];
    }
    return TG_OK;
}

static tg_status gather_tokens(tg_batches *batches, span batch) {
    const tg_dataset *dataset = batches->dataset;
    int64_t seq = dataset->seq;
    size_t row_size = (size_t)seq * sizeof(int32_t);
    tg_status status = reserve(batches, row_size, row_size);
    int32_t *samples = batches->gathered_samples, *labels = batches->gathered_labels;
    for (int64_t i = 0; status == TG_OK && i < batch.count; i++, samples += seq, labels += seq) {
        int64_t first = row_at(batches, batch, i) * seq;
        status = tg_tokens_read(&dataset->tokens, first, 1, dataset->vocabulary, samples);
        if (status == TG_OK)
            status = tg_tokens_read(&dataset->tokens, first + 1, seq, dataset->vocabulary, labels);
        memcpy(samples + 1, labels, row_size - sizeof *labels);
    }
    return status;
}

static tg_shape with_rows(int64_t rows, tg_shape sample) {
    tg_shape shape = {sample.rank + 1, {rows}};
    memcpy(shape.dims + 1, sample.dims, sizeof(int64_t) * (size_t)sample.rank);
    return shape;
}

/* Converting in the graph leaves this thread only the stored bytes to copy. */
static tg_batch make_batch(const tg_dataset *dataset, const void *samples, const int32_t *labels,
                           int64_t count) {
    tg_dtype dtype = dataset->samples.dtype;
    tg_shape shape = with_rows(count, dataset->sample), stored = shape;
    if (dataset->channels_last) {
        stored = dataset->samples.shape;
        stored.dims[0] = count;
    }
    size_t elements = dataset->samples.count / (size_t)dataset->count * (size_t)count;
    tg_tensor *x = tg_from_array(samples, elements, stored, dtype);
    if (dtype != TG_F32) x = tg_cast(x, TG_F32);
    if (dtype == TG_U8) x = tg_mul_scalar(x, 1.0 / 255);
    if (dataset->channels_last) x = tg_reshape(tg_permute(x, TG_AXES(0, 3, 1, 2)), shape);
    return (tg_batch){x, tg_from_array(labels, (size_t)count, TG_SHAPE(count), TG_I32), count};
}

static tg_batch failed_batch(void) {
    return (tg_batch){tg_error_tensor(), tg_error_tensor(), 0};
}

static tg_batch token_batch(tg_batches *batches, span batch) {
    if (gather_tokens(batches, batch) != TG_OK) return failed_batch();
    tg_shape shape = TG_SHAPE(batch.count, batches->dataset->seq);
    size_t tokens = (size_t)tg_element_count(shape);
    return (tg_batch){tg_from_array(batches->gathered_samples, tokens, shape, TG_I32),
                      tg_from_array(batches->gathered_labels, tokens, shape, TG_I32), batch.count};
}

tg_batch tg_batch_at(tg_batches *batches, int64_t number) {
    const tg_dataset *dataset = batches->dataset;
    span batch = span_of(batches, number);
    if (dataset->seq > 0) return token_batch(batches, batch);
    if (batches->order != TG_ORDER_SHUFFLED && batch.count <= dataset->count - batch.first) {
        size_t offset = (size_t)batch.first * tg_dataset_row_size(dataset);
        return make_batch(dataset, (const char *)dataset->samples.data + offset,
                          (const int32_t *)dataset->labels.data + batch.first, batch.count);
    }
    if (gather(batches, batch) != TG_OK) return failed_batch();
    return make_batch(dataset, batches->gathered_samples, batches->gathered_labels, batch.count);
}

void tg_batches_free(tg_batches *batches) {
    free(batches->gathered_samples);
    free(batches->gathered_labels);
    *batches = (tg_batches){0};
}
