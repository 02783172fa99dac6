/* Reading and checking a classifier's samples and labels, and fitting them to a model. None of this
 * uses tensors: it comes before the check that the job fits in memory, and a simulation, which
 * computes no values, still needs the true count of classes. */
#include "train/data/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "train/data/checksum.h"

enum { SYNTHETIC_SAMPLES = 4096, SYNTHETIC_MAX_BYTES = 64 << 20, MAX_IMAGE_CHANNELS = 4 };

/* The constants keep synthetic data from using the same random numbers as the initial weights, or
 * as the other part. */
tg_generator_state tg_synthetic_state(uint64_t seed, tg_data_part part) {
    return (tg_generator_state){
        .seed = seed ^ (part == TG_PART_TRAINING ? 0x53594e5448455449 : 0x48454c442d4f5554)};
}

size_t tg_dataset_row_size(const tg_dataset *dataset) {
    return (size_t)tg_element_count(dataset->sample) * tg_dtype_size(dataset->samples.dtype);
}

static void *make_array(tg_array *array, tg_shape shape, tg_dtype dtype) {
    *array = (tg_array){.shape = shape, .dtype = dtype, .count = (size_t)tg_element_count(shape)};
    array->data = array->allocation = tg_zeroed(array->count, tg_dtype_size(dtype));
    return array->allocation;
}

static void make_synthetic(tg_dataset *dataset, tg_data_part part, tg_classifier_sizes sizes,
                           uint64_t seed) {
    int64_t size = tg_element_count(sizes.sample), fitting = SYNTHETIC_MAX_BYTES / size + 1;
    int64_t count = fitting < SYNTHETIC_SAMPLES ? fitting : SYNTHETIC_SAMPLES;
    *dataset = (tg_dataset){.count = count, .sample = sizes.sample, .synthetic = true};
    uint8_t *samples = make_array(&dataset->samples, TG_SHAPE(count, size), TG_U8);
    int32_t *labels = make_array(&dataset->labels, TG_SHAPE(count), TG_I32);
    if (!samples || !labels) return;
    tg_generator_state state = tg_synthetic_state(seed, part);
    for (int64_t i = 0; i < count * size; i++)
        samples[i] = (uint8_t)tg_random_integer_at(state, 0, 256, i);
    state.calls++;
    for (int64_t i = 0; i < count; i++)
        labels[i] = (int32_t)tg_random_integer_at(state, 0, sizes.classes, i);
}

static void read_sample_shape(tg_dataset *dataset) {
    tg_shape stored = dataset->samples.shape;
    const int64_t *dims = stored.dims + 1;
    dataset->channels_last =
        stored.rank == 4 && dims[0] > MAX_IMAGE_CHANNELS && dims[2] <= MAX_IMAGE_CHANNELS;
    dataset->sample = (tg_shape){.rank = stored.rank - 1};
    memcpy(dataset->sample.dims, dims, sizeof *dims * (size_t)dataset->sample.rank);
    if (stored.rank == 1) dataset->sample = TG_SHAPE(1);
    if (stored.rank == 3) dataset->sample = TG_SHAPE(1, dims[0], dims[1]);
    if (dataset->channels_last) dataset->sample = TG_SHAPE(dims[2], dims[0], dims[1]);
}

/* Whether the element is finite as an f32, in which the model gets it. */
static bool is_finite_at(const tg_array *array, size_t index) {
    const uint16_t *halves = array->data;
    switch (array->dtype) {
    case TG_F32: return isfinite(((const float *)array->data)[index]);
    case TG_F64: return isfinite((float)((const double *)array->data)[index]);
    case TG_BF16: return (halves[index] & 0x7F80) != 0x7F80;
    default: return (halves[index] & 0x7C00) != 0x7C00;
    }
}

/* A NaN in a sample is refused at the start, because training might not show it: a ReLU can turn it
 * into 0 for the loss, while it still reaches the gradients. */
