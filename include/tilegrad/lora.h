/* Training a part of a module: freezing weights by name, and low-rank adapters (LoRA).
 *
 * An adapter adds (alpha / rank) B A dropout(x) to the result of a linear layer. A [rank, in] and B
 * [out, rank] become the layer's parameters "lora_A.weight" and "lora_B.weight", as in PEFT. B
 * starts as zeros, so the module starts with the results that it had.
 *
 * A frozen weight gets no gradient, and the backward pass ends at the first layer that is trained.
 * For a model of model.h, give these as options of its loading, which can then hold the frozen
 * weights in 16 bits. */
#ifndef TILEGRAD_LORA_H
#define TILEGRAD_LORA_H

#include <tilegrad/nn.h>

/* Freezes the parameters whose dotted names match a shell pattern, such as "model.layers.[0-7].*".
 * A pattern that names a module freezes all within it. One that matches nothing is an error. */
TG_API tg_status tg_module_freeze(tg_module *module, const char *pattern);

#define TG_MAX_LORA_RANK 65536

typedef struct {
    size_t size;
    int64_t rank;
    double alpha;   /* 0: the rank */
    double dropout; /* of the adapter's input, in training mode */
    /* The layers that get an adapter, by the last parts of their names, with commas between them:
     * "q_proj,v_proj" or "layers.0.mlp.up_proj". NULL or "all-linear" is every one. */
    const char *targets;
} tg_lora_options;

static inline tg_lora_options tg_lora_defaults(int64_t rank) {
    tg_lora_options options = {sizeof options, rank, 0, 0, NULL};
    return options;
}

/* Adds an adapter to each tg_linear_layer that is a target and is not frozen, and then freezes all
 * but the adapters. A comes from the shared generator. A target that matches no such layer is an
 * error, as is a module that has adapters already. Make the optimizer afterwards. */
TG_API tg_status tg_module_add_lora(tg_module *module, const tg_lora_options *options);

#endif
