#include "tests/nn/models/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "tests/support/files.h"

#define GPT2 "{\"model_type\": \"gpt2\", \"vocab_size\": 131, \"eos_token_id\": null, "
#define LLAMA                                                                                      \
    "{\"model_type\": \"llama\", \"vocab_size\": 131, \"eos_token_id\": null, "                    \
    "\"max_position_embeddings\": 19, \"num_hidden_layers\": 2, \"hidden_size\": 18, "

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
     LLAMA "\"intermediate_size\": 23, \"num_attention_heads\": 6, \"num_key_value_heads\": 2, "
           "\"head_dim\": 4, \"pad_token_id\": 3, \"rope_theta\": 50, \"rope_scaling\": null}",
     .is_llama = true, .width = 18, .inner = 23, .heads = 6, .groups = 2, .head_size = 4,
     .padding = 3, .eps = 1e-6, .theta = 50},
    {"llama-varied",
     LLAMA "\"intermediate_size\": 7, \"num_attention_heads\": 3, \"tie_word_embeddings\": true, "
           "\"attention_bias\": true, \"mlp_bias\": true, \"rms_norm_eps\": 0.01, "
           "\"rope_parameters\": {\"rope_type\": \"llama3\", \"rope_theta\": 100, \"factor\": 8, "
           "\"low_freq_factor\": 1, \"high_freq_factor\": 4, "
           "\"original_max_position_embeddings\": 64}}",
     .is_llama = true, .is_tied = true, .has_biases = true, .width = 18, .inner = 7, .heads = 3,
     .groups = 3, .head_size = 6, .eps = 0.01, .theta = 100, .factor = 8, .low_factor = 1,
     .high_factor = 4, .original_context = 64},
};

typedef double row[VOCABULARY];

/* A weight is made when it is first asked for. */
static const double *find(reference *model, const char *prefix, const char *name, tg_shape shape,
                          double centre) {
    weight wanted = {.shape = shape,
                     .count = (int)(shape.dims[0] * (shape.rank == 2 ? shape.dims[1] : 1))};
    assert_true(snprintf(wanted.name, sizeof wanted.name, "%s%s", prefix, name) < 64);
    for (int i = 0; i < model->weight_count; i++)
        if (strcmp(model->weights[i].name, wanted.name) == 0) return model->weights[i].values;
    assert_true(model->weight_count < MAX_WEIGHTS);
    wanted.values = malloc(sizeof(double) * (size_t)wanted.count);
    unsigned short state[3] = {1, 2, (unsigned short)(977 * model->weight_count)};
    for (int i = 0; i < wanted.count; i++)
        wanted.values[i] = centre + (double)(nrand48(state) / 16 % 65 - 32) / 64;
    model->weights[model->weight_count++] = wanted;
    return wanted.values;
}

static const double *find_part(reference *model, const char *block, const char *layer,
                               const char *part, tg_shape shape, double centre) {
    char name[48];
    snprintf(name, sizeof name, "%s.%s", layer, part);
    return find(model, block, name, shape, centre);
}

static void linear(reference *model, const char *block, const char *name, const double *x, int in,
                   double *y, int out) {
    bool is_llama = model->design->is_llama;
    const double *w = find_part(model, block, name, "weight",
                                is_llama ? TG_SHAPE(out, in) : TG_SHAPE(in, out), 0);
    const double *bias =
        model->design->has_biases ? find_part(model, block, name, "bias", TG_SHAPE(out), 0) : NULL;
    for (int o = 0; o < out; o++) {
        y[o] = bias ? bias[o] : 0;
        for (int i = 0; i < in; i++) y[o] += x[i] * w[is_llama ? o * in + i : i * out + o];
    }
}

