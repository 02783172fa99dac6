/* The built-in configs. */
#include <string.h>
#include <tilegrad/model.h>

#include "io/support.h"

#define GPT2_PRESET(layers, heads, width, more)                                                    \
    "{\"model_type\": \"gpt2\", \"n_layer\": " #layers ", \"n_head\": " #heads                     \
    ", \"n_embd\": " #width more                                                                   \
    ", \"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0, \"resid_pdrop\": 0.0}"

#define LLAMA_3_1_PRESET(layers, heads, width, inner)                                              \
    "{\"model_type\": \"llama\", \"num_hidden_layers\": " #layers                                  \
    ", \"num_attention_heads\": " #heads ", \"hidden_size\": " #width                              \
    ", \"intermediate_size\": " #inner                                                             \
    ", \"num_key_value_heads\": 8, \"vocab_size\": 128256, \"max_position_embeddings\": 131072, "  \
    "\"rms_norm_eps\": 1e-5, \"bos_token_id\": 128000, \"eos_token_id\": 128001, "                 \
    "\"rope_theta\": 500000.0, \"rope_scaling\": {\"rope_type\": \"llama3\", \"factor\": 8.0, "    \
    "\"low_freq_factor\": 1.0, \"high_freq_factor\": 4.0, "                                        \
    "\"original_max_position_embeddings\": 8192}}"

typedef struct {
    const char *name, *config;
    bool needs_sizes;
} preset;

static const preset presets[] = {
    {"mlp", "{\"model_type\": \"mlp\"}", true},
    {"cnn", "{\"model_type\": \"cnn\"}", true},
    {"gpt-mini",
     GPT2_PRESET(6, 6, 384,
                 ", \"n_positions\": 256, \"vocab_size\": 256, \"bos_token_id\": null, "
                 "\"eos_token_id\": null"),
     false},
    {"gpt2", GPT2_PRESET(12, 12, 768, ""), false},
    {"gpt2-medium", GPT2_PRESET(24, 16, 1024, ""), false},
    {"gpt2-large", GPT2_PRESET(36, 20, 1280, ""), false},
    {"gpt2-xl", GPT2_PRESET(48, 25, 1600, ""), false},
    {"llama-8b", LLAMA_3_1_PRESET(32, 32, 4096, 14336), false},
    {"llama-70b", LLAMA_3_1_PRESET(80, 64, 8192, 28672), false},
    {"qwen2.5-7b",
     "{\"model_type\": \"qwen2\", \"num_hidden_layers\": 28, \"num_attention_heads\": 28, "
     "\"hidden_size\": 3584, \"intermediate_size\": 18944, \"num_key_value_heads\": 4, "
     "\"vocab_size\": 152064, \"max_position_embeddings\": 131072, \"rope_theta\": 1000000.0, "
     "\"bos_token_id\": 151643, \"eos_token_id\": 151643}",
     false},
};

static const preset *find_preset(const char *name) {
    for (size_t i = 0; name && i < TG_LENGTH(presets); i++)
        if (strcmp(presets[i].name, name) == 0) return &presets[i];
    return NULL;
}

const char *tg_preset_name(size_t index) {
    return index < TG_LENGTH(presets) ? presets[index].name : NULL;
}

const char *tg_preset_config(const char *name) {
    return find_preset(name) ? find_preset(name)->config : NULL;
}

bool tg_preset_needs_sizes(const char *name) {
    return find_preset(name) && find_preset(name)->needs_sizes;
}
