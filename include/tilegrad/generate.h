/* Continuing a sequence of tokens with a language model. */
#ifndef TILEGRAD_GENERATE_H
#define TILEGRAD_GENERATE_H

#include <tilegrad/model.h>

/* A negative number leaves the choice to the model's generation_config.json, as in transformers. */
typedef struct {
    size_t size;
    int64_t tokens;            /* at most so many; with the prompt they must fit the context */
    double temperature;        /* 0 takes the likeliest token */
    int64_t top_k;             /* above 0: draw among so many of the likeliest, and any that tie */
    double top_p;              /* draw among the fewest tokens that have this much probability */
    double min_p;              /* and that have this fraction of the likeliest one's */
    double repetition_penalty; /* above 0: shrinks the logits of the tokens so far by this factor */
    bool stops_at_end;         /* after a token that tg_model_ends_text accepts */
    uint64_t seed;
    int64_t usual_tokens; /* the most tokens if neither `tokens` nor the model says, and they fit */
} tg_sampling;

static inline tg_sampling tg_sampling_defaults(void) {
    tg_sampling sampling = {sizeof sampling, -1, -1, -1, -1, -1, -1, true, 0, 100};
    return sampling;
}

/* Gets each new token as soon as it is chosen, and returns whether to go on. */
typedef bool (*tg_token_receiver)(void *context, int32_t token);

/* Continues a prompt of at least one token, with a key-value cache and without dropout, and leaves
 * the model in training mode. NULL sampling is the defaults. The prompt is computed by one plan,
 * and all later tokens share another. */
TG_API tg_status tg_generate(tg_model *model, const int32_t *prompt, size_t count,
                             const tg_sampling *sampling, tg_token_receiver receive, void *context);

/* The first half of tg_generate, which needs no weights. It replaces the negative numbers, and
 * refuses a token outside the vocabulary, a sequence that would pass the context, and a key of the
 * generation config that would change the text and is not implemented. */
TG_API tg_status tg_complete_sampling(tg_model *model, const int32_t *prompt, size_t count,
                                      tg_sampling *sampling);

/* The "bos_token_id" of the model's generation config or config; negative if they have none. */
TG_API int32_t tg_model_start_token(tg_model *model);

/* Whether the token is among their "eos_token_id". */
TG_API bool tg_model_ends_text(tg_model *model, int32_t token);

#endif
