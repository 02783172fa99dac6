#include "tests/product/counts/model_configs.h"

#include "tests/support/command.h"

static int head_size_of(const transformer *m) {
    return m->head_size ? m->head_size : m->width / m->heads;
}

void write_config(const transformer *m) {
    const char *types[] = {[LLAMA] = "llama", [QWEN3] = "qwen3", [GEMMA2] = "gemma2"};
    json_t *config =
        m->family == GPT2
            ? json_pack("{ss si si si si si si}", "model_type", "gpt2", "n_embd", m->width,
                        "n_layer", m->layers, "n_head", m->heads, "n_inner", m->hidden,
                        "vocab_size", m->vocabulary, "n_positions", 1024)
            : json_pack("{ss si si si si si si si si}", "model_type", types[m->family], "head_dim",
                        head_size_of(m), "hidden_size", m->width, "num_hidden_layers", m->layers,
                        "num_attention_heads", m->heads, "num_key_value_heads", m->key_heads,
                        "intermediate_size", m->hidden, "vocab_size", m->vocabulary,
                        "max_position_embeddings", 8192);
    if (m->window) json_object_set_new(config, "sliding_window", json_integer(m->window));
    assert_int_equal(json_dump_file(config, "config.json", 0), 0);
    json_decref(config);
}

/* How many keys a query meets, on average. */
static double mean_keys(const transformer *m, int layer, int sequence) {
    double window = m->window && m->window < sequence && layer % 2 == 0 ? m->window : sequence;
    return window - window * window / (2 * sequence);
}

/* Each weight of a product takes two operations forward and four backward. A query meets its
 * keys in two products, and attention's backward pass is 2.5 times its forward one. */
double operations_per_token(const transformer *m, int sequence) {
    double width = m->width, size = head_size_of(m), total = 6 * width * m->vocabulary;
    double projections = 2 * width * size * (m->heads + m->key_heads);
    double feed_forward = (m->family == GPT2 ? 2 : 3) * width * m->hidden;
    for (int layer = 0; layer < m->layers; layer++)
        total += 6 * (projections + feed_forward) +
                 3.5 * 4 * mean_keys(m, layer, sequence) * m->heads * size;
    return total;
}
