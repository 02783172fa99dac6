/* The decoder that every family of language models is built from. A family describes its model in a
 * tg_decoder, and computes nothing itself:
 *
 *     x = dropout(embedding(tokens) * scale + learned positions)
 *     for each layer:
 *         x = x + norm(dropout(attention(norm(x))))
 *         x = x + norm(dropout(mlp(norm(x))))
 *     logits = head(norm(x))
 *
 * Most of these parts are optional, and a model has those that it names. */
#ifndef TG_NN_MODELS_DECODER_H
#define TG_NN_MODELS_DECODER_H

#include "nn/models/model.h"

/* The names of the modules, as transformers has them, since they make up the weights' names. NULL
 * leaves a part out. */
typedef struct {
    /* In the body */
    const char *tokens, *positions, *embedding_dropout, *layers, *final_norm;
    /* In a layer */
    const char *norm_before_attention, *attention, *norm_after_attention;
    const char *norm_before_mlp, *mlp, *norm_after_mlp;
    /* In attention: either three projections, or `query_key_value` for all three */
    const char *query, *key, *value, *query_key_value;
    const char *query_norm, *key_norm, *output, *attention_dropout;
    /* In the MLP, which is down(activation(up(x))) or, with a gate, down(activation(gate(x)) *
     * up(x)). `gate_up` is one projection for both. The activation needs no name, and one only
     * labels it in traces. */
    const char *gate, *up, *gate_up, *activation, *down, *mlp_dropout;
} tg_decoder_names;

typedef enum {
    TG_RMS_NORM,
    TG_OFFSET_RMS_NORM, /* multiplies by 1 + weight, so that its weights start as zeros */
    TG_LAYER_NORM
} tg_norm_kind;

typedef tg_tensor *(*tg_activation)(tg_tensor *x);

typedef struct {
    tg_language language; /* the sizes, and all that is needed after the module is built */
    tg_decoder_names names;

    tg_norm_kind norm;
    double eps;
    bool is_parallel;      /* the MLP reads the layer's input, and not the sum after attention */
    bool scales_embedding; /* by sqrt(width) */
    double embedding_dropout, residual_dropout;

    bool has_query_key_value_bias, has_output_bias;
    bool interleaves_heads; /* `query_key_value` gives q, k and v head by head */
    bool norms_all_heads;   /* the norms of q and k take all heads as one row, not each by itself */
    double attention_scale; /* 0 means 1 / sqrt(head_size) */
    bool scales_by_layer;   /* divides that, which is then not 0, by the layer's number from 1 */
    int64_t window;         /* of the layers that are sliding */
    bool is_sliding[TG_MAX_LAYERS], skips_rope[TG_MAX_LAYERS];

    int64_t inner; /* the MLP's width */
    tg_activation activation;
    bool has_mlp_bias;

    /* The standard deviation of fresh weights. Each layer adds twice to the residual stream, and
     * `shrinks_residuals` keeps its variance level with smaller weights in `output` and `down`. */
    double deviation;
    bool shrinks_residuals;
} tg_decoder;

/* Sets model->language and model->module, unless the scope has an error. Returns that error. */
tg_status tg_build_decoder(tg_model *model, const tg_decoder *decoder);

#endif
