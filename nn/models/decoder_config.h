/* Reading the keys of a config that several families of decoders share. Errors go to the scope, and
 * the description is harmless to go on filling in after one. */
#ifndef TG_NN_MODELS_DECODER_CONFIG_H
#define TG_NN_MODELS_DECODER_CONFIG_H

#include "nn/models/config.h"
#include "nn/models/decoder.h"

/* Starts a description. Refuses keys that no family implements and that would change the results,
 * such as quantization, and an "architectures" other than the layout's. Then sets "architectures"
 * and the dtype as a saved model needs them. */
tg_decoder tg_read_any_decoder(json_t *config, const tg_weight_layout *layout);

/* Refuses a count of heads that does not divide the width. The keys are for the message. */
void tg_check_heads(const tg_decoder *decoder, const char *width_key, const char *heads_key);

/* The function that a key names, such as "gelu" or "silu". NULL on an error. */
tg_activation tg_config_activation(json_t *config, const char *key, const char *fallback);

/* The fields of a tg_weight_layout for a family that stores its weights as Llama does. */
#define TG_LLAMA_WEIGHTS                                                                           \
    .body = "model", .head = "lm_head", .embedding = "model.embed_tokens.weight",                  \
    .transposed = (const char *[]){NULL}, .derived = (const char *[]) {                            \
        "rotary_emb.inv_freq", NULL                                                                \
    }

/* A family's defaults for the keys that it shares with Llama. */
typedef struct {
    int64_t vocab_size, max_position_embeddings, hidden_size, intermediate_size;
    int64_t num_hidden_layers, num_attention_heads;
    int64_t num_key_value_heads; /* 0: one for each head */
    int64_t head_dim;            /* 0: the width over the heads */
    int64_t pad_token_id;        /* or TG_NO_TOKEN */
    double rms_norm_eps;
    double rope_theta; /* 0 if the family reads its rope by itself */
    bool tie_word_embeddings;
    const char *activation_key, *activation; /* NULL: "hidden_act" and "silu" */
} tg_llama_defaults;

/* Starts a description as that of a Llama with no biases, for a family to amend. Reads the keys of
 * tg_llama_defaults, "initializer_range" and "attention_dropout". */
tg_decoder tg_read_like_llama(json_t *config, const tg_weight_layout *layout,
                              const tg_llama_defaults *defaults);

/* Reads "attention_bias", which is for all four projections. */
void tg_read_attention_bias(json_t *config, tg_decoder *decoder, bool fallback);

/* Reads "sliding_window", which may be null. A `fallback` of 0 is null too. */
void tg_read_window(json_t *config, tg_decoder *decoder, int64_t fallback);

/* Reads "layer_types", after the window. Where the config has none, decoder->is_sliding stays as
 * the family's older keys have set it. */
void tg_read_layer_types(json_t *config, tg_decoder *decoder);

/* Qwen's windows: if "use_sliding_window" is set, the layers from "max_window_layers" on have one.
 */
void tg_read_qwen_windows(json_t *config, tg_decoder *decoder);

/* Starts a description with what Gemma 2 and Gemma 3 share. Unless "layer_types" says otherwise,
 * one in each `period` layers has full attention, and the others a window. */
tg_decoder tg_read_like_gemma(json_t *config, const tg_weight_layout *layout,
                              const tg_llama_defaults *defaults, int64_t period);

#endif
