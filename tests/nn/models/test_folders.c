/* Model folders as they are published, and as they go wrong. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/json.h"
#include "tests/nn/models/reference.h"
#include "tests/support/files.h"

enum { SEQ = 11 };

static tg_model *load(const char *path) {
    tg_model_options options = tg_model_defaults();
    options.dropout = 0;
    tg_model *model = tg_model_load(path, &options);
    assert_int_equal(model == NULL, tg_error() != TG_OK);
    return model;
}

static void assert_reference_loss(const char *folder, int which) {
    uint16_t tokens[SEQ + 1];
    int32_t ids[SEQ + 1];
    fill_tokens(tokens, SEQ + 1);
    for (int i = 0; i <= SEQ; i++) ids[i] = tokens[i];
    reference expected = reference_new(&designs[which]);
    tg_model *model = load(folder);
    if (!model) fail_msg("%s", tg_error_message());
    tg_tensor *loss = tg_model_loss(model, tg_from_array(ids, SEQ, TG_SHAPE(1, SEQ), TG_I32),
                                    tg_from_array(ids + 1, SEQ, TG_SHAPE(1, SEQ), TG_I32));
    assert_close(tg_item(loss), reference_loss(&expected, tokens, 1, SEQ), 1e-5);
    tg_model_free(model);
    reference_free(&expected);
}

static void assert_refused(const char *path, tg_status status, const char *cause) {
    assert_null(load(path));
    assert_raised(status, cause);
}

typedef struct {
    const char *prefix;   /* put before each name */
    size_t dropped;       /* letters taken from the start of each name */
    const char *left_out; /* names that hold this */
    tg_dtype dtype;
} rewriting;

static tg_dict *rewritten(int which, rewriting how) {
    reference model = reference_new(&designs[which]);
    tg_dict *plain = reference_tensors(&model), *result = tg_dict_new();
    for (size_t i = 0; i < tg_dict_size(plain); i++) {
        const char *name = tg_dict_name(plain, i);
        if (how.left_out && strstr(name, how.left_out)) continue;
        char *changed = tg_text("%s%s", how.prefix ? how.prefix : "", name + how.dropped);
        tg_dict_add(result, changed, tg_cast(tg_dict_tensor(plain, i), how.dtype));
        free(changed);
    }
    tg_dict_free(plain);
    reference_free(&model);
    return result;
}

/* Frees the tensors. */
static void write_with(const char *folder, int which, tg_dict *tensors, const char *name,
                       tg_tensor *extra) {
    if (name) tg_dict_add(tensors, name, extra);
    write_model(folder, &designs[which], tensors);
    tg_dict_free(tensors);
}

static void published_forms_load_alike(void **state) {
    (void)state;
    tg_dict *tensors = rewritten(PLAIN_GPT2, (rewriting){.dropped = strlen("transformer.")});
    tg_dict_add(tensors, "h.0.attn.masked_bias", tg_scalar(-1e4, TG_F32));
    write_with("body", PLAIN_GPT2, tensors, "h.1.attn.bias",
               tg_ones(TG_SHAPE(1, 1, 19, 19), TG_BOOL));
    assert_reference_loss("body", PLAIN_GPT2);

    tensors = rewritten(PLAIN_GPT2, (rewriting){.prefix = "module._orig_mod.", .dtype = TG_F16});
    write_with("wrapped", PLAIN_GPT2, tensors, "module._orig_mod.lm_head.weight",
               tg_dict_tensor(tensors, 0));
    assert_reference_loss("wrapped", PLAIN_GPT2);

    tg_dict *whole = rewritten(TIED_LLAMA, (rewriting){.dtype = TG_BF16});
    tensors = rewritten(TIED_LLAMA, (rewriting){.left_out = "embed_tokens", .dtype = TG_BF16});
    tg_dict_add(tensors, "model.layers.0.self_attn.rotary_emb.inv_freq",
                tg_ones(TG_SHAPE(3), TG_F32));
    write_with("head-only", TIED_LLAMA, tensors, "lm_head.weight", tg_dict_tensor(whole, 0));
    assert_reference_loss("head-only", TIED_LLAMA);
    tg_dict_free(whole);

    whole = rewritten(NEOX, (rewriting){0});
    write_with("renamed", NEOX, rewritten(NEOX, (rewriting){.left_out = "embed_out"}),
               "lm_head.weight", tg_dict_find(whole, "embed_out.weight"));
    assert_reference_loss("renamed", NEOX);
    tg_dict_free(whole);
}

