/* The count of operations that published MFU figures use, from the paper on PaLM: 6 for each
 * parameter but those that are only looked up, and 12 for each layer, head, dimension of a head and
 * position. It has nothing for recomputation, and takes nothing off for the causal mask.
 *
 * A third of the 6 is the forward pass, a third the input's gradient and a third the weight's. A
 * frozen weight lacks the last, and one below every trained weight lacks the last two. */
#include <stdio.h>
#include <string.h>
#include <tilegrad/tape.h>

#include "nn/layers/basic.h"
#include "nn/models/model.h"

/* The head of a tied model is looked up as well as multiplied. */
static bool is_only_looked_up(const tg_model *model, const char *name, const tg_tensor *weight) {
    char owner[256];
    snprintf(owner, sizeof owner, "%.*s", (int)(strrchr(name, '.') - name), name);
    return weight != model->language->head &&
           tg_is_embedding_layer(tg_module_child(model->module, owner));
}

double tg_model_flops_per_token(const tg_model *model, int64_t seq) {
    if (!tg_is_language_model(model, "tg_model_flops_per_token")) return 0;
    const tg_language *language = model->language;
    tg_dict *weights = tg_module_parameters(model->module, NULL);
    double flops = 0, in_body = 0, with_backward_pass = 0;
    bool is_above_trained = false;
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        const tg_tensor *weight = tg_dict_tensor(weights, i);
        double count = (double)tg_numel(weight);
        bool is_trained = tg_is_trainable(weight), is_head = weight == language->head;
        is_above_trained |= is_trained;
        if (is_only_looked_up(model, tg_dict_name(weights, i), weight)) continue;
        flops += count * (is_trained ? 6 : is_above_trained || is_head ? 4 : 2);
        in_body += is_head ? 0 : count;
        with_backward_pass += is_head || !is_above_trained ? 0 : count;
    }
    tg_dict_free(weights);
    double attention = (double)language->layers * (double)language->heads *
                       (double)language->head_size * (double)seq;
    return flops + attention * (4 + 8 * with_backward_pass / in_body);
}
