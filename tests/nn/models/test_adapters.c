/* LoRA through the public API, against the reference with each adapter merged in by plain loops. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/nn/models/reference.h"
#include "tests/support/files.h"

enum { SEQ = 11, RANK = 3, ALPHA = 5, MOST_ELEMENTS = 1024 };

static uint16_t tokens[SEQ + 1];

static tg_tensor *loss_of(const tg_model *model) {
    int32_t ids[SEQ + 1];
    for (int i = 0; i <= SEQ; i++) ids[i] = tokens[i];
    return tg_model_loss(model, tg_from_array(ids, SEQ, TG_SHAPE(1, SEQ), TG_I32),
                         tg_from_array(ids + 1, SEQ, TG_SHAPE(1, SEQ), TG_I32));
}

static void write_base(int which) {
    reference base = reference_new(&designs[which]);
    tg_dict *tensors = reference_tensors(&base);
    write_model("base", &designs[which], tensors);
    tg_dict_free(tensors);
    reference_free(&base);
    fill_tokens(tokens, SEQ + 1);
}

static tg_model *load(const char *folder, const tg_lora_options *lora, tg_dtype dtype) {
    tg_model_options options = tg_model_defaults();
    options.dropout = 0;
    options.dtype = dtype;
    options.lora = lora;
    return tg_model_load(folder, &options);
}

/* A new adapter's B is zero, which would hide every fault. */
static tg_model *with_random_adapter(tg_dtype dtype) {
    tg_lora_options lora = tg_lora_defaults(RANK);
    lora.alpha = ALPHA;
    tg_model *model = load("base", &lora, dtype);
    if (!model) fail_msg("%s", tg_error_message());
    tg_dict *weights = tg_module_parameters(tg_model_module(model), NULL);
    tg_no_grad_begin();
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        tg_tensor *factor = tg_dict_tensor(weights, i);
        assert_int_equal(tg_is_trainable(factor),
                         strstr(tg_dict_name(weights, i), ".lora_") != NULL);
        if (tg_is_trainable(factor))
            tg_assign(factor, tg_uniform(NULL, tg_shape_of(factor), -0.2, 0.2, TG_F32));
        tg_realize(factor);
    }
    tg_no_grad_end();
    tg_dict_free(weights);
    return model;
}

/* Reads A or B, moved by `step` times its gradient. False if the layer has no adapter. */
static bool read_factor(const tg_model *model, const char *weight_name, char factor,
                        tg_gradients *gradients, double step, double *values) {
    char name[96];
    snprintf(name, sizeof name, "%.*s.lora_%c.weight",
             (int)(strrchr(weight_name, '.') - weight_name), weight_name, factor);
    tg_dict *all = tg_module_parameters(tg_model_module(model), NULL);
    tg_tensor *tensor = tg_dict_find(all, name);
    tg_dict_free(all);
    if (!tensor || !strstr(weight_name, ".weight")) return false;
    size_t count = (size_t)tg_numel(tensor);
    double slopes[MOST_ELEMENTS] = {0};
    tg_read(tg_cast(tensor, TG_F64), values, count, TG_F64);
    if (gradients) tg_read(tg_cast(tg_gradient(gradients, tensor), TG_F64), slopes, count, TG_F64);
    for (size_t i = 0; i < count; i++) values[i] += step * slopes[i];
    return true;
}

/* GPT-2 stores its layers' weights as [in, out]. */
static double merged_loss(int which, const tg_model *model, tg_gradients *gradients, double step) {
    reference merged = reference_new(&designs[which]);
    bool is_transposed = designs[which].kind == GPT2_LAYER;
    int adapted = 0;
    for (weight *w = merged.weights; w < merged.weights + merged.weight_count; w++) {
        double a[MOST_ELEMENTS], b[MOST_ELEMENTS];
        if (!read_factor(model, w->name, 'A', gradients, step, a)) continue;
        assert_true(read_factor(model, w->name, 'B', gradients, step, b));
        int64_t outs = w->shape.dims[is_transposed], ins = w->shape.dims[!is_transposed];
        for (int64_t out = 0; out < outs; out++)
            for (int64_t in = 0; in < ins; in++)
                for (int r = 0; r < RANK; r++)
                    w->values[is_transposed ? in * outs + out : out * ins + in] +=
                        (double)ALPHA / RANK * b[out * RANK + r] * a[r * ins + in];
        adapted++;
    }
    assert_true(adapted >= 4 * LAYERS);
    double loss = reference_loss(&merged, tokens, 1, SEQ);
    reference_free(&merged);
    return loss;
}