static void normalize(reference *model, const char *block, const char *name, const double *x,
                      double *y) {
    const design *d = model->design;
    const double *gain = find_part(model, block, name, "weight", TG_SHAPE(d->width), 1);
    const double *bias =
        d->is_llama ? NULL : find_part(model, block, name, "bias", TG_SHAPE(d->width), 0);
    double mean = 0, square = 0;
    for (int i = 0; bias && i < d->width; i++) mean += x[i] / d->width;
    for (int i = 0; i < d->width; i++) square += (x[i] - mean) * (x[i] - mean) / d->width;
    for (int i = 0; i < d->width; i++)
        y[i] = (x[i] - mean) / sqrt(square + d->eps) * gain[i] + (bias ? bias[i] : 0);
}

static void rotate(const design *d, double *x, int heads, int position) {
    int half = d->head_size / 2;
    for (int i = 0; i < half; i++) {
        double frequency = pow(d->theta, -(double)i / half);
        if (d->factor > 0) {
            double turns = d->original_context * frequency / (2 * M_PI);
            double blend =
                fmin(1, fmax(0, (turns - d->low_factor) / (d->high_factor - d->low_factor)));
            frequency *= blend + (1 - blend) / d->factor;
        }
        double c = cos(position * frequency), s = sin(position * frequency);
        for (double *pair = x + i; pair < x + heads * d->head_size; pair += d->head_size) {
            double first = pair[0], second = pair[half];
            pair[0] = first * c - second * s;
            pair[half] = second * c + first * s;
        }
    }
}

static void attend(const design *d, int layer, const double *q, row *k, row *v, int seen,
                   double *y) {
    double scale = 1 / sqrt(d->head_size) / (d->scales_by_layer ? layer + 1 : 1);
    for (int head = 0; head < d->heads; head++) {
        int own = head * d->head_size, shared = head / (d->heads / d->groups) * d->head_size;
        double shares[CONTEXT], total = 0;
        for (int t = 0; t < seen; t++) {
            double score = 0;
            for (int i = 0; i < d->head_size; i++) score += q[own + i] * k[t][shared + i];
            total += shares[t] = exp(score * scale);
        }
        for (int i = 0; i < d->head_size; i++) {
            y[own + i] = 0;
            for (int t = 0; t < seen; t++) y[own + i] += shares[t] / total * v[t][shared + i];
        }
    }
}

static void add_to(double *x, const double *y, int count) {
    for (int i = 0; i < count; i++) x[i] += y[i];
}

static double gelu(double x, bool exact) {
    double inner = exact ? erf(x / sqrt(2)) : tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    return x * (1 + inner) / 2;
}

static void gpt2_block(reference *model, int layer, int t, double *x, row *k, row *v) {
    const design *d = model->design;
    char block[32];
    snprintf(block, sizeof block, "transformer.h.%d.", layer);
    row a = {0}, b = {0};
    normalize(model, block, "ln_1", x, a);
    linear(model, block, "attn.c_attn", a, d->width, b, 3 * d->width);
    memcpy(k[t], b + d->width, sizeof(double) * (size_t)d->width);
    memcpy(v[t], b + 2 * d->width, sizeof(double) * (size_t)d->width);
    attend(d, layer, b, k, v, t + 1, a);
    linear(model, block, "attn.c_proj", a, d->width, b, d->width);
    add_to(x, b, d->width);
    normalize(model, block, "ln_2", x, a);
    linear(model, block, "mlp.c_fc", a, d->width, b, d->inner);
    for (int i = 0; i < d->inner; i++) b[i] = gelu(b[i], d->has_exact_gelu);
    linear(model, block, "mlp.c_proj", b, d->inner, a, d->width);
    add_to(x, a, d->width);
}

