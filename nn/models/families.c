/* The table of families, and the messages for the models that none of them builds. */
#include "nn/models/families.h"

#include <stdio.h>
#include <string.h>

#include "io/support.h"

#define FAMILIES(X)                                                                                \
    X(mlp)                                                                                         \
    X(cnn)                                                                                         \
    X(gpt2)                                                                                        \
    X(gpt_neox)                                                                                    \
    X(llama)                                                                                       \
    X(mistral)                                                                                     \
    X(ministral)                                                                                   \
    X(qwen2)                                                                                       \
    X(qwen3)                                                                                       \
    X(gemma2)                                                                                      \
    X(gemma3_text)                                                                                 \
    X(phi3)                                                                                        \
    X(smollm3)                                                                                     \
    X(olmo2)

#define DECLARE(name) extern const tg_family tg_family_##name;
FAMILIES(DECLARE)

#define ADDRESS(name) &tg_family_##name,
static const tg_family *const families[] = {FAMILIES(ADDRESS)};

/* The key that shows a mixture of experts, or NULL. */
static const char *sign_of_experts(const json_t *config, const char *type) {
    static const char *const counts[] = {"num_local_experts", "num_experts", "n_routed_experts",
                                         "moe_num_experts"};
    for (size_t i = 0; i < TG_LENGTH(counts); i++)
        if (json_number_value(json_object_get(config, counts[i])) > 1) return counts[i];
    return strstr(type, "moe") || strcmp(type, "mixtral") == 0 ? "model_type" : NULL;
}

/* The key that shows an image tower, or NULL. */
static const char *sign_of_images(const json_t *config, const char *type) {
    static const char *const towers[] = {"vision_config", "img_processor"};
    for (size_t i = 0; i < TG_LENGTH(towers); i++)
        if (json_is_object(json_object_get(config, towers[i]))) return towers[i];
    return strcmp(type, "gemma3") == 0 ? "model_type" : NULL;
}

static tg_status check_kind(const json_t *config, const char *type) {
    const char *images = sign_of_images(config, type), *experts = sign_of_experts(config, type);
    if (images)
        return tg_raise(TG_ERROR_FORMAT,
                        "this \"%s\" model has an image tower, as its \"%s\" shows, and only "
                        "models of text are supported%s",
                        type, images, strcmp(type, "gemma3") == 0 ? ", such as gemma3_text" : "");
    if (experts)
        return tg_raise(TG_ERROR_FORMAT,
                        "this \"%s\" model is a mixture of experts, as its \"%s\" shows, and only "
                        "dense models are supported",
                        type, experts);
    return TG_OK;
}

static void refuse_model_type(const char *type) {
    char known[512] = "";
    for (size_t i = 0; i < TG_LENGTH(families); i++) {
        const char *separator = i == 0 ? "" : i + 1 < TG_LENGTH(families) ? ", " : " and ";
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", separator, families[i]->model_type);
    }
    tg_raise(TG_ERROR_FORMAT, "the model_type \"%s\" is not supported, only %s", type, known);
}

const tg_family *tg_find_family(json_t *config) {
    const char *type = json_string_value(json_object_get(config, "model_type"));
    if (!type) tg_raise(TG_ERROR_FORMAT, "the config names no \"model_type\"");
    if (!type || check_kind(config, type) != TG_OK) return NULL;
    for (size_t i = 0; i < TG_LENGTH(families); i++)
        if (strcmp(families[i]->model_type, type) == 0) return families[i];
    refuse_model_type(type);
    return NULL;
}