static double squared_norm(const tg_model *model, tg_gradients *gradients) {
    tg_dict *weights = tg_module_parameters(tg_model_module(model), NULL);
    double sum = 0;
    for (size_t i = 0; i < tg_dict_size(weights); i++)
        if (tg_is_trainable(tg_dict_tensor(weights, i)))
            sum += tg_item(tg_sum(tg_square(tg_gradient(gradients, tg_dict_tensor(weights, i)))));
    tg_dict_free(weights);
    return sum;
}

static void assert_loads_with_loss(const char *folder, double expected) {
    tg_model *model = load(folder, NULL, TG_F32);
    if (!model) fail_msg("%s", tg_error_message());
    assert_close(tg_item(loss_of(model)), expected, 2e-5);
    tg_model_free(model);
}

/* Along the gradient, the loss's slope is the gradient's squared norm. */
static void every_family_takes_an_adapter(void **state) {
    (void)state;
    for (int which = 0; which < DESIGNS; which++) {
        write_base(which);
        tg_model *model = with_random_adapter(TG_F32);
        tg_tape *tape = tg_tape_new();
        tg_tensor *loss = loss_of(model);
        tg_gradients *gradients = tg_backward(tape, loss);
        tg_no_grad_begin();
        double expected = merged_loss(which, model, NULL, 0), step = 1e-6;
        assert_close(tg_item(loss), expected, 2e-5);
        double rise = merged_loss(which, model, gradients, step) -
                      merged_loss(which, model, gradients, -step);
        assert_close(rise / (2 * step) / squared_norm(model, gradients), 1, 1e-3);
        tg_no_grad_end();
        tg_tape_free(tape);

        tg_model_save_adapter(model, "adapter");
        tg_model_save(model, "merged", NULL);
        tg_model_free(model);
        assert_loads_with_loss("adapter", expected);
        assert_loads_with_loss("merged", expected);
    }
}

static tg_tensor *stored(const char *path, const char *name) {
    tg_dict *tensors = tg_load_safetensors(path);
    tg_tensor *copy = tg_cast(tg_dict_find(tensors, name), TG_F64);
    tg_dict_free(tensors);
    return copy;
}

static void frozen_matrices_are_held_in_bf16_and_saved_as_they_came(void **state) {
    (void)state;
    const char *name = "model.embed_tokens.weight";
    tg_model *fresh = tg_model_from_config(designs[PLAIN_LLAMA].config, NULL, NULL);
    tg_model_save(fresh, "base", NULL);
    tg_model_free(fresh);
    tg_model *model = with_random_adapter(TG_BF16);
    const tg_module *module = tg_model_module(model);
    assert_int_equal(tg_dtype_of(tg_module_tensor(module, name)), TG_BF16);
    assert_int_equal(tg_dtype_of(tg_module_tensor(module, "model.norm.weight")), TG_F32);
    tg_model_save(model, "merged", NULL);
    tg_tensor *before = stored("base/model.safetensors", name);
    assert_true(tg_item(tg_max(
                    tg_abs(tg_sub(before, tg_cast(tg_module_tensor(module, name), TG_F64))))) > 0);
    assert_close(tg_item(tg_max(tg_abs(tg_sub(before, stored("merged/model.safetensors", name))))),
                 0, 0);
    tg_model_free(model);
}

/* GPT-2 adds two tables' rows, which must not happen in bf16. */
static void an_f32_model_keeps_frozen_matrices_in_the_bf16_of_their_file(void **state) {
    (void)state;
    for (int which = 0; which < DESIGNS; which++) {
        write_base(which);
        tg_model *model = load("base", NULL, TG_F32);
        tg_model_save_options narrow = tg_model_save_defaults();
        narrow.dtype = TG_BF16;
        tg_model_save(model, "narrow", &narrow);
        tg_model_free(model);

        tg_model *widened = load("narrow", NULL, TG_F32);
        tg_lora_options lora = tg_lora_defaults(RANK);
        model = load("narrow", &lora, TG_F32);
        tg_dict *weights = tg_module_parameters(tg_model_module(model), NULL);
        for (size_t i = 0; i < tg_dict_size(weights); i++) {
            tg_tensor *tensor = tg_dict_tensor(weights, i);
            bool stays = !tg_is_trainable(tensor) && tg_rank(tensor) == 2;
            assert_int_equal(tg_dtype_of(tensor), stays ? TG_BF16 : TG_F32);
        }
        assert_close(tg_item(loss_of(model)), tg_item(loss_of(widened)), 2e-6);
        tg_dict_free(weights);
        tg_model_free(widened);
        tg_model_free(model);
    }
}

