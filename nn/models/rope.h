/* The rotary positions (RoPE) that a config describes. */
#ifndef TG_NN_MODELS_ROPE_H
#define TG_NN_MODELS_ROPE_H

#include <jansson.h>
#include <tilegrad/tensor.h>

typedef struct {
    tg_tensor *frequencies;      /* one for each pair of elements that turns; NULL if none does */
    tg_tensor *long_frequencies; /* LongRoPE's, for sequences past `original_context`; or NULL */
    double original_context;
    double extended_context; /* what YaRN stretches the original one to, or 0 */
    double scale;            /* the attention factor of YaRN and LongRoPE, or 1 */
} tg_rope;

/* What a family's config calls the settings that transformers 4 keeps outside "rope_scaling", and
 * their defaults. */
typedef struct {
    const char *theta_key;
    double theta;
    const char *fraction_key; /* NULL if the family always turns whole heads */
    double fraction;
    bool has_only_longrope; /* which its first configs called "su" or "yarn" */
} tg_rope_keys;

/* Reads "rope_scaling" and the keys beside it as transformers 4 writes them, or the
 * "rope_parameters" of transformers 5. The config is left with both forms, since each release
 * ignores the other's. The tensors belong to the scope, and so do errors. */
tg_rope tg_config_rope(json_t *config, const tg_rope_keys *keys, int64_t head_size,
                       int64_t context);

/* The same for a family that has a rope for each of its "layer_types". Transformers 4's
 * "rope_scaling" is that of "full_attention". */
tg_rope tg_config_rope_of_layers(json_t *config, const char *layer_type, const tg_rope_keys *keys,
                                 int64_t head_size, int64_t context);

void tg_rope_retain(const tg_rope *rope);
void tg_rope_release(const tg_rope *rope);

/* Whether a sequence of this length takes the long frequencies. */
bool tg_rope_is_long(const tg_rope *rope, int64_t length);

/* For rows that are packed with several examples: where each token's example starts in its row, and
 * the token's position in that example. Both are i32 [N, T], or NULL if the rows are not packed. */
typedef struct {
    tg_tensor *first_keys, *positions;
} tg_packing;

/* Turns x [N, heads, T, head_size], whose first row has the position `start`. */
tg_tensor *tg_rope_apply(const tg_rope *rope, tg_tensor *x, int64_t start,
                         const tg_packing *packing);

#endif
