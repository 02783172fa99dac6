/* adapter_config.json, as PEFT's LoraConfig reads and writes it, and the base that it names. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/support.h"
#include "nn/models/adapter.h"
#include "nn/models/config.h"

/* These keys are honoured, or change nothing once the weights exist. PEFT adds variants of LoRA in
 * every release, each under a new key that is off by default. So any other key must be off. */
static const char *const understood_keys[] = {"r",
                                              "lora_alpha",
                                              "lora_dropout",
                                              "use_rslora",
                                              "peft_type",
                                              "task_type",
                                              "bias",
                                              "init_lora_weights",
                                              "base_model_name_or_path",
                                              "revision",
                                              "target_modules",
                                              "exclude_modules",
                                              "layers_to_transform",
                                              "layers_pattern",
                                              "fan_in_fan_out",
                                              "inference_mode",
                                              "auto_mapping",
                                              "peft_version",
                                              "megatron_core",
                                              "qalora_group_size",
                                              "eva_config",
                                              "runtime_config"};

static void refuse_variants(json_t *config) {
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        size_t i = 0;
        while (i < TG_LENGTH(understood_keys) && strcmp(understood_keys[i], key) != 0) i++;
        if (i == TG_LENGTH(understood_keys)) tg_config_refuse(config, key);
    }
}

/* `allowed` is a list of words, each between blanks. */
static void check_word(const json_t *config, const char *key, const char *allowed) {
    const char *word = json_string_value(json_object_get(config, key));
    char *padded = word ? tg_text(" %s ", word) : NULL;
    if (padded && !strstr(allowed, padded))
        tg_raise(TG_ERROR_FORMAT, "\"%s\": \"%s\" is not supported", key, word);
    free(padded);
}

tg_lora_options tg_read_adapter_config(json_t *config) {
    check_word(config, "peft_type", " LORA ");
    check_word(config, "task_type", " CAUSAL_LM ");
    check_word(config, "bias", " none ");
    /* PiSSA, OLoRA, LoftQ and their like also change the base's weights. */
    check_word(config, "init_lora_weights", " gaussian orthogonal eva ");
    refuse_variants(config);
    tg_lora_options lora = tg_lora_defaults(tg_config_size(config, "r", 8, TG_MAX_LORA_RANK));
    lora.alpha = tg_config_number(config, "lora_alpha", 8);
    lora.dropout = tg_config_probability(config, "lora_dropout", 0);
    if (lora.alpha == 0)
        tg_raise(TG_ERROR_FORMAT, "\"lora_alpha\" is 0, which turns the adapter off");
    /* Rank-stabilized LoRA divides alpha by the root of the rank, and not by the rank. */
    if (tg_config_switch(config, "use_rslora", false)) lora.alpha *= sqrt((double)lora.rank);
    return lora;
}

static json_t *list_targets(const char *targets) {
    json_t *list = json_array();
    for (size_t length; (length = strcspn(targets, ",")) > 0;) {
        json_array_append_new(list, json_stringn(targets, length));
        targets += length + (targets[length] == ',');
    }
    return list;
}

json_t *tg_describe_adapter(const tg_model *model) {
    const tg_lora_options *lora = &model->lora;
    bool is_whole = lora->alpha == floor(lora->alpha) && lora->alpha < 0x1p53;
    json_t *config = json_pack(
        "{ss ss so sI so sf so ss sb sb}", "peft_type", "LORA", "task_type", "CAUSAL_LM",
        "base_model_name_or_path", tg_json_text(model->base.folder), "r", (json_int_t)lora->rank,
        "lora_alpha", is_whole ? json_integer((json_int_t)lora->alpha) : json_real(lora->alpha),
        "lora_dropout", lora->dropout, "target_modules", list_targets(lora->targets), "bias",
        "none", "fan_in_fan_out", *model->language->layout->transposed != NULL, "inference_mode",
        true);
    if (!config) tg_raise(TG_ERROR_MEMORY, "no memory for the adapter's config");
    return config;
}

/* The folder in which huggingface_hub keeps a model, whether or not it has been downloaded. */
static char *place_in_cache(const char *name) {
    static const char *const roots[][2] = {{"HF_HUB_CACHE", ""},
                                           {"HF_HOME", "/hub"},
                                           {"XDG_CACHE_HOME", "/huggingface/hub"},
                                           {"HOME", "/.cache/huggingface/hub"}};
    size_t owner = strcspn(name, "/");
    for (size_t i = 0; i < TG_LENGTH(roots); i++) {
        const char *root = getenv(roots[i][0]);
        if (root && *root)
            return tg_text("%s%s/models--%.*s%s%s", root, roots[i][1], (int)owner, name,
                           name[owner] ? "--" : "", name + owner + (name[owner] != 0));
    }
    return NULL;
}

/* As in transformers, a folder that holds a model beside the adapter is its own base.
 * A relative path is also tried beside the adapter. The cache's main branch is of no use
 * to an adapter that names a revision. */
char *tg_find_base(const tg_stored_adapter *adapter) {
    if (tg_folder_has(adapter->folder, TG_CONFIG_FILE)) return tg_text("%s", adapter->folder);
    const char *name =
        json_string_value(json_object_get(adapter->config, "base_model_name_or_path"));
    if (!name || !*name) {
        tg_raise(TG_ERROR_IO, "the adapter %s names no base; give that model's folder as --base",
                 adapter->folder);
        return NULL;
    }
    bool has_revision = json_is_string(json_object_get(adapter->config, "revision"));
    char *places[] = {tg_text("%s", name), tg_text("%s/../%s", adapter->folder, name),
                      has_revision ? NULL : place_in_cache(name)};
    char *found = NULL;
    for (size_t i = 0; i < TG_LENGTH(places); i++) {
        if (!found && places[i] && tg_is_folder(places[i]))
            found = places[i];
        else
            free(places[i]);
    }
    if (!found)
        tg_raise(TG_ERROR_IO,
                 "the adapter %s is for the base %s, which is neither a folder nor in Hugging "
                 "Face's cache; give that model's folder as --base",
                 adapter->folder, name);
    return found;
}
