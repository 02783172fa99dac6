/* The families mlp and cnn. Their parameters are conv1, conv2, ... and fc1, fc2, ..., in PyTorch's
 * shapes. */
#include <stdio.h>
#include <tilegrad/ops.h>

#include "io/array.h"
#include "io/json.h"
#include "nn/models/config.h"
#include "nn/models/families.h"

enum { MAX_KERNEL = 63 };

#define SHARED_KEYS                                                                                \
    "model_type", "tilegrad_config_version", "input_shape", "num_classes", "hidden_sizes"

static void add_layer(tg_module *sequence, const char *kind, size_t number, tg_module *layer) {
    char name[48];
    snprintf(name, sizeof name, "%s%zu", kind, number);
    tg_module_add_child(sequence, name, layer);
}

static int64_t flat_width(tg_shape shape) {
    int64_t width = tg_element_count(shape);
    if (width < 0)
        tg_raise(TG_ERROR_FORMAT, "the shape %s is too large", tg_format_shape(shape).text);
    return width;
}

static void read_sizes(tg_model *model) {
    const json_t *input =
        tg_config_sizes(model->config, "input_shape", NULL, TG_MAX_WIDTH, TG_MAX_RANK - 1);
    if (input) tg_json_to_shape(input, &model->sizes.sample);
    if (model->sizes.sample.rank == 0) tg_raise(TG_ERROR_FORMAT, "\"input_shape\" is empty");
    flat_width(model->sizes.sample);
    model->sizes.classes = tg_config_size(model->config, "num_classes", 0, TG_MAX_CLASSES);
}

/* Adds the fully connected layers that both models end with, and completes the module. */
static tg_status end_with_dense_layers(tg_model *model, tg_module *sequence, tg_shape input) {
    int64_t width = flat_width(input);
    const json_t *hidden =
        tg_config_sizes(model->config, "hidden_sizes", "[128]", TG_MAX_WIDTH, TG_MAX_LAYERS);
    size_t count = json_array_size(hidden);

    tg_module_add_child(sequence, "flatten", tg_flatten_layer(1));
    for (size_t i = 0; i < count; i++) {
        int64_t next = json_integer_value(json_array_get(hidden, i));
        add_layer(sequence, "fc", i + 1, tg_linear_layer(width, next, NULL));
        add_layer(sequence, "fc_relu", i + 1, tg_function_layer(tg_relu));
        width = next;
    }
    add_layer(sequence, "fc", count + 1, tg_linear_layer(width, model->sizes.classes, NULL));
    model->module = tg_module_end(sequence);
    return tg_error();
}

static tg_status build_mlp(tg_model *model) {
    tg_config_allow_only(model->config, (const char *[]){SHARED_KEYS, NULL});
    read_sizes(model);
    return end_with_dense_layers(model, tg_sequential_begin(), model->sizes.sample);
}

static void check_image(tg_shape image, size_t poolings) {
    if (image.rank != 3)
        tg_raise(TG_ERROR_SHAPE, "a cnn needs images of [channels, height, width], not %s",
                 tg_format_shape(image).text);
    else if (poolings > 62 || image.dims[1] >> poolings == 0 || image.dims[2] >> poolings == 0)
        tg_raise(TG_ERROR_SHAPE, "images of %s are too small for a cnn that halves them %zu times",
                 tg_format_shape(image).text, poolings);
}

static tg_status build_cnn(tg_model *model) {
    tg_config_allow_only(model->config,
                         (const char *[]){SHARED_KEYS, "channels", "kernel_size", NULL});
    read_sizes(model);
    const json_t *channels =
        tg_config_sizes(model->config, "channels", "[32, 64]", TG_MAX_WIDTH, TG_MAX_LAYERS);
    int64_t kernel = tg_config_size(model->config, "kernel_size", 3, MAX_KERNEL);
    if (kernel % 2 == 0) tg_raise(TG_ERROR_FORMAT, "\"kernel_size\" must be odd");
    tg_shape image = model->sizes.sample;
    check_image(image, json_array_size(channels));
    if (tg_error() != TG_OK) return tg_error();

    tg_conv2d_options same_size = tg_conv2d_defaults();
    same_size.padding[0] = same_size.padding[1] = (int)(kernel / 2);
    tg_module *sequence = tg_sequential_begin();
    for (size_t i = 0; i < json_array_size(channels); i++) {
        int64_t out = json_integer_value(json_array_get(channels, i));
        add_layer(sequence, "conv", i + 1,
                  tg_conv2d_layer(image.dims[0], out, TG_SHAPE(kernel), &same_size, NULL));
        add_layer(sequence, "conv_relu", i + 1, tg_function_layer(tg_relu));
        add_layer(sequence, "pool", i + 1, tg_max_pool2d_layer(NULL));
        image = TG_SHAPE(out, image.dims[1] / 2, image.dims[2] / 2);
    }
    return end_with_dense_layers(model, sequence, image);
}

const tg_family tg_family_mlp = {"mlp", build_mlp, {NULL}};
const tg_family tg_family_cnn = {"cnn", build_cnn, {NULL}};
