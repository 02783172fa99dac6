/* What a generation_config.json says about sampling, as transformers' generate() takes it. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <tilegrad/generate.h>

#include "io/support.h"
#include "nn/models/config.h"
#include "nn/models/model.h"
#include "nn/models/special_tokens.h"

/* An absent or null key gives the fallback. */
static double number(json_t *generation, const char *key, double fallback, double most) {
    const json_t *value = json_object_get(generation, key);
    if (!value || json_is_null(value)) return fallback;
    if (json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= most)
        return json_number_value(value);
    tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a number from 0 to %.0f", key, most);
    return fallback;
}

static void refuse_unless_one(const json_t *generation, const char *key) {
    if (json_number_value(json_object_get(generation, key)) != 1) tg_config_refuse(generation, key);
}

static void refuse_what_is_absent(const json_t *generation, const tg_sampling *sampling) {
    const char *absent[] = {
        "min_length",          "min_new_tokens",        "max_time",
        "stop_strings",        "no_repeat_ngram_size",  "encoder_no_repeat_ngram_size",
        "bad_words_ids",       "force_words_ids",       "constraints",
        "forced_bos_token_id", "forced_eos_token_id",   "exponential_decay_length_penalty",
        "suppress_tokens",     "begin_suppress_tokens", "sequence_bias",
        "token_healing",       "watermarking_config",   "penalty_alpha",
        "dola_layers"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++) tg_config_refuse(generation, absent[i]);
    const char *neutral_at_one[] = {"num_beams", "num_beam_groups", "num_return_sequences",
                                    "guidance_scale", "encoder_repetition_penalty"};
    for (size_t i = 0; i < TG_LENGTH(neutral_at_one); i++)
        refuse_unless_one(generation, neutral_at_one[i]);
    if (sampling->temperature == 0) return;
    const char *only_for_draws[] = {"top_h", "epsilon_cutoff", "eta_cutoff"};
    for (size_t i = 0; i < TG_LENGTH(only_for_draws); i++)
        tg_config_refuse(generation, only_for_draws[i]);
    refuse_unless_one(generation, "typical_p");
}

static int64_t read_tokens(json_t *generation, int64_t usual, int64_t prompt_count,
                           int64_t context) {
    double length = number(generation, "max_length", (double)prompt_count + (double)usual, 0x1p62);
    int64_t tokens =
        (int64_t)number(generation, "max_new_tokens", length - (double)prompt_count, 0x1p62);
    if (tokens < 1)
        tg_raise(TG_ERROR_ARGUMENT,
                 "its \"max_length\" or \"max_new_tokens\" leaves no token to add; give --tokens");
    int64_t room = context - prompt_count;
    return room < 1 ? 1 : room < tokens ? room : tokens;
}

static tg_status fill_in(tg_sampling *sampling, json_t *generation, int64_t prompt_count,
                         int64_t context) {
    enum { TRANSFORMERS_TOP_K = 50 };
    tg_scope scope = tg_scope_begin();
    const json_t *draws = json_object_get(generation, "do_sample");
    if (sampling->temperature < 0)
        sampling->temperature = json_is_false(draws) && sampling->top_k <= 0 && sampling->top_p < 0
                                    ? 0
                                    : number(generation, "temperature", 1, INT32_MAX);
    if (sampling->top_k < 0)
        sampling->top_k = (int64_t)number(generation, "top_k",
                                          json_is_true(draws) ? TRANSFORMERS_TOP_K : 0, INT32_MAX);
    if (sampling->tokens < 0)
        sampling->tokens = read_tokens(generation, sampling->usual_tokens, prompt_count, context);
    if (sampling->top_p < 0) sampling->top_p = number(generation, "top_p", 1, 1);
    if (sampling->min_p < 0) sampling->min_p = number(generation, "min_p", 0, 1);
    if (sampling->repetition_penalty < 0)
        sampling->repetition_penalty = number(generation, "repetition_penalty", 1, INT32_MAX);
    refuse_what_is_absent(generation, sampling);
    return tg_scope_pass_in(scope, "the model's generation config");
}

static tg_status check_prompt(const tg_language *language, const int32_t *prompt, int64_t count,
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

/* A model that was loaded without its small files has only its config. */
static json_t *generation_config(tg_model *model) {
    return model->vocabulary.config ? tg_vocabulary_generation_config(&model->vocabulary)
                                    : model->config;
}

static void check_sampling(const tg_sampling *sampling) {
    if (sampling->tokens == 0 || sampling->usual_tokens < 1 || !isfinite(sampling->temperature) ||
        !isfinite(sampling->repetition_penalty) || !(sampling->top_p <= 1 && sampling->min_p <= 1))
        tg_raise(TG_ERROR_ARGUMENT, "sampling needs at least one token, a finite temperature and "
                                    "penalty, and a top_p and min_p of at most 1");
}

tg_status tg_complete_sampling(tg_model *model, const int32_t *prompt, size_t count,
                               tg_sampling *sampling) {
    static const char caller[] = "tg_complete_sampling";
    if (!prompt || count == 0 || !sampling)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "generating needs a prompt of at least one token, and options");
    tg_scope scope = tg_scope_begin();
    tg_sampling complete = tg_sampling_defaults();
    if (tg_take_options(caller, &complete, sampling) == TG_OK) check_sampling(&complete);
    json_t *generation = tg_is_language_model(model, caller) ? generation_config(model) : NULL;
    if (generation && tg_error() == TG_OK &&
        fill_in(&complete, generation, (int64_t)count, model->language->context) == TG_OK &&
        check_prompt(model->language, prompt, (int64_t)count, complete.tokens) == TG_OK) {
        complete.size = sampling->size;
        memcpy(sampling, &complete,
               sampling->size < sizeof complete ? sampling->size : sizeof complete);
    }
    return tg_scope_pass(scope);
}

static const json_t *special_token(tg_model *model, const char *caller, const char *key) {
    if (!tg_is_language_model(model, caller)) return NULL;
    const json_t *own = json_object_get(generation_config(model), key);
    return own && !json_is_null(own) ? own : json_object_get(model->config, key);
}

int32_t tg_model_start_token(tg_model *model) {
    const json_t *id = special_token(model, "tg_model_start_token", "bos_token_id");
    return json_is_integer(id) ? (int32_t)json_integer_value(id) : -1;
}

bool tg_model_ends_text(tg_model *model, int32_t token) {
    return tg_ids_include(special_token(model, "tg_model_ends_text", "eos_token_id"), token);
}
