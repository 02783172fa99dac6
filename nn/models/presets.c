/* The built-in configs. */
#include "nn/models/presets.h"

#include <string.h>

#include "io/support.h"

#define GPT2_PRESET(layers, heads, width, more)                                                    \
    "{\"model_type\": \"gpt2\", \"n_layer\": " #layers ", \"n_head\": " #heads                     \
    ", \"n_embd\": " #width more                                                                   \
    ", \"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0, \"resid_pdrop\": 0.0}"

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
};

const char tg_preset_list[] = "mlp, cnn, gpt-mini, gpt2, gpt2-medium, gpt2-large, gpt2-xl";

static const preset *find_preset(const char *name) {
    for (size_t i = 0; i < TG_LENGTH(presets); i++)
        if (strcmp(presets[i].name, name) == 0) return &presets[i];
    return NULL;
}

bool tg_is_preset(const char *name) {
    return find_preset(name) != NULL;
}

bool tg_preset_needs_sizes(const char *name) {
    return tg_is_preset(name) && find_preset(name)->needs_sizes;
}

const char *tg_preset_config(const char *name) {
    return tg_is_preset(name) ? find_preset(name)->config : NULL;
}
