/* The families' configs: what is refused, the spellings that mean the same, and the sizes of
 * published models. test_architectures.c checks what the families compute. */
#include <math.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/support.h"
#include "nn/models/families.h"
#include "tests/nn/models/reference.h"
#include "tests/support/files.h"

enum { SEQ = 13 };

/* JSON in which ' stands for ". */
static json_t *parse(const char *text) {
    char quoted[1024];
    assert_true(snprintf(quoted, sizeof quoted, "%s", text) < (int)sizeof quoted);
    for (char *quote = quoted; (quote = strchr(quote, '\''));) *quote = '"';
    json_t *value = json_loads(quoted, 0, NULL);
    assert_non_null(value);
    return value;
}

/* A design's config with some keys changed. The value "absent" takes a key out. */
static json_t *changed(const char *name, const char *change) {
    const design *found = designs;
    while (strcmp(found->name, name) != 0) assert_true(++found < designs + DESIGNS);
    json_t *config = json_loads(found->config, 0, NULL), *changes = parse(change), *value;
    const char *key;
    json_object_foreach(changes, key, value) {
        json_object_set(config, key, value);
        if (json_is_string(value) && strcmp(json_string_value(value), "absent") == 0)
            json_object_del(config, key);
    }
    json_decref(changes);
    /* Weights this large make the loss depend on every setting. */
    json_object_set_new(config, "initializer_range", json_real(0.5));
    return config;
}

/* Takes over the config. The same sizes give the same weights. */
static tg_model build(json_t *config, tg_dtype dtype) {
    tg_model model = {.config = config, .dtype = dtype};
    tg_seed(1);
    const tg_family *family = tg_find_family(config);
    if (family && family->build(&model) == TG_OK) {
        model.language->dtype = dtype;
        tg_module_set_training(model.module, false);
    }
    return model;
}

static void discard(tg_model *model) {
    tg_module_free(model->module);
    tg_language_free(model->language);
    json_decref(model->config);
}

static double loss_of(const tg_model *model) {
    if (tg_error() != TG_OK) fail_msg("%s", tg_error_message());
    uint16_t tokens[SEQ + 1];
    int32_t ids[SEQ + 1];
    fill_tokens(tokens, SEQ + 1);
    for (int i = 0; i <= SEQ; i++) ids[i] = tokens[i];
    return tg_item(tg_language_loss(model->language, model->module,
                                    tg_from_array(ids, SEQ, TG_SHAPE(1, SEQ), TG_I32), NULL,
                                    tg_from_array(ids + 1, SEQ, TG_SHAPE(1, SEQ), TG_I32), NULL));
}

static double loss_with(json_t *config) {
    tg_model model = build(config, TG_F32);
    double loss = loss_of(&model);
    discard(&model);
    return loss;
}