static void check_finite(const tg_dataset *dataset) {
    size_t index = 0;
    while (index < dataset->samples.count && is_finite_at(&dataset->samples, index)) index++;
    if (index < dataset->samples.count)
        tg_raise(TG_ERROR_DATA, "%s: sample %" PRId64 " holds a NaN or a value that is not finite",
                 dataset->files.samples, (int64_t)index / tg_element_count(dataset->sample));
}

static void read_samples(tg_dataset *dataset) {
    const char *path = dataset->files.samples;
    if (tg_array_load(path, dataset->files.parse, &dataset->samples) != TG_OK) return;
    if (dataset->samples.shape.rank == 0 || dataset->samples.count == 0) {
        tg_raise(TG_ERROR_FORMAT, "%s: there are no samples in an array of the shape %s", path,
                 tg_format_shape(dataset->samples.shape).text);
        return;
    }
    dataset->count = dataset->samples.shape.dims[0];
    read_sample_shape(dataset);
}

static tg_status check_label_shape(const tg_dataset *dataset, tg_shape shape) {
    if (shape.rank != 1 && (shape.rank != 2 || shape.dims[1] != 1))
        return tg_raise(TG_ERROR_FORMAT,
                        "%s: the labels have the shape %s; expected one class number per sample, "
                        "as a vector or a column",
                        dataset->files.labels, tg_format_shape(shape).text);
    if (shape.dims[0] != dataset->count)
        return tg_raise(
            TG_ERROR_FORMAT, "%s has %" PRId64 " samples, but %s has %" PRId64 " labels",
            dataset->files.samples, dataset->count, dataset->files.labels, shape.dims[0]);
    return TG_OK;
}

static void convert_labels(tg_dataset *dataset, const tg_array *stored) {
    int32_t *labels = make_array(&dataset->labels, TG_SHAPE((int64_t)stored->count), TG_I32);
    for (size_t row = 0; labels && row < stored->count; row++) {
        double label = tg_array_element(stored, row);
        if (!(label >= 0 && label < TG_MAX_CLASSES && label == floor(label))) {
            tg_raise(TG_ERROR_DATA,
                     "%s: the label %.15g in row %zu is out of range; classes are whole numbers "
                     "from 0 to at most %d",
                     dataset->files.labels, label, row, TG_MAX_CLASSES - 1);
            return;
        }
        labels[row] = (int32_t)label;
    }
}

static void read_labels(tg_dataset *dataset) {
    tg_array stored;
    if (tg_array_load(dataset->files.labels, dataset->files.parse, &stored) == TG_OK &&
        check_label_shape(dataset, stored.shape) == TG_OK)
        convert_labels(dataset, &stored);
    tg_array_free(&stored);
}

tg_status tg_dataset_open(const char *name, tg_data_part part, tg_classifier_sizes sizes,
                          uint64_t seed, tg_dataset *dataset) {
    *dataset = (tg_dataset){0};
    tg_scope scope = tg_scope_begin();
    if (strcmp(name, "synthetic") == 0) {
        if (part != TG_PART_TEST_IF_ANY) make_synthetic(dataset, part, sizes, seed);
    } else if (tg_find_data_files(name, part, &dataset->files) == TG_OK && dataset->files.samples) {
        read_samples(dataset);
        if (tg_error() == TG_OK) read_labels(dataset);
    }
    return tg_scope_pass(scope);
}

tg_status tg_dataset_check_samples(const tg_dataset *dataset) {
    tg_scope scope = tg_scope_begin();
    if (dataset->count > 0 && tg_dtype_is_float(dataset->samples.dtype)) check_finite(dataset);
    return tg_scope_pass(scope);
}

void tg_dataset_free(tg_dataset *dataset) {
    tg_data_checksum_free(dataset->checksum);
    tg_file_list_free(&dataset->list);
    tg_data_files_free(&dataset->files);
    tg_array_free(&dataset->samples);
    tg_array_free(&dataset->labels);
    for (int i = 0; i < dataset->source_count; i++) tg_source_free(&dataset->sources[i]);
    free(dataset->sources);
    tg_tokens_free(&dataset->tokens);
    *dataset = (tg_dataset){0};
}

