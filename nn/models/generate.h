/* Continuing a sequence of tokens. */
#ifndef TG_NN_MODELS_GENERATE_H
#define TG_NN_MODELS_GENERATE_H

#include "nn/models/model.h"

typedef struct {
    int64_t tokens;      /* at most so many; with the prompt they must fit the context */
    double temperature;  /* 0 takes the likeliest token */
    int64_t top_k;       /* above 0: draw only among so many of the likeliest, and any that tie */
    double dropped_mass; /* 1 - top_p: leave out the least likely tokens, up to this probability */
    double min_p;        /* and those below this fraction of the likeliest one's probability */
    double repetition_penalty; /* above 0: shrinks the logits of the tokens so far by this factor */
    uint64_t seed;
} tg_sampling;

/* Fills in, from a generation config, the fields that the command line left open (a negative
 * temperature or top_k, or 0 tokens) and those that have no flag. Refuses any key that would change
 * the text and is not implemented. */
tg_status tg_complete_sampling(tg_sampling *sampling, json_t *generation, int64_t prompt_count,
                               int64_t context);

/* Gets each new token as soon as it is chosen, and returns whether to go on. */
typedef bool (*tg_token_receiver)(void *context, int32_t token);

/* Refuses a token outside the vocabulary, or a sequence that would pass the context. */
tg_status tg_check_prompt(const tg_language *language, const int32_t *prompt, int64_t count,
                          int64_t more);

/* Continues a prompt of at least one token, and passes each new token to `receive`. The prompt is
 * computed by one plan, and all later tokens share another. */
tg_status tg_generate(tg_model *model, const int32_t *prompt, int64_t prompt_count,
                      const tg_sampling *sampling, tg_token_receiver receive, void *context);

/* The token for a uniform `draw` in [0, 1). The logits are finite; `scratch` holds as many. */
int32_t tg_sample_token(const float *logits, int64_t count, const tg_sampling *sampling,
                        double draw, float *scratch);

#endif