static void shards_load_through_the_links_of_a_cache(void **state) {
    (void)state;
    write_model("cache/snapshots/abc", &designs[PLAIN_LLAMA], NULL);
    tg_make_folders("cache/blobs");
    tg_make_folders("cache/refs");
    write_text("cache/refs/main", "abc");
    tg_dict *whole = rewritten(PLAIN_LLAMA, (rewriting){.dtype = TG_BF16});
    tg_dict *shards[] = {tg_dict_new(), tg_dict_new()};
    json_t *map = json_object(), *index = json_pack("{so}", "weight_map", map);
    for (size_t i = 0; i < tg_dict_size(whole); i++) {
        tg_dict_add(shards[i % 2], tg_dict_name(whole, i), tg_dict_tensor(whole, i));
        json_object_set_new(map, tg_dict_name(whole, i), json_string(i % 2 ? "two" : "one"));
    }
    tg_save_json("cache/snapshots/abc/model.safetensors.index.json", index);
    tg_save_safetensors("cache/blobs/1", shards[0]);
    assert_int_equal(symlink("../../blobs/1", "cache/snapshots/abc/one"), 0);
    assert_int_equal(symlink("../../blobs/2", "cache/snapshots/abc/two"), 0);
    assert_refused("cache", TG_ERROR_IO, "abc/two: No such file");
    tg_save_safetensors("cache/blobs/2", shards[1]);
    assert_reference_loss("cache", PLAIN_LLAMA);
    assert_reference_loss("cache/snapshots/abc/", PLAIN_LLAMA);

    json_object_set_new(map, "lm_head.weight", json_string("../../blobs/2"));
    tg_save_json("cache/snapshots/abc/model.safetensors.index.json", index);
    assert_refused("cache", TG_ERROR_FORMAT, "in the same folder");
    json_decref(index);
    tg_dict_free(shards[0]);
    tg_dict_free(shards[1]);
    tg_dict_free(whole);
}

static void a_saved_folder_is_complete_without_its_source(void **state) {
    (void)state;
    for (int which = 0; which < DESIGNS; which++) {
        write_with("source", which, rewritten(which, (rewriting){.dtype = TG_BF16}), NULL, NULL);
        write_text("source/tokenizer.model", "a tokenizer that training does not need");
        tg_model *model = load("source");
        remove("source/tokenizer.model");
        assert_int_equal(tg_model_save(model, "saved", NULL), TG_OK);
        tg_model_free(model);
        assert_reference_loss("saved", which);
        assert_contains((char *)read_file("saved/tokenizer.model").data, "does not need");
        assert_contains((char *)read_file("saved/config.json").data, "\"dtype\": \"float32\"");
    }
}

