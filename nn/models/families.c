#include "nn/models/families.h"

#include <stdio.h>
#include <string.h>

#include "io/support.h"

static const tg_family families[] = {
    {"mlp", tg_build_mlp, {NULL}},
    {"cnn", tg_build_cnn, {NULL}},
    {"gpt2", tg_build_gpt2, {"embd_pdrop", "attn_pdrop", "resid_pdrop", NULL}},
    {"llama", tg_build_llama, {"attention_dropout", NULL}},
};

static void refuse_model_type(const char *type) {
    char known[512] = "";
    for (size_t i = 0; i < TG_LENGTH(families); i++) {
        const char *separator = i == 0 ? "" : i + 1 < TG_LENGTH(families) ? ", " : " and ";
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", separator, families[i].model_type);
    }
    tg_raise(TG_ERROR_FORMAT, "the model_type \"%s\" is not supported, only %s", type, known);
}

const tg_family *tg_find_family(json_t *config) {
    const char *type = json_string_value(json_object_get(config, "model_type"));
    for (size_t i = 0; type && i < TG_LENGTH(families); i++)
        if (strcmp(families[i].model_type, type) == 0) return &families[i];
    if (type)
        refuse_model_type(type);
    else
        tg_raise(TG_ERROR_FORMAT, "the config names no \"model_type\"");
    return NULL;
}
