#include "tests/support/classifier.h"

enum { CHANNELS = 5, SIDE = 4, FEATURES = CHANNELS * (SIDE / 2) * (SIDE / 2) };

classifier classifier_new(uint64_t seed) {
    classifier model = {.generator = tg_generator_new(seed), .tape = tg_tape_new()};
    tg_shape shapes[] = {TG_SHAPE(CHANNELS, 1, 3, 3), TG_SHAPE(CHANNELS),
                         TG_SHAPE(CLASSIFIER_CLASSES, FEATURES), TG_SHAPE(CLASSIFIER_CLASSES)};
    for (int i = 0; i < CLASSIFIER_PARAMETERS; i++) {
        model.parameters[i] = tg_normal(model.generator, shapes[i], 0, 0.3, TG_F32);
        tg_set_trainable(model.parameters[i], true);
        for (int m = 0; m < 2; m++) model.moments[i][m] = tg_zeros(shapes[i], TG_F32);
    }
    return model;
}

void classifier_free(classifier *model) {
    tg_tape_free(model->tape);
    tg_generator_free(model->generator);
}

static tg_tensor *forward(classifier *model, tg_tensor *images) {
    tg_tensor *const *p = model->parameters;
    tg_tensor *maps = tg_max_pool2d(tg_gelu(tg_conv2d(images, p[0], p[1], NULL)), NULL);
    return tg_linear(tg_flatten(maps, 1), p[2], p[3]);
}

tg_tensor *classifier_step(classifier *model, tg_tensor *labels) {
    tg_tape_reset(model->tape);
    tg_tensor *images = tg_uniform(
        model->generator, TG_SHAPE(CLASSIFIER_BATCH, 1, SIDE + 2, SIDE + 2), -1, 1, TG_F32);
    if (!labels)
        labels = tg_random_integers(model->generator, TG_SHAPE(CLASSIFIER_BATCH), 0,
                                    CLASSIFIER_CLASSES, TG_I64);
    tg_tensor *loss = tg_cross_entropy(forward(model, images), labels);
    tg_gradients *gradients = tg_backward(model->tape, loss);

    tg_no_grad_begin();
    tg_tensor *one_if_finite = tg_add_scalar(tg_mul_scalar(loss, 0), 1);
    model->steps++;
    tg_adam_options options = tg_adamw_defaults(0.1 / (double)(10 + model->steps));
    for (int i = 0; i < CLASSIFIER_PARAMETERS; i++)
        tg_adam_update(model->parameters[i], tg_gradient(gradients, model->parameters[i]),
                       model->moments[i][0], model->moments[i][1], one_if_finite, model->steps,
                       &options);
    tg_no_grad_end();
    tg_realize(loss);
    return loss;
}

tg_status classifier_train(classifier *model, int steps) {
    tg_status status = TG_OK;
    for (int step = 0; step < steps && status == TG_OK; step++) {
        tg_scope scope = tg_scope_begin();
        classifier_step(model, NULL);
        status = tg_scope_end(scope);
    }
    return status;
}

static bool add_to_hash(uint64_t *hash, tg_tensor *tensor) {
    uint32_t words[CLASSIFIER_CLASSES * FEATURES];
    size_t count = (size_t)tg_numel(tensor);
    if (tg_read(tensor, words, count, TG_F32) != TG_OK) return false;
    for (size_t i = 0; i < count; i++) *hash = (*hash ^ words[i]) * 0x100000001B3;
    return true;
}

uint64_t classifier_fingerprint(classifier *model) {
    uint64_t hash = 1;
    for (int i = 0; i < CLASSIFIER_PARAMETERS; i++)
        if (!add_to_hash(&hash, model->parameters[i]) ||
            !add_to_hash(&hash, model->moments[i][0]) || !add_to_hash(&hash, model->moments[i][1]))
            return 0;
    return hash;
}