static void what_is_not_implemented_is_refused_by_name(void **state) {
    (void)state;
    const struct {
        const char *design, *change, *cause;
    } rows[] = {
        {"mistral", "{'model_type': 'mixtral'}", "\"mixtral\" model is a mixture of experts"},
        {"qwen3", "{'model_type': 'qwen3_moe'}", "mixture of experts"},
        {"qwen3", "{'num_experts': 8}", "mixture of experts, as its \"num_experts\" shows"},
        {"gemma3", "{'model_type': 'gemma3'}", "image tower"},
        {"qwen2", "{'model_type': 'qwen2_vl', 'vision_config': {}}", "\"vision_config\" shows"},
        {"phi3", "{'model_type': 'phi'}", "\"phi\" is not supported, only mlp, cnn, gpt2, "},
        {"qwen2", "{'architectures': ['Qwen2ForRewardModel']}", "Qwen2ForRewardModel"},
        {"gemma3", "{'use_bidirectional_attention': true}", "use_bidirectional_attention"},
        {"gemma3", "{'attn_logit_softcapping': 50}", "attn_logit_softcapping"},
        {"gemma3", "{'rope_parameters': {'rope_theta': 5}}", "for each type of layer"},
        {"gemma3", "{'rope_scaling': {'type': 'linear', 'factor': 2}}", "\"rope_type\""},
        {"gemma3", "{'sliding_window_pattern': 0}", "sliding_window_pattern"},
        {"gemma2", "{'final_logit_softcapping': 0}", "final_logit_softcapping"},
        {"gemma2", "{'attn_logit_softcapping': 1e300}", "attn_logit_softcapping"},
        {"gemma2", "{'sliding_window': null}", "layer 0 has sliding attention"},
        {"gemma2", "{'query_pre_attn_scalar': 0}", "query_pre_attn_scalar"},
        {"gemma2", "{'hidden_activation': 'mish'}", "hidden_activation \"mish\""},
        {"mistral", "{'sliding_window': 0}", "sliding_window"},
        {"mistral", "{'layer_types': ['full_attention']}", "each of the 2 layers"},
        {"qwen3", "{'layer_types': ['full_attention', 'linear_attention']}", "linear_attention"},
        {"qwen3", "{'layer_types': ['full_attention', 7]}", "layer_types"},
        {"qwen3", "{'layer_types': ['full_attention', 'sliding_attention']}", "layer 1 has"},
        {"qwen3", "{'partial_rotary_factor': 0.5}", "partial_rotary_factor"},
        {"qwen2", "{'max_window_layers': -1}", "max_window_layers"},
        {"qwen2", "{'rope_scaling': {'type': 'mrope'}}", "rope type \"mrope\""},
        {"qwen2", "{'rope_scaling': {'type': 'yarn', 'factor': -1}}", "\"factor\" above 0"},
        {"phi3", "{'rope_scaling': {'type': 'linear', 'factor': 2}}", "only longrope"},
        {"phi3", "{'partial_rotary_factor': 1}", "\"long_factor\" of 3 numbers"},
        {"phi3", "{'partial_rotary_factor': 1.5}", "from 0 to 1"},
        {"phi3", "{'original_max_position_embeddings': 1}", "is not finite"},
        {"smollm3", "{'no_rope_layers': [1]}", "no_rope_layers"},
        {"olmo2", "{'sliding_window': 4}", "sliding_window"},
        {"neox", "{'rotary_pct': 'all'}", "rotary_pct"},
        {"neox", "{'rotary_pct': 1}", "even \"head_dim\""},
        {"neox", "{'num_attention_heads': 36}", "do not divide the width 18"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_model model = build(changed(rows[i].design, rows[i].change), TG_F32);
        if (tg_error() == TG_OK) fail_msg("%s takes %s", rows[i].design, rows[i].change);
        assert_raised(tg_error(), rows[i].cause);
        discard(&model);
    }
}

/* The designs are spelled as by transformers 4. */
static void other_spellings_give_the_same_model(void **state) {
    (void)state;
    const struct {
        const char *design, *change;
    } rows[] = {
        {"qwen2",
         "{'rope_theta': 'absent', 'rope_scaling': 'absent', 'max_window_layers': 28, "
         "'layer_types': ['full_attention', 'sliding_attention'], 'rope_parameters': {"
         "'rope_type': 'yarn', 'rope_theta': 9, 'factor': 2, 'beta_fast': 1.2, 'beta_slow': 0.6, "
         "'original_max_position_embeddings': 16}}"},
        {"gemma3",
         "{'rope_theta': 'absent', 'rope_local_base_freq': 'absent', 'rope_scaling': 'absent', "
         "'sliding_window_pattern': 'absent', "
         "'layer_types': ['sliding_attention', 'full_attention'], 'rope_parameters': {"
         "'sliding_attention': {'rope_type': 'default', 'rope_theta': 5}, "
         "'full_attention': {'rope_type': 'linear', 'rope_theta': 30, 'factor': 8}}}"},
        {"phi3",
         "{'rope_theta': 'absent', 'rope_scaling': 'absent', 'partial_rotary_factor': 'absent', "
         "'rope_parameters': {'rope_type': 'longrope', 'rope_theta': 20, "
         "'partial_rotary_factor': 0.7, 'short_factor': [1, 1.5], 'long_factor': [3, 7]}}"},
        {"phi3",
         "{'rope_scaling': {'type': 'su', 'short_factor': [1, 1.5], 'long_factor': [3, 7]}, "
         "'auto_map': {'AutoConfig': 'configuration_phi3.Phi3Config'}}"},
        {"neox", "{'rotary_pct': 'absent', 'rotary_emb_base': 'absent', "
                 "'rope_parameters': {'rope_theta': 40, 'partial_rotary_factor': 0.5}}"},
        {"smollm3", "{'no_rope_layers': [0, 1, 1], "
                    "'layer_types': ['sliding_attention', 'full_attention']}"},
        {"mistral", "{'model_type': 'ministral', 'architectures': ['MinistralForCausalLM'], "
                    "'layer_types': ['sliding_attention', 'sliding_attention']}"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        double expected = loss_with(changed(rows[i].design, "{}"));
        tg_model model = build(changed(rows[i].design, rows[i].change), TG_F32);
        assert_close(loss_of(&model), expected, 0);
        /* The completed config is the one that is saved. It must serve either release alone. */
        assert_null(json_object_get(model.config, "auto_map"));
        const char *keys[] = {"rope_parameters", "rope_scaling"};
        for (size_t k = 0; k < TG_LENGTH(keys); k++) {
            json_t *saved = json_deep_copy(model.config);
            json_object_del(saved, keys[k]);
            assert_close(loss_with(saved), expected, 0);
        }
        discard(&model);
    }
}

/* A run is resumed only if its config comes out the same again. */
static void a_completed_config_stays_as_it_is(void **state) {
    (void)state;
    for (const design *d = designs; d < designs + DESIGNS; d++) {
        tg_model first = build(changed(d->name, "{}"), TG_F32);
        tg_model second = build(json_deep_copy(first.config), TG_F32);
        assert_int_equal(tg_error(), TG_OK);
        if (!json_equal(first.config, second.config)) fail_msg("%s", d->name);
        discard(&first);
        discard(&second);
    }
}

/* Freezes the weights, rounds those that are `chosen` to bf16, and holds them in `dtype`. */
static double loss_with_rounded(const design *d, const char *chosen, tg_dtype dtype) {
    tg_model model = build(changed(d->name, "{}"), TG_BF16);
    tg_dict *weights = tg_module_parameters(model.module, NULL);
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        tg_tensor *tensor = tg_dict_tensor(weights, i);
        tg_set_trainable(tensor, false);
        if (!strstr(tg_dict_name(weights, i), chosen)) continue;
        tg_convert(tensor, TG_BF16);
        tg_realize(tensor);
        tg_convert(tensor, dtype);
    }
    tg_dict_free(weights);
    double loss = loss_of(&model);
    discard(&model);
    return loss;
}

static void frozen_weights_may_be_held_in_bf16(void **state) {
    (void)state;
    for (const design *d = designs; d < designs + DESIGNS; d++) {
        const char *chosen[] = {"", d->kind == GPT2_LAYER ? "wte" : "embed", ".weight"};
        for (size_t c = 0; c < TG_LENGTH(chosen); c++)
            assert_close(loss_with_rounded(d, chosen[c], TG_BF16),
                         loss_with_rounded(d, chosen[c], TG_F32), 1e-6);
    }
}

/* The counts are those that transformers gives. Fresh weights are lazy, so they cost nothing. */
static void published_models_have_their_sizes(void **state) {
    (void)state;
    const struct {
        const char *config;
        int64_t parameters;
    } rows[] = {
        {"{'model_type': 'mistral'}", 7241732096},
        {"{'model_type': 'gemma2'}", 2614341888},
        {"{'model_type': 'phi3', 'sliding_window': 2047}", 3821079552},
        {"{'model_type': 'smollm3'}", 3075098624},
        {"{'model_type': 'gpt_neox'}", 20554567680},
        {"{'model_type': 'olmo2', 'vocab_size': 100352}", 7298617344},
        {"{'model_type': 'qwen3', 'hidden_size': 1024, 'intermediate_size': 3072, "
         "'num_hidden_layers': 28, 'num_attention_heads': 16, 'num_key_value_heads': 8, "
         "'tie_word_embeddings': true}",
         596049920},
        {"{'model_type': 'gemma3_text', 'hidden_size': 1152, 'intermediate_size': 6912, "
         "'num_attention_heads': 4, 'num_key_value_heads': 1, 'vocab_size': 262144}",
         999885952},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_model model = build(parse(rows[i].config), TG_F32);
        tg_dict *weights = tg_module_parameters(model.module, NULL);
        int64_t count = 0;
        for (size_t w = 0; w < tg_dict_size(weights); w++)
            count += tg_numel(tg_dict_tensor(weights, w));
        assert_int_equal(count, rows[i].parameters);
        tg_dict_free(weights);
        discard(&model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(what_is_not_implemented_is_refused_by_name),
        SCOPED_TEST(other_spellings_give_the_same_model),
        SCOPED_TEST(a_completed_config_stays_as_it_is),
        SCOPED_TEST(frozen_weights_may_be_held_in_bf16),
        SCOPED_TEST(published_models_have_their_sizes),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
