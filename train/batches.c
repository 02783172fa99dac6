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

static tg_status permute(tg_batches *batches, int64_t epoch) {
    if (batches->permutation.data && batches->permuted_epoch == epoch) return TG_OK;
    tg_array_free(&batches->permutation);
    batches->permuted_epoch = epoch;
    tg_generator *generator = tg_generator_new(0);
    if (!generator) return TG_ERROR_MEMORY;
    tg_generator_set_state(generator,
                           (tg_generator_state){batches->seed ^ shuffle_stream, (uint64_t)epoch});
    tg_tensor *permutation = tg_permutation(generator, batches->dataset->count);
    tg_generator_free(generator);
    return tg_array_from_tensor(permutation, &batches->permutation);
}

static tg_status gather(tg_batches *batches, int64_t first, int64_t count) {
    const tg_dataset *dataset = batches->dataset;
    size_t row_size = tg_dataset_row_size(dataset);
    if (!batches->gathered_samples) {
        bool fills = batches->order == TG_ORDER_ENDLESS || batches->size < dataset->count;
        size_t capacity = (size_t)(fills ? batches->size : dataset->count);
        batches->gathered_samples = tg_zeroed(capacity, row_size);
        batches->gathered_labels = tg_zeroed(capacity, sizeof(int32_t));
    }
    if (!batches->gathered_samples || !batches->gathered_labels) return TG_ERROR_MEMORY;
    const int64_t *permutation = batches->permutation.data;
    for (int64_t i = 0; i < count; i++) {
        size_t row = (size_t)(permutation ? permutation[first + i] : (first + i) % dataset->count);
        memcpy(batches->gathered_samples + (size_t)i * row_size,
               (const char *)dataset->samples.data + row * row_size, row_size);
        batches->gathered_labels[i] = ((const int32_t *)dataset->labels.data)[row];
    }
    return TG_OK;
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

tg_batch tg_batch_at(tg_batches *batches, int64_t number) {
    const tg_dataset *dataset = batches->dataset;
    int64_t per_epoch = tg_batches_per_epoch(batches), count = batches->size;
    int64_t first = number % per_epoch * count;
    if (batches->order == TG_ORDER_ENDLESS)
        first = number % dataset->count * (count % dataset->count) % dataset->count;
    else if (count > dataset->count - first)
        count = dataset->count - first;

    bool shuffled = batches->order == TG_ORDER_SHUFFLED;
    if (!shuffled && first + count <= dataset->count) {
        size_t offset = (size_t)first * tg_dataset_row_size(dataset);
        return make_batch(dataset, (const char *)dataset->samples.data + offset,
                          (const int32_t *)dataset->labels.data + first, count);
    }
    if (shuffled && permute(batches, number / per_epoch) != TG_OK) return failed_batch();
    if (gather(batches, first, count) != TG_OK) return failed_batch();
    return make_batch(dataset, batches->gathered_samples, batches->gathered_labels, count);
}

void tg_batches_free(tg_batches *batches) {
    tg_array_free(&batches->permutation);
    free(batches->gathered_samples);
    free(batches->gathered_labels);
    *batches = (tg_batches){0};
}