static void targets_name_the_ends_of_layers(void **state) {
    (void)state;
    write_base(PLAIN_LLAMA);
    const struct {
        const char *given, *resolved;
    } rows[] = {{"v_proj, q_proj", "q_proj,v_proj"},
                {"1.mlp.up_proj", "model.layers.1.mlp.up_proj"},
                {"all-linear", "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj"}};
    tg_lora_options lora = tg_lora_defaults(RANK);
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        lora.targets = rows[i].given;
        tg_model *model = load("base", &lora, TG_F32);
        assert_string_equal(tg_model_lora(model)->targets, rows[i].resolved);
        tg_model_free(model);
    }
    const char *refused[][2] = {{"proj", "\"proj\" matches no linear layer; there are q_proj"},
                                {"q_proj,embed_tokens", "\"embed_tokens\" matches no linear"},
                                {"lm_head", "head"},
                                {" , ", "is empty"}};
    for (size_t i = 0; i < TG_LENGTH(refused); i++) {
        lora.targets = refused[i][0];
        assert_null(load("base", &lora, TG_F32));
        assert_raised(TG_ERROR_ARGUMENT, refused[i][1]);
    }
}

static void a_model_is_written_in_shards_and_replaces_other_cuts(void **state) {
    (void)state;
    write_base(PLAIN_LLAMA);
    tg_model *model = load("base", NULL, TG_F32);
    double loss = tg_item(loss_of(model));
    tg_model_save_options options = tg_model_save_defaults();
    const int64_t sizes[] = {options.shard_size, 10000, 20000, options.shard_size};
    for (size_t i = 0; i < TG_LENGTH(sizes); i++) {
        options.shard_size = sizes[i];
        assert_int_equal(tg_model_save(model, "cut", &options), TG_OK);
        assert_int_equal(tg_folder_has("cut", "model.safetensors"), sizes[i] > 20000);
        assert_int_equal(tg_folder_has("cut", "model.safetensors.index.json"), sizes[i] <= 20000);
        assert_int_equal(tg_folder_has("cut", "model-00001-of-00002.safetensors"),
                         sizes[i] == 20000);
        assert_loads_with_loss("cut", loss);
    }
    tg_model_free(model);
}

static void a_saved_tokenizer_loads_alone(void **state) {
    (void)state;
    tg_model *model = tg_model_from_config(tg_preset_config("gpt-mini"), NULL, NULL);
    tg_make_folders("small-files");
    tg_model_save_config(model, "small-files");
    tg_model_free(model);
    tg_tokenizer *tokenizer = tg_tokenizer_load("small-files");
    assert_int_equal(tg_tokenizer_size(tokenizer), 256);
    assert_token_ids(tokenizer, "a\u00e9", "97 195 169");
    char *text = tg_detokenize(tokenizer, (int32_t[]){97, 195, 169, 195}, 4);
    assert_string_equal(text, "a\u00e9\ufffd");
    free(text);
    tg_tokenizer_free(tokenizer);
    assert_null(tg_tokenizer_load("nowhere"));
    assert_raised(TG_ERROR_IO, "nowhere");
}

static void misuse_is_an_error(void **state) {
    (void)state;
    write_base(PLAIN_LLAMA);
    tg_model *model = load("base", NULL, TG_F32);
    tg_model_save_adapter(model, "none");
    assert_raised(TG_ERROR_ARGUMENT, "has no adapter");
    tg_model_loss(model, tg_zeros(TG_SHAPE(3), TG_I32), tg_zeros(TG_SHAPE(3), TG_I32));
    assert_raised(TG_ERROR_SHAPE, "[rows, positions]");
    tg_complete_sampling(model, NULL, 0, NULL);
    assert_raised(TG_ERROR_ARGUMENT, "at least one token");
    tg_model_free(model);
    tg_model_loss(NULL, NULL, NULL);
    assert_raised(TG_ERROR_ARGUMENT, "NULL");
    model = with_random_adapter(TG_F32);
    tg_model_save_adapter(model, "base");
    assert_raised(TG_ERROR_IO, "holds a model");
    tg_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(every_family_takes_an_adapter),
        SCOPED_TEST(frozen_matrices_are_held_in_bf16_and_saved_as_they_came),
        SCOPED_TEST(an_f32_model_keeps_frozen_matrices_in_the_bf16_of_their_file),
        SCOPED_TEST(targets_name_the_ends_of_layers),
        SCOPED_TEST(a_model_is_written_in_shards_and_replaces_other_cuts),
        SCOPED_TEST(a_saved_tokenizer_loads_alone),
        SCOPED_TEST(misuse_is_an_error),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
