#include "tests/product/counts/model_configs.h"

#include "tests/support/command.h"

void write_config(const transformer *m) {
    json_t *config =
        m->family == GPT2
            ? json_pack("{ss si si si si si si}", "model_type", "gpt2", "n_embd", m->width,
                        "n_layer", m->layers, "n_head", m->heads, "n_inner", m->hidden,
                        "vocab_size", m->vocabulary, "n_positions", 1024)
            : json_pack("{ss si si si si si si si}", "model_type", "llama", "hidden_size", m->width,
                        "num_hidden_layers", m->layers, "num_attention_heads", m->heads,
                        "num_key_value_heads", m->key_heads, "intermediate_size", m->hidden,
                        "vocab_size", m->vocabulary, "max_position_embeddings", 8192);
    assert_int_equal(json_dump_file(config, "config.json", 0), 0);
    json_decref(config);
}

/* Each weight of a product takes two operations forward and four backward. A query meets half the
 * keys, in two products, and attention's backward pass is 2.5 times its forward one. */
double operations_per_token(const transformer *m, int sequence) {
    double width = m->width;
    double projections = 2 * width * width * (1 + (double)m->key_heads / m->heads);
    double feed_forward = (m->family == LLAMA ? 3 : 2) * width * m->hidden;
    double layer = 6 * (projections + feed_forward) + 3.5 * 2 * sequence * width;
    return m->layers * layer + 6 * width * m->vocabulary;
}
