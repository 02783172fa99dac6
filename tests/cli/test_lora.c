/* --lora and --freeze through the command: what a run saves, how it resumes, and what is refused.
 * With an argument, that program takes the command's place, in the tests of computing. */
#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/mapping.h"
#include "tests/support/command.h"

#define STEPS "--data text.txt --batch 2 --seq 12 --lr 0.01 "
#define EVALUATE "eval --data text.txt --batch 8 --seq 12 --dtype f32 --json --model "

static void write_config(const char *path, int layers, int width) {
    char text[256];
    snprintf(
        text, sizeof text,
        "{\"model_type\": \"qwen2\", \"vocab_size\": 256, \"num_hidden_layers\": %d, "
        "\"hidden_size\": %d, \"num_attention_heads\": 2, \"num_key_value_heads\": 1, "
        "\"intermediate_size\": 21, \"max_position_embeddings\": 32, \"initializer_range\": 0.2}",
        layers, width);
    write_text(path, text);
}

static void make_base(const char *folder, int layers, int width, int seed) {
    write_config("fresh.json", layers, width);
    tg_remove_tree("first");
    expect_success("train --model fresh.json " STEPS "--steps 1 --seed %d --out first", seed);
    assert_int_equal(rename("first/model", folder), 0);
}

static int start(void **state) {
    int status = start_in_scratch_folder(state);
    write_text("text.txt",
               "How much wood would a woodchuck chuck, if a woodchuck could chuck wood?\n"
               "As much wood as a woodchuck would, if it could.\n");
    make_base("base", 2, 16, 0);
    return status;
}

static double loss_of(const char *model) {
    expect_success(EVALUATE "%s", model);
    return printed_number("loss");
}

static void assert_same_file(const char *first, const char *second) {
    tg_bytes a, b;
    assert_int_equal(tg_file_map(first, &a), TG_OK);
    assert_int_equal(tg_file_map(second, &b), TG_OK);
    assert_int_equal(a.size, b.size);
    assert_memory_equal(a.data, b.data, a.size);
    tg_file_unmap(&a);
    tg_file_unmap(&b);
}

/* How many of a checkpoint's tensors, the optimizer's too, have `part` in their names, or lack it.
 */
static int count_tensors(const char *state_file, const char *part, bool has_it) {
    json_t *state = tg_load_json(state_file), *tensor;
    const char *name;
    int count = 0;
    json_object_foreach(json_object_get(state, "tensors"), name, tensor) {
        count += strstr(name, "model.") && (strstr(name, part) != NULL) == has_it;
    }
    json_decref(state);
    return count;
}

static void computing_an_adapter_leaves_only_that_to_save(void **state) {
    (void)state;
    expect_success("train --model base --lora 4 --lora-alpha 8 " STEPS "--steps 12 --out run");
    assert_contains((char *)command_output.data, "saved adapter: run/adapter");
    assert_false(tg_file_exists("run/model"));
    const char *description = "run/checkpoints/step-00000012/state.json";
    assert_int_equal(count_tensors(description, ".lora_", true), 2 * 7 * 2 * 4);
    assert_int_equal(count_tensors(description, ".lora_", false), 0);

    double loss = loss_of("run");
    assert_true(loss < loss_of("base") - 0.3);
    assert_close(loss_of("run/adapter"), loss, 0);
    assert_close(loss_of("run/checkpoints/step-00000012"), loss, 1e-6);
    expect_success("export --model run --out merged");
    assert_false(tg_file_exists("merged/adapter_config.json"));
    assert_close(loss_of("merged"), loss, 1e-5);
    expect_success("export --model run/checkpoints/step-00000012 --out merged-too");
    assert_same_file("merged/model.safetensors", "merged-too/model.safetensors");
    expect_success("generate --model run --prompt How --tokens 3");

    expect_success("train --model run/adapter " STEPS "--steps 6 --out further");
    assert_true(loss_of("further/adapter") < loss);
}

static void a_run_resumes_to_the_same_bytes(void **state) {
    (void)state;
    const char *rows[][2] = {
        {"--model base --lora 2 --lora-dropout 0.2 --dropout 0.1 --lora-targets v_proj,q_proj",
         "adapter/adapter_model"},
        {"--model base --lora 2 --dtype bf16 --freeze model.layers.0", "adapter/adapter_model"},
        {"--model base --freeze 'model.layers.0.*' --freeze '*embed*' --dtype bf16", "model/model"},
        {"--model fresh.json --lora 2 --dtype bf16", "model/model"}};
    write_config("fresh.json", 1, 8);
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_remove_tree("whole");
        tg_remove_tree("parts");
        expect_success("train %s " STEPS "--steps 5 --out whole", rows[i][0]);
        expect_success("train %s " STEPS "--steps 2 --out parts", rows[i][0]);
        expect_success("train %s " STEPS "--steps 3 --out parts", rows[i][0]);
        expect_success("train --steps 5 --out parts");
        char whole[64], parts[64];
        snprintf(whole, sizeof whole, "whole/%s.safetensors", rows[i][1]);
        snprintf(parts, sizeof parts, "parts/%s.safetensors", rows[i][1]);
        assert_same_file(whole, parts);
        expect_success("train --out parts");
        assert_contains((char *)command_output.data, "finished already");
    }
}

