#include "tests/nn/models/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "tests/support/files.h"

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
    const design *d = model->design;
    bool is_turned = d->kind == GPT2_LAYER;
    bool is_qkv = strstr(name, "self_attn") && !strstr(name, "o_proj");
    const double *w = find_part(model, block, name, "weight",
                                is_turned ? TG_SHAPE(in, out) : TG_SHAPE(out, in), 0);
    const double *bias = d->has_biases || (d->has_only_qkv_biases && is_qkv)
                             ? find_part(model, block, name, "bias", TG_SHAPE(out), 0)
                             : NULL;
    for (int o = 0; o < out; o++) {
        y[o] = bias ? bias[o] : 0;
        for (int i = 0; i < in; i++) y[o] += x[i] * w[is_turned ? i * out + o : o * in + i];
    }
}

/* y may be x. */
static void normalize_part(reference *model, const char *block, const char *name, const double *x,
                           double *y, int count) {
    const design *d = model->design;
    double offset = d->kind == GEMMA_LAYER;
    const double *gain = find_part(model, block, name, "weight", TG_SHAPE(count), 1 - offset);
    const double *bias = d->kind == GPT2_LAYER || d->kind == NEOX_LAYER
                             ? find_part(model, block, name, "bias", TG_SHAPE(count), 0)
                             : NULL;
    double mean = 0, square = 0;
    for (int i = 0; bias && i < count; i++) mean += x[i] / count;
    for (int i = 0; i < count; i++) square += (x[i] - mean) * (x[i] - mean) / count;
    for (int i = 0; i < count; i++)
        y[i] = (x[i] - mean) / sqrt(square + d->eps) * (offset + gain[i]) + (bias ? bias[i] : 0);
}

static void normalize(reference *model, const char *block, const char *name, const double *x,
                      double *y) {
    normalize_part(model, block, name, x, y, model->design->width);
}

/* One token in one layer. */
typedef struct {
    int layer, position, length; /* the length is that of the whole sequence */
    row *k, *v;                  /* of the layer, by position */
} place;

static double between_0_and_1(double x) {
    return fmin(1, fmax(0, x));
}

static double frequency_of(const rope_design *rope, int pair, int pairs, int length) {
    double plain = pow(rope->theta, -(double)pair / pairs), kept = 0;
    if (rope->long_factors[0] > 0)
        return plain /
               (length > rope->original_context ? rope->long_factors : rope->short_factors)[pair];
    if (rope->factor == 0) return plain;
    if (rope->high_factor > 0)
        kept = (rope->original_context * plain / (2 * M_PI) - rope->low_factor) /
               (rope->high_factor - rope->low_factor);
    if (rope->last_slowed > 0)
        kept = (rope->last_slowed - pair) / (rope->last_slowed - rope->first_slowed);
    kept = between_0_and_1(kept);
    return plain * (kept + (1 - kept) / rope->factor);
}

static void rotate(const design *d, const place *at, double *x, int heads) {
    const rope_design *rope = &d->ropes[at->layer];
    int half = (rope->width ? rope->width : d->head_size) / 2;
    double gain = rope->gain > 0 ? rope->gain : 1;
    for (int i = 0; i < half && rope->theta > 0; i++) {
        double angle = at->position * frequency_of(rope, i, half, at->length);
        double c = gain * cos(angle), s = gain * sin(angle);
        for (double *pair = x + i; pair < x + heads * d->head_size; pair += d->head_size) {
            double first = pair[0], second = pair[half];
            pair[0] = first * c - second * s;
            pair[half] = second * c + first * s;
        }
    }
}

static double capped(double x, double cap) {
    return cap > 0 ? cap * tanh(x / cap) : x;
}

/* Rotates the query and the token's own key first. */
static void attend(const design *d, const place *at, double *q, double *y) {
    rotate(d, at, q, d->heads);
    rotate(d, at, at->k[at->position], d->groups);
    double scale = 1 / sqrt(d->score_divisor > 0 ? d->score_divisor : d->head_size) /
                   (d->scales_by_layer ? at->layer + 1 : 1);
    int end = at->position + 1, window = d->windows[at->layer];
    int first = window > 0 && end > window ? end - window : 0;
    for (int head = 0; head < d->heads; head++) {
        int own = head * d->head_size, shared = head / (d->heads / d->groups) * d->head_size;
        double shares[CONTEXT], total = 0;
        for (int t = first; t < end; t++) {
            double score = 0;
            for (int i = 0; i < d->head_size; i++) score += q[own + i] * at->k[t][shared + i];
            total += shares[t] = exp(capped(score * scale, d->score_cap));
        }
        for (int i = 0; i < d->head_size; i++) {
            y[own + i] = 0;
            for (int t = first; t < end; t++)
                y[own + i] += shares[t] / total * at->v[t][shared + i];
        }
    }
}

