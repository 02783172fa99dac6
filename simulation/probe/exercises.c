/* The models that the probe trains. This file is an ordinary program on the public API: it makes
 * work to measure, and nothing in the simulator depends on which ops that work has. */
#include "simulation/probe/exercises.h"

#include <stdio.h>
#include <tilegrad/ops.h>
#include <tilegrad/transformer.h>

enum { SIDE = 32, COLOURS = 3, CLASSES = 16, TOKENS = 1024, CONTEXT = 320, HEAD_SIZE = 64 };

static tg_tensor *labels(tg_shape shape, int64_t classes) {
    return tg_random_integers(NULL, shape, 0, classes, TG_I32);
}

static tg_module *dense_model(const tg_exercise *self) {
    tg_module *model = tg_sequential_begin();
    for (int layer = 0; layer < self->layers; layer++) {
        char name[16];
        snprintf(name, sizeof name, "%d", layer);
        tg_module_add_child(model, name,
                            TG_SEQUENTIAL(tg_linear_layer(self->width, 3 * self->width, NULL),
                                          tg_function_layer(tg_gelu_tanh),
                                          tg_linear_layer(3 * self->width, self->width, NULL)));
    }
    return tg_module_end(model);
}

static tg_tensor *dense_loss(const tg_exercise *self, tg_module *model, int64_t batch) {
    tg_tensor *x = tg_uniform(NULL, TG_SHAPE(batch, self->width), -1, 1, self->dtype);
    return tg_mean_squared_error(tg_forward(model, x), x);
}

static tg_module *convolution(int64_t in, int64_t out) {
    tg_conv2d_options same_size = tg_conv2d_defaults();
    same_size.padding[0] = same_size.padding[1] = 1;
    return TG_SEQUENTIAL(tg_conv2d_layer(in, out, TG_SHAPE(3), &same_size, NULL),
                         tg_function_layer(tg_relu), tg_max_pool2d_layer(NULL));
}

static tg_module *image_model(const tg_exercise *self) {
    int64_t features = 2 * self->width * (SIDE / 4) * (SIDE / 4);
    return TG_SEQUENTIAL(convolution(COLOURS, self->width),
                         convolution(self->width, 2 * self->width), tg_flatten_layer(1),
                         tg_linear_layer(features, CLASSES, NULL));
}

static tg_tensor *image_loss(const tg_exercise *self, tg_module *model, int64_t batch) {
    tg_tensor *x = tg_uniform(NULL, TG_SHAPE(batch, COLOURS, SIDE, SIDE), 0, 1, self->dtype);
    return tg_cross_entropy(tg_forward(model, x), labels(TG_SHAPE(batch), CLASSES));
}

static tg_module *text_model(const tg_exercise *self) {
    tg_attention_layer_options settings = tg_attention_layer_defaults();
    settings.causal = true;
    return TG_SEQUENTIAL(tg_embedding_layer(TOKENS, self->width, NULL),
                         tg_layer_norm_layer(TG_SHAPE(self->width), 1e-5, NULL),
                         tg_attention_layer(self->width, self->width / HEAD_SIZE, &settings, NULL),
                         tg_rms_norm_layer(TG_SHAPE(self->width), 1e-5, NULL));
}

static tg_tensor *text_loss(const tg_exercise *self, tg_module *model, int64_t batch) {
    (void)self;
    tg_tensor *x = tg_forward(model, labels(TG_SHAPE(batch, CONTEXT), TOKENS));
    /* Small logits, since large ones would end in denormal numbers, which are slow. */
    return tg_linear_cross_entropy(tg_mul_scalar(x, 0.05), tg_module_tensor(model, "0.weight"),
                                   labels(TG_SHAPE(batch, CONTEXT), TOKENS), NULL);
}

void tg_record_reference_ops(tg_tensor *results[TG_REFERENCE_OPS]) {
    tg_tensor *x = tg_ones(TG_SHAPE(2, 2), TG_F32);
    results[0] = tg_matmul(x, x);
    results[1] = tg_add(x, x);
}

const tg_exercise tg_exercises[] = {
    {dense_model, dense_loss, .batch = 512, .width = 512, .layers = 1, .dtype = TG_F32},
    {dense_model, dense_loss, .batch = 512, .width = 512, .layers = 1, .dtype = TG_BF16},
    {dense_model, dense_loss, .batch = 2048, .width = 128, .layers = 3, .dtype = TG_F32},
    {dense_model, dense_loss, .batch = 32, .width = 1024, .layers = 1, .dtype = TG_F32},
    {dense_model, dense_loss, .batch = 16, .width = 16, .layers = 8, .dtype = TG_F32},
    {image_model, image_loss, .batch = 48, .width = 32, .dtype = TG_F32},
    {text_model, text_loss, .batch = 4, .width = 256, .dtype = TG_F32},
    {0}};