static void wrong_weights_are_named(void **state) {
    (void)state;
    const struct {
        const char *left_out, *added;
        tg_shape shape;
        tg_dtype dtype;
        tg_status status;
        const char *cause;
    } rows[] = {
        {"1.ln_2.bias",
         NULL,
         {0},
         TG_F32,
         TG_ERROR_SHAPE,
         "\"transformer.h.1.ln_2.bias\" is missing"},
        {"0.mlp.c_fc.weight", "h.0.mlp.c_fc.weight", TG_SHAPE(60, 15), TG_F32, TG_ERROR_SHAPE,
         "c_fc.weight\" has the shape [60, 15], but the config needs [15, 60]"},
        {NULL, "h.2.ln_1.bias", TG_SHAPE(15), TG_F32, TG_ERROR_SHAPE, "no place for the weight"},
        {"ln_f.bias", "ln_f.bias", TG_SHAPE(15), TG_U8, TG_ERROR_TYPE, "quantized"},
        {NULL, "lm_head.weight", TG_SHAPE(131, 15), TG_F32, TG_ERROR_FORMAT, "tie_word_embeddings"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_with("wrong", PLAIN_GPT2,
                   rewritten(PLAIN_GPT2, (rewriting){.left_out = rows[i].left_out}), rows[i].added,
                   tg_ones(rows[i].shape, rows[i].dtype));
        assert_refused("wrong", rows[i].status, rows[i].cause);
    }
    remove("wrong/model.safetensors");
    assert_refused("wrong", TG_ERROR_IO, "has no model.safetensors");
    write_text("wrong/pytorch_model.bin", "x");
    assert_refused("wrong", TG_ERROR_IO, "pickle");
}

static void no_key_that_changes_the_mathematics_is_ignored(void **state) {
    (void)state;
    const struct {
        int design;
        const char *change, *cause;
    } rows[] = {
        {PLAIN_GPT2, "{\"model_type\": \"falcon\"}", "\"falcon\" is not supported"},
        {PLAIN_GPT2, "{\"architectures\": [\"GPT2ForTokenClassification\"]}", "GPT2ForToken"},
        {PLAIN_GPT2, "{\"n_head\": 4}", "4 heads (\"n_head\") do not divide the width 15"},
        {PLAIN_GPT2, "{\"n_layer\": 2.5}", "\"n_layer\" must be a whole number"},
        {PLAIN_GPT2, "{\"activation_function\": \"mish\"}", "\"mish\""},
        {PLAIN_GPT2, "{\"add_cross_attention\": true}", "add_cross_attention"},
        {PLAIN_GPT2, "{\"pruned_heads\": {\"0\": [1]}}", "pruned_heads"},
        {PLAIN_GPT2, "{\"is_causal\": false}", "is_causal"},
        {PLAIN_GPT2, "{\"tie_word_embeddings\": \"false\"}", "true or false"},
        {PLAIN_LLAMA, "{\"num_attention_heads\": 4}", "do not divide the width 18"},
        {PLAIN_LLAMA, "{\"num_attention_heads\": 99, \"head_dim\": null}", "do not divide"},
        {PLAIN_LLAMA, "{\"num_key_value_heads\": 4}", "4 key-value heads"},
        {PLAIN_LLAMA, "{\"head_dim\": 5}", "even \"head_dim\""},
        {PLAIN_LLAMA, "{\"rope_scaling\": {\"type\": \"dynamic\"}}", "rope type \"dynamic\""},
        {PLAIN_LLAMA, "{\"rope_parameters\": {\"rope_type\": \"yarn\"}}", "needs a \"factor\""},
        {PLAIN_LLAMA, "{\"rope_scaling\": {\"rope_type\": \"llama3\"}}", "needs a \"factor\""},
        {PLAIN_LLAMA, "{\"rope_parameters\": {\"full_attention\": {}}}", "full_attention"},
        {PLAIN_LLAMA, "{\"partial_rotary_factor\": 0.5}", "partial_rotary_factor"},
        {PLAIN_LLAMA, "{\"rope_interleaved\": true}", "rope_interleaved"},
        {PLAIN_LLAMA, "{\"sliding_window\": 8}", "sliding_window"},
        {PLAIN_LLAMA, "{\"quantization_config\": {\"bits\": 4}}", "quantization_config"},
        {PLAIN_LLAMA, "{\"pad_token_id\": 131}", "pad_token_id"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        json_t *config = json_loads(designs[rows[i].design].config, 0, NULL);
        json_object_update_new(config, json_loads(rows[i].change, 0, NULL));
        tg_save_json("changed.json", config);
        json_decref(config);
        assert_null(load("changed.json"));
        assert_raised(tg_error(), rows[i].cause);
    }
}

/* Fresh weights are lazy, so the largest costs nothing. The defaults of a Llama are Llama 2 7B's.
 */
static void presets_and_defaults_have_the_published_sizes(void **state) {
    (void)state;
    const struct {
        const char *name;
        int64_t parameters;
    } rows[] = {{"gpt2", 124439808},      {"gpt2-medium", 354823168}, {"gpt2-large", 774030080},
                {"gpt2-xl", 1557611200},  {"gpt2.json", 124439808},   {"llama.json", 6738415616},
                {"llama-8b", 8030261248}, {"llama-70b", 70553706496}, {"qwen2.5-7b", 7615616512}};
    write_text("gpt2.json", "{\"model_type\": \"gpt2\"}");
    write_text("llama.json", "{\"model_type\": \"llama\"}");
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        const char *preset = tg_preset_config(rows[i].name);
        tg_model *model = preset ? tg_model_from_config(preset, NULL, NULL) : load(rows[i].name);
        assert_int_equal(tg_model_size(model, TG_MODEL_PARAMETERS), rows[i].parameters);
        tg_model_free(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(published_forms_load_alike),
        SCOPED_TEST(shards_load_through_the_links_of_a_cache),
        SCOPED_TEST(a_saved_folder_is_complete_without_its_source),
        SCOPED_TEST(wrong_weights_are_named),
        SCOPED_TEST(no_key_that_changes_the_mathematics_is_ignored),
        SCOPED_TEST(presets_and_defaults_have_the_published_sizes),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