static void add_to(double *x, const double *y, int count) {
    for (int i = 0; i < count; i++) x[i] += y[i];
}

static void copy(double *to, const double *from, int count) {
    memcpy(to, from, sizeof(double) * (size_t)count);
}

static double gelu(double x, bool exact) {
    double inner = exact ? erf(x / sqrt(2)) : tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    return x * (1 + inner) / 2;
}

static void gpt2_layer(reference *model, const place *at, double *x) {
    const design *d = model->design;
    char block[32];
    snprintf(block, sizeof block, "transformer.h.%d.", at->layer);
    row a = {0}, b = {0};
    normalize(model, block, "ln_1", x, a);
    linear(model, block, "attn.c_attn", a, d->width, b, 3 * d->width);
    copy(at->k[at->position], b + d->width, d->width);
    copy(at->v[at->position], b + 2 * d->width, d->width);
    attend(d, at, b, a);
    linear(model, block, "attn.c_proj", a, d->width, b, d->width);
    add_to(x, b, d->width);
    normalize(model, block, "ln_2", x, a);
    linear(model, block, "mlp.c_fc", a, d->width, b, d->inner);
    for (int i = 0; i < d->inner; i++) b[i] = gelu(b[i], d->has_exact_gelu);
    linear(model, block, "mlp.c_proj", b, d->inner, a, d->width);
    add_to(x, a, d->width);
}

static void neox_layer(reference *model, const place *at, double *x) {
    const design *d = model->design;
    char block[32];
    snprintf(block, sizeof block, "gpt_neox.layers.%d.", at->layer);
    row a = {0}, b = {0}, q = {0}, input;
    copy(input, x, d->width);
    normalize(model, block, "input_layernorm", x, a);
    linear(model, block, "attention.query_key_value", a, d->width, b, 3 * d->width);
    double *parts[] = {q, at->k[at->position], at->v[at->position]};
    for (int i = 0; i < 3 * d->heads; i++)
        copy(parts[i % 3] + i / 3 * d->head_size, b + i * d->head_size, d->head_size);
    attend(d, at, q, a);
    linear(model, block, "attention.dense", a, d->width, b, d->width);
    add_to(x, b, d->width);
    normalize(model, block, "post_attention_layernorm", d->is_parallel ? input : x, a);
    linear(model, block, "mlp.dense_h_to_4h", a, d->width, b, d->inner);
    for (int i = 0; i < d->inner; i++) b[i] = gelu(b[i], d->has_exact_gelu);
    linear(model, block, "mlp.dense_4h_to_h", b, d->inner, a, d->width);
    add_to(x, a, d->width);
}

/* In place, as is the MLP below. */
static void llama_attention(reference *model, const char *block, const place *at, double *x) {
    const design *d = model->design;
    int size = d->head_size, queries = d->heads * size, keys = d->groups * size;
    row q = {0}, y = {0};
    double *k = at->k[at->position], *v = at->v[at->position];
    if (d->kind == PHI3_LAYER) {
        linear(model, block, "self_attn.qkv_proj", x, d->width, q, queries + 2 * keys);
        copy(k, q + queries, keys);
        copy(v, q + queries + keys, keys);
    } else {
        linear(model, block, "self_attn.q_proj", x, d->width, q, queries);
        linear(model, block, "self_attn.k_proj", x, d->width, k, keys);
        linear(model, block, "self_attn.v_proj", x, d->width, v, keys);
    }
    if (d->kind == OLMO_LAYER) {
        normalize_part(model, block, "self_attn.q_norm", q, q, queries);
        normalize_part(model, block, "self_attn.k_norm", k, k, keys);
    }
    for (int i = 0; i < queries && d->norms_each_head; i += size) {
        normalize_part(model, block, "self_attn.q_norm", q + i, q + i, size);
        if (i < keys) normalize_part(model, block, "self_attn.k_norm", k + i, k + i, size);
    }
    attend(d, at, q, y);
    linear(model, block, "self_attn.o_proj", y, queries, x, d->width);
}