static void llama_block(reference *model, int layer, int t, double *x, row *k, row *v) {
    const design *d = model->design;
    char block[32];
    snprintf(block, sizeof block, "model.layers.%d.", layer);
    row a = {0}, b = {0}, c = {0};
    normalize(model, block, "input_layernorm", x, a);
    linear(model, block, "self_attn.q_proj", a, d->width, b, d->heads * d->head_size);
    linear(model, block, "self_attn.k_proj", a, d->width, k[t], d->groups * d->head_size);
    linear(model, block, "self_attn.v_proj", a, d->width, v[t], d->groups * d->head_size);
    rotate(d, b, d->heads, t);
    rotate(d, k[t], d->groups, t);
    attend(d, layer, b, k, v, t + 1, a);
    linear(model, block, "self_attn.o_proj", a, d->heads * d->head_size, b, d->width);
    add_to(x, b, d->width);
    normalize(model, block, "post_attention_layernorm", x, a);
    linear(model, block, "mlp.gate_proj", a, d->width, b, d->inner);
    linear(model, block, "mlp.up_proj", a, d->width, c, d->inner);
    for (int i = 0; i < d->inner; i++) b[i] = b[i] / (1 + exp(-b[i])) * c[i];
    linear(model, block, "mlp.down_proj", b, d->inner, a, d->width);
    add_to(x, a, d->width);
}

void reference_logits(reference *model, const uint16_t *tokens, int count,
                      double logits[][VOCABULARY]) {
    const design *d = model->design;
    const char *body = d->is_llama ? "model." : "transformer.";
    tg_shape table = TG_SHAPE(VOCABULARY, d->width);
    const double *embedding =
        find(model, body, d->is_llama ? "embed_tokens.weight" : "wte.weight", table, 0);
    const double *head = d->is_tied ? embedding : find(model, "", "lm_head.weight", table, 0);
    static row k[LAYERS][CONTEXT], v[LAYERS][CONTEXT];
    for (int t = 0; t < count; t++) {
        row x = {0}, last = {0};
        add_to(x, embedding + tokens[t] * d->width, d->width);
        if (!d->is_llama)
            add_to(x,
                   find(model, body, "wpe.weight", TG_SHAPE(CONTEXT, d->width), 0) + t * d->width,
                   d->width);
        for (int layer = 0; layer < LAYERS; layer++)
            (d->is_llama ? llama_block : gpt2_block)(model, layer, t, x, k[layer], v[layer]);
        normalize(model, body, d->is_llama ? "norm" : "ln_f", x, last);
        for (int token = 0; token < VOCABULARY; token++) {
            logits[t][token] = 0;
            for (int i = 0; i < d->width; i++)
                logits[t][token] += last[i] * head[token * d->width + i];
        }
    }
}

double reference_loss(reference *model, const uint16_t *tokens, int samples, int seq) {
    double sum = 0;
    for (int sample = 0; sample < samples; sample++, tokens += seq) {
        row logits[CONTEXT];
        reference_logits(model, tokens, seq, logits);
        for (int t = 0; t < seq; t++) {
            double total = 0;
            for (int token = 0; token < VOCABULARY; token++) total += exp(logits[t][token]);
            sum += log(total) - logits[t][tokens[t + 1]];
        }
    }
    return sum / (samples * seq);
}

reference reference_new(const design *which) {
    reference model = {.design = which};
    reference_loss(&model, (uint16_t[]){0, 0}, 1, 1);
    return model;
}

void reference_free(reference *model) {
    for (int i = 0; i < model->weight_count; i++) free(model->weights[i].values);
}

tg_dict *reference_tensors(const reference *model) {
    tg_dict *tensors = tg_dict_new();
    for (const weight *w = model->weights; w < model->weights + model->weight_count; w++)
        tg_dict_add(tensors, w->name,
                    tg_cast(tg_from_array(w->values, (size_t)w->count, w->shape, TG_F64), TG_F32));
    return tensors;
}

void write_model(const char *folder, const design *which, const tg_dict *tensors) {
    char path[128];
    assert_int_equal(tg_make_folders(folder), TG_OK);
    snprintf(path, sizeof path, "%s/config.json", folder);
    write_text(path, which->config);
    snprintf(path, sizeof path, "%s/model.safetensors", folder);
    if (tensors) assert_int_equal(tg_save_safetensors(path, tensors), TG_OK);
}

/* Every seventh token is 3, which is the padding token of the one design that has any. */
void fill_tokens(uint16_t *tokens, int count) {
    unsigned short state[3] = {4, 5, 6};
    for (int i = 0; i < count; i++)
        tokens[i] = (uint16_t)(i % 7 == 0 ? 3 : nrand48(state) % VOCABULARY);
}
