/* Generating tokens. The model gives the logits of one token at a time, and the sampling is done on
 * the host. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <tilegrad/tape.h>

#include "io/array.h"
#include "io/support.h"
#include "nn/models/model.h"
#include "nn/models/sampling.h"

typedef struct {
    tg_model *model;
    const tg_sampling *sampling;
    tg_array draws;
    float *logits; /* [vocabulary], followed by as many floats of scratch */
    bool *is_seen; /* for each token, whether it is in the sequence so far */
} generator;

static tg_status draw_numbers(generator *self) {
    tg_generator *source = tg_generator_new(self->sampling->seed);
    if (!source) return TG_ERROR_MEMORY;
    tg_tensor *draws = tg_uniform(source, TG_SHAPE(self->sampling->tokens), 0, 1, TG_F64);
    tg_generator_free(source);
    return tg_array_from_tensor(draws, &self->draws);
}

static void penalize_repetition(generator *self, const int32_t *new_tokens, int64_t count) {
    float penalty = (float)self->sampling->repetition_penalty;
    for (int64_t i = 0; i < count; i++) self->is_seen[new_tokens[i]] = true;
    for (int64_t i = 0; penalty > 0 && i < self->model->language->vocabulary; i++) {
        float logit = self->logits[i];
        if (self->is_seen[i]) self->logits[i] = logit < 0 ? logit * penalty : logit / penalty;
    }
}

static tg_status choose(generator *self, const int32_t *tokens, int64_t count, int64_t number,
                        int32_t *next) {
    tg_language *language = self->model->language;
    int64_t vocabulary = language->vocabulary;
    tg_scope scope = tg_scope_begin();
    tg_tensor *ids = tg_from_array(tokens, (size_t)count, TG_SHAPE(1, count), TG_I32);
    tg_read(tg_language_predict(language, self->model->module, ids), self->logits,
            (size_t)vocabulary, TG_F32);
    penalize_repetition(self, tokens, count);
    for (int64_t i = 0; i < vocabulary; i++)
        if (!isfinite(self->logits[i]))
            tg_raise(TG_ERROR_DATA, "the logits of new token %" PRId64 " are not finite",
                     number + 1);
    if (tg_error() == TG_OK)
        *next =
            tg_sample_token(self->logits, vocabulary, self->sampling,
                            ((const double *)self->draws.data)[number], self->logits + vocabulary);
    return tg_scope_pass(scope);
}

static tg_status generate(tg_model *model, const int32_t *prompt, int64_t prompt_count,
                          const tg_sampling *sampling, tg_token_receiver receive, void *context) {
    tg_language *language = model->language;
    tg_scope scope = tg_scope_begin();
    generator self = {.model = model, .sampling = sampling};
    self.logits = tg_zeroed(2 * (size_t)language->vocabulary, sizeof *self.logits);
    self.is_seen = tg_zeroed((size_t)language->vocabulary, sizeof *self.is_seen);
    draw_numbers(&self);
    tg_language_open_cache(language, prompt_count + sampling->tokens);
    tg_module_set_training(model->module, false);
    tg_no_grad_begin();

    int32_t token = 0;
    for (int64_t i = 0; i < sampling->tokens && tg_error() == TG_OK; i++)
        if (choose(&self, i ? &token : prompt, i ? 1 : prompt_count, i, &token) != TG_OK ||
            !receive(context, token) ||
            (sampling->stops_at_end && tg_model_ends_text(model, token)))
            break;

    tg_no_grad_end();
    tg_module_set_training(model->module, true);
    tg_language_close_cache(language);
    tg_array_free(&self.draws);
    free(self.logits);
    free(self.is_seen);
    return tg_scope_pass(scope);
}

tg_status tg_generate(tg_model *model, const int32_t *prompt, size_t count,
                      const tg_sampling *sampling, tg_token_receiver receive, void *context) {
    if (!receive) return tg_raise(TG_ERROR_ARGUMENT, "tg_generate: the receiver is NULL");
    tg_sampling complete = tg_sampling_defaults();
    tg_status status = tg_take_options("tg_generate", &complete, sampling);
    if (status == TG_OK) status = tg_complete_sampling(model, prompt, count, &complete);
    return status == TG_OK ? generate(model, prompt, (int64_t)count, &complete, receive, context)
                           : status;
}
