/* Generating tokens. The model gives the logits of one token at a time, and the sampling is done on
 * the host. */
#include "nn/models/generate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <tilegrad/tape.h>

#include "io/array.h"
#include "io/support.h"

/* Keeps a min-heap of the k largest so far, which most logits are too small to enter. */
static float kth_largest(const float *logits, int64_t count, int64_t k, float *heap) {
    for (int64_t i = 0; i < k; i++) heap[i] = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (logits[i] <= heap[0]) continue;
        int64_t at = 0;
        for (int64_t child = 1; child < k; at = child, child = 2 * child + 1) {
            child += child + 1 < k && heap[child + 1] < heap[child];
            if (heap[child] >= logits[i]) break;
            heap[at] = heap[child];
        }
        heap[at] = logits[i];
    }
    return heap[0];
}

static int compare_floats(const void *first, const void *second) {
    float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

static double weight_of(float logit, float best, const tg_sampling *sampling) {
    return exp(((double)logit - best) / sampling->temperature);
}

/* The least logit that top_p keeps, among those from `least` up. */
static float least_of_nucleus(const float *logits, int64_t count, float least,
                              const tg_sampling *sampling, float *sorted) {
    size_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (logits[i] >= least) sorted[kept++] = logits[i];
    qsort(sorted, kept, sizeof *sorted, compare_floats);
    float best = sorted[kept - 1];
    double total = 0, dropped = 0;
    for (size_t i = 0; i < kept; i++) total += weight_of(sorted[i], best, sampling);
    for (size_t i = 0; i < kept; i++) {
        dropped += weight_of(sorted[i], best, sampling);
        if (dropped > sampling->dropped_mass * total) return sorted[i];
    }
    return best;
}

int32_t tg_sample_token(const float *logits, int64_t count, const tg_sampling *sampling,
                        double draw, float *scratch) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++)
        if (logits[i] > logits[best]) best = i;
    if (sampling->temperature == 0) return best;

    bool is_limited = sampling->top_k > 0 && sampling->top_k < count;
    float least = is_limited ? kth_largest(logits, count, sampling->top_k, scratch) : -INFINITY;
    if (sampling->dropped_mass > 0)
        least = least_of_nucleus(logits, count, least, sampling, scratch);
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        double weight = logits[i] < least ? 0 : weight_of(logits[i], logits[best], sampling);
        scratch[i] = weight < sampling->min_p ? 0 : (float)weight;
        total += scratch[i];
    }
    double left = draw * total;
    for (int32_t i = 0; i < count; i++) {
        left -= scratch[i];
        if (left < 0) return i;
    }
    return best;
}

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

tg_status tg_check_prompt(const tg_language *language, const int32_t *prompt, int64_t count,
                          int64_t more) {
    for (int64_t i = 0; i < count; i++)
        if (prompt[i] < 0 || prompt[i] >= language->vocabulary)
            return tg_raise(TG_ERROR_DATA,
                            "the prompt's token %d is outside the model's vocabulary of %" PRId64,
                            prompt[i], language->vocabulary);
    if (more <= language->context - count) return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT,
                    "the prompt's %" PRId64 " tokens and %" PRId64
                    " more are past the model's context of %" PRId64,
                    count, more, language->context);
}

tg_status tg_generate(tg_model *model, const int32_t *prompt, int64_t prompt_count,
                      const tg_sampling *sampling, tg_token_receiver receive, void *context) {
    tg_language *language = model->language;
    tg_status status = tg_check_prompt(language, prompt, prompt_count, sampling->tokens);
    if (status != TG_OK) return status;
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
            !receive(context, token))
            break;

    tg_no_grad_end();
    tg_module_set_training(model->module, true);
    tg_language_close_cache(language);
    tg_array_free(&self.draws);
    free(self.logits);
    free(self.is_seen);
    return tg_scope_pass(scope);
}