static bool has_changed(const char *model, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "%s/model.safetensors", model);
    tg_dict *before = tg_load_safetensors("base/model.safetensors"),
            *after = tg_load_safetensors(path);
    double change =
        tg_item(tg_max(tg_abs(tg_sub(tg_dict_find(before, name), tg_dict_find(after, name)))));
    tg_dict_free(before);
    tg_dict_free(after);
    return change > 0;
}

static void computing_leaves_frozen_weights_as_they_came(void **state) {
    (void)state;
    const char *first = "model.layers.0.mlp.up_proj.weight",
               *second = "model.layers.1.mlp.up_proj.weight";
    expect_success("train --model base --freeze model.layers.0 --dtype bf16 " STEPS
                   "--steps 2 --out half");
    assert_int_equal(count_tensors("half/checkpoints/step-00000002/state.json", "layers.0", true),
                     0);
    assert_false(has_changed("half/model", first));
    assert_true(has_changed("half/model", second));
    expect_success("export --model half/checkpoints/step-00000002 --out exported");
    assert_same_file("half/model/model.safetensors", "exported/model.safetensors");
    assert_close(loss_of("half/checkpoints/step-00000002"), loss_of("half"), 1e-6);

    /* The weights that this run freezes are no longer the base's. */
    expect_success(
        "train --model half/checkpoints/step-00000002 --freeze model.layers.1 --dtype bf16 " STEPS
        "--steps 1 --out other-half");
    assert_true(count_tensors("other-half/checkpoints/step-00000001/state.json", "layers.1", true) >
                0);
    assert_close(loss_of("other-half/checkpoints/step-00000001"), loss_of("other-half"), 1e-6);
}

static void a_base_is_known_by_its_checksum(void **state) {
    (void)state;
    make_base("here", 2, 16, 1);
    expect_success("train --model here --lora 2 " STEPS "--steps 2 --out based");
    double loss = loss_of("based");
    assert_int_equal(rename("here", "there"), 0);
    const char *uses[] = {EVALUATE "based", EVALUATE "based/checkpoints/step-00000002",
                          "export --model based --out nothing", "train --out based --steps 3"};
    for (size_t i = 0; i < TG_LENGTH(uses); i++) {
        char with_other[160];
        snprintf(with_other, sizeof with_other, "%s --base base", uses[i]);
        expect_failure(1, "as --base", uses[i]);
        expect_failure(1, "is not the base that was trained on", with_other);
    }
    assert_false(tg_file_exists("nothing"));
    assert_close(loss_of("based --base there"), loss, 0);
    expect_success("train --out based --steps 3 --base there");
    expect_success(EVALUATE "based");

    make_base("wider", 2, 20, 0);
    make_base("deeper", 3, 16, 0);
    make_base("shallower", 1, 16, 0);
    expect_failure(1, "does not fit the base wider", EVALUATE "based/adapter --base wider");
    expect_failure(1, "the base has more layers", EVALUATE "based/adapter --base deeper");
    expect_failure(1, "the base has no layer", EVALUATE "based/adapter --base shallower");
}

static void an_export_into_a_run_is_not_its_result(void **state) {
    (void)state;
    expect_success("train --model base --lora 2 " STEPS "--steps 1 --out longer");
    expect_success("export --model longer --out longer/model");
    expect_success("train --steps 4 --out longer");
    assert_true(loss_of("longer") == loss_of("longer/adapter"));
    assert_true(loss_of("longer") != loss_of("longer/model"));
}

