/* A small model of each family, as a config and as the reference's own settings. Every window is
 * shorter than a sample, and every cap is below the values that it meets. */
#include "tests/nn/models/reference.h"

#define GPT2 "{\"model_type\": \"gpt2\", \"vocab_size\": 131, \"eos_token_id\": null, "
#define FAMILY(type)                                                                               \
    "{\"model_type\": \"" type "\", \"vocab_size\": 131, \"eos_token_id\": null, "                 \
    "\"max_position_embeddings\": 19, \"num_hidden_layers\": 2, \"hidden_size\": 18, "

#define GROUPED                                                                                    \
    "\"intermediate_size\": 11, \"num_attention_heads\": 6, \"num_key_value_heads\": 2, "
#define GROUPED_SIZES .width = 18, .inner = 11, .heads = 6, .groups = 2
#define IN_BOTH(...)                                                                               \
    {                                                                                              \
        {__VA_ARGS__}, {                                                                           \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const design designs[DESIGNS] = {
    {"gpt2-plain", GPT2 "\"n_positions\": 19, \"n_layer\": 2, \"n_embd\": 15, \"n_head\": 3}",
     .is_tied = true, .has_biases = true, .width = 15, .inner = 60, .heads = 3, .groups = 3,
     .head_size = 5, .eps = 1e-5},
    {"gpt2-varied",
     GPT2 "\"max_position_embeddings\": 19, \"num_hidden_layers\": 2, \"hidden_size\": 14, "
          "\"num_attention_heads\": 2, \"n_inner\": 11, \"activation_function\": \"gelu\", "
          "\"tie_word_embeddings\": false, \"layer_norm_epsilon\": 0.01, "
          "\"scale_attn_by_inverse_layer_idx\": true}",
     .has_biases = true, .has_exact_gelu = true, .scales_by_layer = true, .width = 14, .inner = 11,
     .heads = 2, .groups = 2, .head_size = 7, .eps = 0.01},
    {"llama-plain",
     FAMILY("llama") "\"intermediate_size\": 23, \"num_attention_heads\": 6, "
                     "\"num_key_value_heads\": 2, "
                     "\"head_dim\": 4, \"pad_token_id\": 3, \"rope_theta\": 50, \"rope_scaling\": "
                     "null}",
     .kind = LLAMA_LAYER, .width = 18, .inner = 23, .heads = 6, .groups = 2, .head_size = 4,
     .padding = 3, .eps = 1e-6, .ropes = IN_BOTH(.theta = 50)},
    {"llama-varied",
     FAMILY("llama") "\"intermediate_size\": 7, \"num_attention_heads\": 3, "
                     "\"tie_word_embeddings\": true, "
                     "\"attention_bias\": true, \"mlp_bias\": true, \"rms_norm_eps\": 0.01, "
                     "\"rope_parameters\": {\"rope_type\": \"llama3\", \"rope_theta\": 100, "
                     "\"factor\": 8, "
                     "\"low_freq_factor\": 1, \"high_freq_factor\": 4, "
                     "\"original_max_position_embeddings\": 64}}",
     .kind = LLAMA_LAYER, .is_tied = true, .has_biases = true, .width = 18, .inner = 7, .heads = 3,
     .groups = 3, .head_size = 6, .eps = 0.01,
     .ropes = IN_BOTH(.theta = 100, .factor = 8, .low_factor = 1, .high_factor = 4,
                      .original_context = 64)},
    {"mistral", FAMILY("mistral") GROUPED "\"head_dim\": 4, \"sliding_window\": 5}",
     .kind = LLAMA_LAYER, GROUPED_SIZES, .head_size = 4, .windows = {5, 5}, .eps = 1e-6,
     .ropes = IN_BOTH(.theta = 10000)},
    /* The four pairs make 2.5, 1.5, 0.85 and 0.49 turns in the original context. */
    {"qwen2",
     FAMILY("qwen2") GROUPED
     "\"head_dim\": 8, \"use_sliding_window\": true, \"sliding_window\": 4, "
     "\"max_window_layers\": 1, \"rope_theta\": 9, \"rope_scaling\": {\"type\": \"yarn\", "
     "\"factor\": 2, \"original_max_position_embeddings\": 16, \"beta_fast\": 1.2, \"beta_slow\": "
     "0.6}}",
     .kind = LLAMA_LAYER, .has_only_qkv_biases = true, GROUPED_SIZES, .head_size = 8,
     .windows = {0, 4}, .eps = 1e-6,
     .ropes = IN_BOTH(.theta = 9, .factor = 2, .first_slowed = 1, .last_slowed = 3,
                      .gain = 1.0693147180559945)},
    {"qwen3",
     FAMILY("qwen3") GROUPED
     "\"head_dim\": 4, \"tie_word_embeddings\": true, \"sliding_window\": 4, "
     "\"max_window_layers\": 0}",
     .kind = LLAMA_LAYER, .is_tied = true, .norms_each_head = true, GROUPED_SIZES, .head_size = 4,
     .eps = 1e-6, .ropes = IN_BOTH(.theta = 10000)},
    {"gemma2",
     FAMILY("gemma2") GROUPED
     "\"head_dim\": 4, \"sliding_window\": 3, \"query_pre_attn_scalar\": 2, "
     "\"attn_logit_softcapping\": 1.5, \"final_logit_softcapping\": 2.5, "
     "\"pad_token_id\": null}",
     .kind = GEMMA_LAYER, .is_tied = true, GROUPED_SIZES, .head_size = 4, .windows = {3, 0},
     .eps = 1e-6, .score_cap = 1.5, .logit_cap = 2.5, .score_divisor = 2,
     .ropes = IN_BOTH(.theta = 10000)},
    {"gemma3",
     FAMILY("gemma3_text") GROUPED
     "\"head_dim\": 4, \"sliding_window\": 6, \"sliding_window_pattern\": 2, "
     "\"query_pre_attn_scalar\": 9, \"pad_token_id\": 3, \"tie_word_embeddings\": false, "
     "\"rope_theta\": 30, \"rope_local_base_freq\": 5, "
     "\"rope_scaling\": {\"rope_type\": \"linear\", \"factor\": 8}}",
     .kind = GEMMA_LAYER, .norms_each_head = true, GROUPED_SIZES, .head_size = 4, .padding = 3,
     .windows = {6, 0}, .eps = 1e-6, .score_divisor = 9,
     .ropes = {{.theta = 5}, {.theta = 30, .factor = 8}}},
    /* The gain is sqrt(ln 19 / ln 9). */
    {"phi3",
     FAMILY("phi3") GROUPED
     "\"head_dim\": 6, \"partial_rotary_factor\": 0.7, \"sliding_window\": 11, "
     "\"original_max_position_embeddings\": 9, \"rope_theta\": 20, "
     "\"rope_scaling\": {\"type\": \"longrope\", \"short_factor\": [1, 1.5], "
     "\"long_factor\": [3, 7]}}",
     .kind = PHI3_LAYER, GROUPED_SIZES, .head_size = 6, .windows = {11, 11}, .eps = 1e-5,
     .ropes = IN_BOTH(.theta = 20, .width = 4, .original_context = 9, .short_factors = {1, 1.5},
                      .long_factors = {3, 7}, .gain = 1.1576147587272667)},
    {"smollm3",
     FAMILY("smollm3") GROUPED
     "\"head_dim\": 4, \"no_rope_layers\": [0, 1], \"use_sliding_window\": true, "
     "\"sliding_window\": 4}",
     .kind = LLAMA_LAYER, .is_tied = true, GROUPED_SIZES, .head_size = 4, .windows = {4, 0},
     .eps = 1e-6, .ropes = {{0}, {.theta = 2e6}}},
    {"olmo2", FAMILY("olmo2") GROUPED "\"head_dim\": 4, \"pad_token_id\": 3}", .kind = OLMO_LAYER,
     GROUPED_SIZES, .head_size = 4, .padding = 3, .eps = 1e-5, .ropes = IN_BOTH(.theta = 10000)},
    {"neox",
     FAMILY(
         "gpt_neox") "\"intermediate_size\": 13, \"num_attention_heads\": 2, \"rotary_pct\": 0.5, "
                     "\"rotary_emb_base\": 40}",
     .kind = NEOX_LAYER, .has_biases = true, .has_exact_gelu = true, .is_parallel = true,
     .width = 18, .inner = 13, .heads = 2, .groups = 2, .head_size = 9, .eps = 1e-5,
     .ropes = IN_BOTH(.theta = 40, .width = 4)},
};