tg_row_format tg_format_of_rows(const tg_dataset *corpus) {
    return (tg_row_format){&corpus->tokens, corpus->seq, corpus->vocabulary};
}

static bool have_same_tokens(const tg_tokens *a, const tg_tokens *b) {
    enum { AT_ONCE = 1024 };
    bool is_same = a->count == b->count;
    tg_scope scope = tg_scope_begin();
    for (int64_t first = 0; is_same && first < a->count; first += AT_ONCE) {
        int32_t ids[2][AT_ONCE];
        int64_t count = a->count - first < AT_ONCE ? a->count - first : AT_ONCE;
        is_same = tg_tokens_read(a, first, count, INT32_MAX, ids[0]) == TG_OK &&
                  tg_tokens_read(b, first, count, INT32_MAX, ids[1]) == TG_OK &&
                  memcmp(ids[0], ids[1], (size_t)count * sizeof **ids) == 0;
    }
    tg_scope_end(scope); /* A bad token is reported where it is used. */
    return is_same;
}

bool tg_dataset_equal(const tg_dataset *a, const tg_dataset *b) {
    if (a->seq > 0) return have_same_tokens(&a->tokens, &b->tokens);
    return a->samples.count == b->samples.count && a->samples.dtype == b->samples.dtype &&
           memcmp(a->samples.data, b->samples.data,
                  a->samples.count * tg_dtype_size(a->samples.dtype)) == 0;
}

static int64_t row_of_largest_label(const tg_dataset *dataset) {
    const int32_t *labels = dataset->labels.data;
    int64_t largest = 0;
    for (int64_t row = 1; row < dataset->count; row++)
        if (labels[row] > labels[largest]) largest = row;
    return largest;
}

/* One damaged label would silently add classes. Empty classes give it away, unless there are too
 * few samples to expect each class among them. */
static bool has_stray_label(int64_t samples, int64_t classes, int64_t occurring) {
    return samples >= 4 * occurring && classes - occurring > (occurring > 10 ? occurring : 10);
}

tg_status tg_dataset_sizes(const tg_dataset *dataset, tg_classifier_sizes *sizes) {
    const int32_t *labels = dataset->labels.data;
    int64_t row = row_of_largest_label(dataset), classes = labels[row] + 1, occurring = 0;
    bool *occurs = tg_zeroed((size_t)classes, sizeof *occurs);
    if (!occurs) return TG_ERROR_MEMORY;
    for (int64_t i = 0; i < dataset->count; i++) {
        occurring += !occurs[labels[i]];
        occurs[labels[i]] = true;
    }
    free(occurs);
    if (has_stray_label(dataset->count, classes, occurring))
        return tg_raise(
            TG_ERROR_DATA,
            "%s: the label %d in row %" PRId64 " looks out of range, as only %" PRId64
            " classes occur; if it is right, give --model a config.json with num_classes",
            dataset->files.labels, labels[row], row, occurring);
    *sizes = (tg_classifier_sizes){dataset->sample, classes < 2 ? 2 : classes};
    return TG_OK;
}

tg_status tg_dataset_fit(tg_dataset *dataset, tg_classifier_sizes sizes) {
    bool either_is_flat = dataset->sample.rank == 1 || sizes.sample.rank == 1;
    if (!tg_shape_equal(dataset->sample, sizes.sample) &&
        !(either_is_flat && tg_element_count(dataset->sample) == tg_element_count(sizes.sample)))
        return tg_raise(TG_ERROR_SHAPE, "%s: the samples have the shape %s, but the model takes %s",
                        dataset->files.samples, tg_format_shape(dataset->sample).text,
                        tg_format_shape(sizes.sample).text);
    dataset->sample = sizes.sample;

    int64_t row = row_of_largest_label(dataset);
    int32_t label = ((const int32_t *)dataset->labels.data)[row];
    if (label < sizes.classes) return TG_OK;
    return tg_raise(TG_ERROR_DATA,
                    "%s: the label %d in row %" PRId64 " is out of range for a model of %" PRId64
                    " classes",
                    dataset->files.labels, label, row, sizes.classes);
}