static void llama_mlp(reference *model, const char *block, double *x) {
    const design *d = model->design;
    row gate = {0};
    double *up = gate + d->inner;
    if (d->kind == PHI3_LAYER) {
        linear(model, block, "mlp.gate_up_proj", x, d->width, gate, 2 * d->inner);
    } else {
        linear(model, block, "mlp.gate_proj", x, d->width, gate, d->inner);
        linear(model, block, "mlp.up_proj", x, d->width, up, d->inner);
    }
    for (int i = 0; i < d->inner; i++)
        up[i] *= d->kind == GEMMA_LAYER ? gelu(gate[i], false) : gate[i] / (1 + exp(-gate[i]));
    linear(model, block, "mlp.down_proj", up, d->inner, x, d->width);
}

static void llama_layer(reference *model, const place *at, double *x) {
    const design *d = model->design;
    bool norms_after = d->kind == GEMMA_LAYER || d->kind == OLMO_LAYER;
    char block[32];
    snprintf(block, sizeof block, "model.layers.%d.", at->layer);
    row a = {0};
    copy(a, x, d->width);
    if (d->kind != OLMO_LAYER) normalize(model, block, "input_layernorm", a, a);
    llama_attention(model, block, at, a);
    if (norms_after) normalize(model, block, "post_attention_layernorm", a, a);
    add_to(x, a, d->width);

    copy(a, x, d->width);
    if (!norms_after) normalize(model, block, "post_attention_layernorm", a, a);
    if (d->kind == GEMMA_LAYER) normalize(model, block, "pre_feedforward_layernorm", a, a);
    llama_mlp(model, block, a);
    if (norms_after) normalize(model, block, "post_feedforward_layernorm", a, a);
    add_to(x, a, d->width);
}

typedef struct {
    const char *body, *embedding, *norm, *head;
    void (*layer)(reference *model, const place *at, double *x);
} outline;

static outline outline_of(layer_kind kind) {
    if (kind == GPT2_LAYER)
        return (outline){"transformer.", "wte.weight", "ln_f", "lm_head.weight", gpt2_layer};
    if (kind == NEOX_LAYER)
        return (outline){"gpt_neox.", "embed_in.weight", "final_layer_norm", "embed_out.weight",
                         neox_layer};
    return (outline){"model.", "embed_tokens.weight", "norm", "lm_head.weight", llama_layer};
}

void reference_logits(reference *model, const uint16_t *tokens, int count,
                      double logits[][VOCABULARY]) {
    const design *d = model->design;
    outline own = outline_of(d->kind);
    tg_shape table = TG_SHAPE(VOCABULARY, d->width);
    const double *embedding = find(model, own.body, own.embedding, table, 0);
    const double *head = d->is_tied ? embedding : find(model, "", own.head, table, 0);
    static row k[LAYERS][CONTEXT], v[LAYERS][CONTEXT];
    for (int t = 0; t < count; t++) {
        row x = {0}, last = {0};
        add_to(x, embedding + tokens[t] * d->width, d->width);
        for (int i = 0; i < d->width && d->kind == GEMMA_LAYER; i++) x[i] *= sqrt(d->width);
        if (d->kind == GPT2_LAYER)
            add_to(x,
                   find(model, own.body, "wpe.weight", TG_SHAPE(CONTEXT, d->width), 0) +
                       t * d->width,
                   d->width);
        for (int layer = 0; layer < LAYERS; layer++)
            own.layer(model, &(place){layer, t, count, k[layer], v[layer]}, x);
        normalize(model, own.body, own.norm, x, last);
        for (int token = 0; token < VOCABULARY; token++) {
            double logit = 0;
            for (int i = 0; i < d->width; i++) logit += last[i] * head[token * d->width + i];
            logits[t][token] = capped(logit, d->logit_cap);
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

/* Every seventh token is 3, which is the padding token of the designs that have any. */
void fill_tokens(uint16_t *tokens, int count) {
    unsigned short state[3] = {4, 5, 6};
    for (int i = 0; i < count; i++)
        tokens[i] = (uint16_t)(i % 7 == 0 ? 3 : nrand48(state) % VOCABULARY);
}
