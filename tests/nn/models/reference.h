/* The language models in plain loops over doubles, with weights named and laid out as in
 * transformers. It shares no code with the library. */
#ifndef TG_TESTS_NN_MODELS_REFERENCE_H
#define TG_TESTS_NN_MODELS_REFERENCE_H

#include <tilegrad/io.h>

enum { VOCABULARY = 131, CONTEXT = 19, LAYERS = 2, MAX_WEIGHTS = 40 };

/* Which layer a model has. The families that are not named have Llama's. */
typedef enum {
    GPT2_LAYER,
    NEOX_LAYER,
    LLAMA_LAYER,
    PHI3_LAYER,
    GEMMA_LAYER,
    OLMO_LAYER
} layer_kind;

typedef struct {
    double theta;
    int width; /* of the part of a head that turns; 0 for all of it */
    double factor, original_context;
    double low_factor, high_factor;           /* Llama 3's */
    double first_slowed, last_slowed;         /* YaRN's: the pairs between which its ramp rises */
    double short_factors[4], long_factors[4]; /* LongRoPE's */
    double gain;                              /* the attention factor; 0 for none */
} rope_design;

/* The sizes and options of one small model. `config` is its config.json, which says the same as the
 * other fields. */
typedef struct {
    const char *name, *config;
    layer_kind kind;
    bool is_tied, has_biases, has_exact_gelu, scales_by_layer;
    bool has_only_qkv_biases, norms_each_head, is_parallel;
    int width, inner, heads, groups, head_size;
    int padding;         /* a token whose embedding does not learn, or 0 for none */
    int windows[LAYERS]; /* 0 for none */
    double eps, score_cap, logit_cap;
    double score_divisor;      /* the square of what divides the scores; 0 for the head's size */
    rope_design ropes[LAYERS]; /* none where theta is 0 */
} design;

enum { DESIGNS = 13, PLAIN_GPT2 = 0, PLAIN_LLAMA = 2, TIED_LLAMA = 3, NEOX = 12 };
extern const design designs[DESIGNS];

typedef struct {
    char name[64];
    tg_shape shape;
    int count;
    double *values;
} weight;

typedef struct {
    const design *design;
    weight weights[MAX_WEIGHTS];
    int weight_count;
} reference;

/* The weights are random, and exact in bf16 and f16. */
reference reference_new(const design *which);
void reference_free(reference *model);

/* The logits of the token after each of `count`. */
void reference_logits(reference *model, const uint16_t *tokens, int count,
                      double logits[][VOCABULARY]);

/* The mean loss of `samples` stretches of `seq` tokens, which overlap by one. */
double reference_loss(reference *model, const uint16_t *tokens, int samples, int seq);

/* The caller frees the dict. */
tg_dict *reference_tensors(const reference *model);

/* Makes a model's folder. With no tensors it holds only the config. */
void write_model(const char *folder, const design *which, const tg_dict *tensors);

void fill_tokens(uint16_t *tokens, int count);

#endif