static void mistakes_are_named(void **state) {
    (void)state;
    expect_success("train --model base --lora 2 --lora-targets q_proj " STEPS
                   "--steps 1 --out one");
    const struct {
        const char *cause, *flags;
    } rows[] = {
        {"\"query\" matches no linear layer; there are q_proj",
         "--model base --lora 2 --lora-targets query"},
        {"\"layers.0\" matches no parameter", "--model base --freeze layers.0"},
        {"nothing to train", "--model base --freeze '*'"},
        {"every linear layer is frozen", "--model base --lora 2 --freeze model.layers"},
        {"--lora-alpha needs --lora", "--model base --lora-alpha 4"},
        {"--lora-alpha must be above 0", "--model base --lora 2 --lora-alpha 0"},
        {"rank must be from 1 to 65536", "--model base --lora 999999999999"},
        {"--lora differs from the adapter", "--model one --lora 3"},
        {"--lora-targets differs",
         "--model one/checkpoints/step-00000001 --lora 2 --lora-targets v_proj"},
        {"is for a frozen layer", "--model one --freeze model.layers.0"},
        {"is for a frozen layer", "--model one/checkpoints/step-00000001 --freeze model.layers.0"},
        {"--step is a flag of another command", "--model one --step 1"},
        {"--lora was 2, not 3", "--model base --lora 3 --out one"},
        {"--base is for an adapter", "--model base --base base"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        char command[256];
        snprintf(command, sizeof command, "train " STEPS "--steps 2 --out refused %s",
                 rows[i].flags);
        expect_failure(2, rows[i].cause, command);
        assert_false(tg_file_exists("refused"));
    }
    expect_failure(2, "--lora is for transformers", "train --data synthetic --lora 2");

    const char *variants[][2] = {{"{\"use_dora\": true}", "use_dora"},
                                 {"{\"peft_type\": \"IA3\"}", "IA3"},
                                 {"{\"rank_pattern\": {\"q_proj\": 4}}", "rank_pattern"},
                                 {"{\"modules_to_save\": [\"lm_head\"]}", "modules_to_save"},
                                 {"{\"init_lora_weights\": \"pissa\"}", "pissa"},
                                 {"{\"r\": 3}", "\"r\""}};
    json_t *config = tg_load_json("one/adapter/adapter_config.json");
    for (size_t i = 0; i < TG_LENGTH(variants); i++) {
        json_t *changed = json_copy(config);
        json_object_update_new(changed, json_loads(variants[i][0], 0, NULL));
        tg_save_json("one/adapter/adapter_config.json", changed);
        json_decref(changed);
        expect_failure(1, variants[i][1], EVALUATE "one/adapter");
    }
    json_decref(config);
}

static void assert_stored_as(const char *path, const char *type) {
    assert_contains((char *)read_file(path).data, type);
}

static void export_writes_the_type_that_the_model_came_in(void **state) {
    (void)state;
    expect_success("export --model base --dtype bf16 --max-shard-size 8K --out narrow");
    assert_true(tg_file_exists("narrow/model.safetensors.index.json"));
    expect_success("train --model narrow " STEPS "--steps 1 --out tuned");
    assert_stored_as("tuned/model/config.json", "\"float32\"");
    expect_success("train --model tuned " STEPS "--steps 1 --lora 2 --out tuned-again");
    const char *rows[][2] = {
        {"narrow", "\"bfloat16\""},      {"tuned", "\"bfloat16\""},
        {"tuned-again", "\"bfloat16\""}, {"tuned --dtype f32", "\"float32\""},
        {"base", "\"float32\""},         {"tuned/checkpoints/step-00000001", "\"bfloat16\""}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        expect_success("export --model %s --out typed", rows[i][0]);
        assert_stored_as("typed/config.json", rows[i][1]);
        tg_remove_tree("typed");
    }
}

static void an_embedding_grows_only_when_asked(void **state) {
    (void)state;
    write_text("small.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 100, \"n_layer\": 1, "
                             "\"n_embd\": 8, \"n_head\": 1, \"n_positions\": 16}");
    expect_success("train --model small.json --data synthetic --steps 1 --batch 1 --out small");
    expect_failure(1, "--grow-embedding", "train --model small --tokenizer bytes " STEPS);
    expect_success("train --model small --tokenizer bytes --grow-embedding " STEPS
                   "--steps 1 --out grown");
    expect_failure(
        2, "cannot grow while",
        "train --model small --tokenizer bytes --grow-embedding --freeze '*wte*' " STEPS);
    expect_success("train --out grown --steps 2");
    assert_stored_as("grown/model/config.json", "\"vocab_size\": 256");

    expect_success("export --model small --tokenizer bytes --grow-embedding --out larger");
    tg_dict *weights = tg_load_safetensors("larger/model.safetensors");
    tg_tensor *table = tg_dict_find(weights, "transformer.wte.weight");
    double mean = 0;
    for (int row = 0; row < 100; row++) mean += tg_at(table, TG_SHAPE(row, 3)) / 100;
    assert_close(tg_at(table, TG_SHAPE(255, 3)), mean, 1e-7);
    tg_dict_free(weights);
}

static void the_example_trains_an_adapter(void **state) {
    (void)state;
    const char *command = command_path;
    command_path = EXAMPLE;
    expect_success("base text.txt from-example");
    assert_contains((char *)command_output.data, "step 40: loss");
    expect_status(1, "missing text.txt never");
    command_path = command;
    assert_true(loss_of("from-example") < loss_of("base") - 0.3);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        command_path = argv[1];
        cmocka_set_test_filter("computing_*");
    }
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(computing_an_adapter_leaves_only_that_to_save),
        SCOPED_TEST(computing_leaves_frozen_weights_as_they_came),
        SCOPED_TEST(a_run_resumes_to_the_same_bytes),
        SCOPED_TEST(a_base_is_known_by_its_checksum),
        SCOPED_TEST(an_export_into_a_run_is_not_its_result),
        SCOPED_TEST(mistakes_are_named),
        SCOPED_TEST(the_example_trains_an_adapter),
        SCOPED_TEST(export_writes_the_type_that_the_model_came_in),
        SCOPED_TEST(an_embedding_grows_only_when_asked),
    };
    return cmocka_run_group_tests(tests, start, stop_in_scratch_folder);
}
