/* Transformers of any size, as configs that the command can open. */
#ifndef TG_TESTS_PRODUCT_COUNTS_MODEL_CONFIGS_H
#define TG_TESTS_PRODUCT_COUNTS_MODEL_CONFIGS_H

typedef struct {
    enum { GPT2, LLAMA, QWEN3, GEMMA2 } family;
    int width, layers, heads, key_heads, hidden, vocabulary;
    int head_size; /* 0 for the width over the heads */
    int window;    /* of the first of each two layers in GEMMA2 */
} transformer;

/* Writes config.json in the current folder. */
void write_config(const transformer *model);

/* The operations that training needs for one token of a causal sequence, from the sizes alone. */
double operations_per_token(const transformer *model, int sequence);

#endif
