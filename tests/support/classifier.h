/* A small convolutional classifier trained with AdamW on random images, for tests that need a real
 * step: every kind of op, a backward pass and updates in place. It uses no assertion and no scratch
 * memory, so any thread may train one. */
#ifndef TG_TESTS_SUPPORT_CLASSIFIER_H
#define TG_TESTS_SUPPORT_CLASSIFIER_H

#include <tilegrad/tilegrad.h>

enum { CLASSIFIER_BATCH = 7, CLASSIFIER_CLASSES = 4, CLASSIFIER_PARAMETERS = 4 };

typedef struct {
    tg_generator *generator;
    tg_tape *tape;
    tg_tensor *parameters[CLASSIFIER_PARAMETERS];
    tg_tensor *moments[CLASSIFIER_PARAMETERS][2];
    int64_t steps;
} classifier;

/* Its tensors belong to the innermost scope. */
classifier classifier_new(uint64_t seed);
void classifier_free(classifier *model);

/* Submits one step and returns its loss. NULL labels are drawn at random. */
tg_tensor *classifier_step(classifier *model, tg_tensor *labels);

/* Each step gets a scope. Does not wait. */
tg_status classifier_train(classifier *model, int steps);

/* A hash of every bit of the parameters and moments; 0 if they cannot be read. */
uint64_t classifier_fingerprint(classifier *model);

#endif
