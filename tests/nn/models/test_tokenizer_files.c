/* What a folder's tokenizer files and generation config mean, and what is saved of them. The ids
 * are those that AutoTokenizer of transformers 5 gives for the same files. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/json.h"
#include "nn/models/sampling.h"
#include "tests/support/command.h"

/* The tests write JSON with ` for its quotes. */
static void put(const char *path, const char *text) {
    char *copy = strdup(text);
    for (char *at = copy; (at = strchr(at, '`'));) *at = '"';
    write_text(path, copy);
    free(copy);
}

static void empty_folder(const char *folder) {
    assert_int_equal(tg_remove_tree(folder), TG_OK);
    assert_int_equal(tg_make_folders(folder), TG_OK);
}

#define VOCABULARY                                                                                 \
    "{`<|endoftext|>`: 0, `a`: 1, `b`: 2, `Ġ`: 3, `Ċ`: 4, `!`: 5, `1`: 6, `Ġa`: 7, `!Ċ`: 8, "  \
    "`11`: 9, `Ã`: 10, `¡`: 11, `Ì`: 12, `ģ`: 13, `<`: 14, `>`: 15, `<s>`: 16}"
#define START_TEMPLATE                                                                             \
    "{`type`: `TemplateProcessing`, `pair`: [], `single`: [{`SpecialToken`: {`id`: `<s>`, "        \
    "`type_id`: 0}}, {`Sequence`: {`id`: `A`, `type_id`: 0}}], "                                   \
    "`special_tokens`: {`<s>`: {`id`: `<s>`, `ids`: [16], `tokens`: [`<s>`]}}}"
#define BYTE_LEVEL "{`type`: `ByteLevel`, `add_prefix_space`: false, `trim_offsets`: true}"
#define ONE_FILE(post_processor)                                                                   \
    "{`added_tokens`: [{`id`: 16, `content`: `<s>`, `special`: true, `normalized`: false, "        \
    "`lstrip`: false, `rstrip`: false, `single_word`: false}], `pre_tokenizer`: {`type`: "         \
    "`Sequence`, `pretokenizers`: [{`type`: `Digits`, `individual_digits`: true}, " BYTE_LEVEL     \
    "]}, `post_processor`: " post_processor ", `model`: {`type`: `BPE`, `vocab`: " VOCABULARY      \
    ", `merges`: [`Ġ a`, `! Ċ`, `1 1`]}}"
#define GPT2 "`tokenizer_class`: `GPT2Tokenizer`"
#define QWEN "`tokenizer_class`: `Qwen2Tokenizer`"
#define SMALL_GPT2 "`model_type`: `gpt2`, `vocab_size`: 20, `n_embd`: 12, `n_layer`: 1"

typedef struct {
    const char *settings, *other_name, *other;
    bool is_pair;
} tokenizer_files;

static void write_tokenizer(tokenizer_files files) {
    empty_folder("t");
    if (files.is_pair) {
        put("t/vocab.json", VOCABULARY);
        put("t/merges.txt", "#version: 0.2\nĠ a\n! Ċ\n1 1\n");
    } else {
        put("t/tokenizer.json", ONE_FILE("null"));
    }
    if (files.settings) put("t/tokenizer_config.json", files.settings);
    if (files.other) put(files.other_name, files.other);
}

static tg_model *open_model(const char *path, const char *tokenizer) {
    tg_model_options options = tg_model_defaults();
    options.tokenizer = tokenizer;
    tg_model *model = tg_model_load(path, &options);
    if (!model) fail_msg("%s", tg_error_message());
    return model;
}

static void assert_ids(tg_model *model, const char *text, const char *expected) {
    assert_token_ids(tg_model_tokenizer(model), text, expected);
}

/* The ids must stay the same after the tokenizer has been saved beside a config.json that would
 * imply another class of tokenizer. */
static void all_files_of_a_tokenizer_count(void **state) {
    (void)state;
    const struct {
        tokenizer_files files;
        const char *text, *ids;
    } rows[] = {
        {{.settings = NULL}, "11<s>", "6 6 16"},
        {{.settings = "{`added_tokens_decoder`: {`17`: {`content`: `<a>`}}}"}, "a<a>", "1 17"},
        {{.other_name = "t/added_tokens.json", "{`<b>`: 30, `<a>`: 29}"}, "<a><b>", "17 18"},
        {{.other_name = "t/special_tokens_map.json", "{`pad_token`: `<a>`}"}, "<a>", "17"},
        {{.settings = "{`extra_special_tokens`: [`<b>`], `image_token`: `<a>`}"},
         "<a><b>",
         "17 18"},
        {{"{`added_tokens_decoder`: {}}", "t/added_tokens.json", .other = "{`<a>`: 17}"},
         "<a>",
         "14 1 15"},
        {{.settings = "{" GPT2 ", `add_prefix_space`: true}"}, "a a", "7 7"},
        {{.settings = "{" GPT2 ", `add_bos_token`: true}"}, "11<|endoftext|>", "9 0"},
        {{.other_name = "t/config.json", "{`model_type`: `gpt2`}"}, "11", "9"},
        {{"{" GPT2 ", `add_bos_token`: true, `add_eos_token`: true, `bos_token`: `<s>`}",
          .is_pair = true},
         "a",
         "16 1 0"},
        {{"{" GPT2 "}", .is_pair = true}, "a!\n11a\u0301", "1 5 4 9 1 12 13"},
        {{"{" QWEN "}", .is_pair = true}, "a!\n11a\u0301", "1 8 6 6 10 11"},
        {{NULL, "t/config.json", "{`model_type`: `qwen2`}", true}, "!\n11", "8 6 6"},
        {{.settings = "{`tokenizer_class`: `GPTNeoXTokenizer`}"}, "a\u0301<|padding|>", "10 11 17"},
    };
    put("fresh.json", "{" SMALL_GPT2 "}");
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_tokenizer(rows[i].files);
        tg_model *model = open_model("fresh.json", "t");
        assert_ids(model, rows[i].text, rows[i].ids);
        empty_folder("saved");
        tg_model_save_config(model, "saved");
        tg_model_free(model);
        model = open_model("saved/config.json", NULL);
        assert_ids(model, rows[i].text, rows[i].ids);
        tg_model_free(model);
    }
}

static void a_setting_that_is_not_implemented_is_refused_by_name(void **state) {
    (void)state;
    const char *rows[][2] = {
        {"{`tokenizer_class`: `RobertaTokenizer`}", "tokenizer_class RobertaTokenizer"},
        {"{`split_special_tokens`: true}", "split_special_tokens"},
        {"{`auto_map`: {`AutoTokenizer`: [`a.B`, null]}}", "auto_map"},
        {"{`tokenizer_class`: `GemmaTokenizer`}", "would read it as a GemmaTokenizer"},
        {"{`tokenizer_class`", "tokenizer_config.json: not valid JSON"},
    };
    put("fresh.json", "{" SMALL_GPT2 "}");
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_tokenizer((tokenizer_files){.settings = rows[i][0]});
        tg_model *model = open_model("fresh.json", "t");
        assert_null(tg_model_tokenizer(model));
        assert_raised(TG_ERROR_FORMAT, rows[i][1]);
        tg_model_free(model);
    }
}

static void assert_saved(const char *path, const char *key, const char *expected) {
    json_t *file = tg_load_json(path);
    char *value = json_dumps(json_object_get(file, key), JSON_ENCODE_ANY);
    assert_non_null(value);
    assert_string_equal(value, expected);
    free(value);
    json_decref(file);
}

static void save_small_files(const char *path, const char *tokenizer) {
    tg_model *model = open_model(path, tokenizer);
    empty_folder("saved");
    tg_model_save_config(model, "saved");
    tg_model_free(model);
}

static void the_end_token_is_the_tokenizers(void **state) {
    (void)state;
    const char *rows[][3] = {
        {"{" SMALL_GPT2 "}", "t", "0"},
        {"{" SMALL_GPT2 ", `eos_token_id`: 50256}", "t", "0"},
        {"{" SMALL_GPT2 ", `eos_token_id`: 2}", "t", "0"},
        {"{" SMALL_GPT2 ", `eos_token_id`: 16}", "t", "[0, 16]"},
        {"{" SMALL_GPT2 ", `eos_token_id`: [5, 0]}", "t", "[5, 0]"},
        {"{" SMALL_GPT2 "}", "bytes", "null"},
        {"{" SMALL_GPT2 ", `eos_token_id`: 10}", "bytes", "10"},
        {"{" SMALL_GPT2 "}", NULL, "null"},
    };
    write_tokenizer((tokenizer_files){.is_pair = true, .settings = "{`bos_token`: `<s>`}"});
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        put("fresh.json", rows[i][0]);
        save_small_files("fresh.json", rows[i][1]);
        assert_saved("saved/config.json", "eos_token_id", rows[i][2]);
    }
    put("t/config.json", "{" SMALL_GPT2 ", `eos_token_id`: 2}");
    save_small_files("t/config.json", NULL);
    assert_saved("saved/config.json", "eos_token_id", "2");
    assert_saved("saved/config.json", "bos_token_id", "16");
}

static bool embedding_learns(const tg_model *model, int32_t id) {
    tg_tape *tape = tg_tape_new();
    tg_tensor *ids = tg_full(TG_SHAPE(1, 1), id, TG_I32);
    tg_tensor *loss = tg_model_loss(model, ids, ids);
    tg_tensor *table = tg_module_tensor(tg_model_module(model), "model.embed_tokens.weight");
    double size = tg_item(tg_sum(tg_square(tg_gradient(tg_backward(tape, loss), table))));
    tg_tape_free(tape);
    assert_int_equal(tg_error(), TG_OK);
    return size > 0;
}

static void only_the_tokenizers_padding_token_is_kept_from_learning(void **state) {
    (void)state;
    const struct {
        const char *settings, *chosen, *saved;
    } rows[] = {{"{}", "t", "null"},
                {"{`pad_token`: `<|endoftext|>`}", "t", "null"},
                {"{`pad_token`: `<s>`}", "t", "16"},
                {"{}", "bytes", "null"},
                {"{}", NULL, "16"}};
    empty_folder("m");
    put("m/config.json", "{`model_type`: `llama`, `vocab_size`: 256, `hidden_size`: 8, "
                         "`num_attention_heads`: 2, `num_hidden_layers`: 1, "
                         "`intermediate_size`: 8, `pad_token_id`: 16}");
    put("m/generation_config.json", "{`pad_token_id`: 16}");
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_tokenizer((tokenizer_files){.is_pair = true, .settings = rows[i].settings});
        tg_model *model = open_model("m/config.json", rows[i].chosen);
        assert_int_equal(embedding_learns(model, 16), strcmp(rows[i].saved, "null") == 0);
        tg_model_free(model);
        save_small_files("m/config.json", rows[i].chosen);
        assert_saved("saved/config.json", "pad_token_id", rows[i].saved);
        assert_saved("saved/generation_config.json", "pad_token_id", rows[i].saved);
    }
}

static void the_generation_config_stays_with_the_model(void **state) {
    (void)state;
    write_tokenizer((tokenizer_files){NULL, "t/generation_config.json", "{`top_k`: 1}", true});
    empty_folder("m");
    put("m/config.json", "{" SMALL_GPT2 "}");
    put("m/generation_config.json", "{`top_k`: 7, `eos_token_id`: 50256}");
    save_small_files("m/config.json", "t");
    assert_saved("saved/generation_config.json", "top_k", "7");
    assert_saved("saved/generation_config.json", "eos_token_id", "0");
    save_small_files("m/config.json", "bytes");
    assert_saved("saved/generation_config.json", "top_k", "7");
}

static void files_are_saved_as_they_were_at_the_start(void **state) {
    (void)state;
    const char *names[] = {"generation_config.json", "tokenizer_config.json", "chat_template.jinja",
                           "additional_chat_templates/tools.jinja"};
    const char *content = "{\"max_new_tokens\":   12}";
    write_tokenizer((tokenizer_files){NULL, "t/config.json", "{" SMALL_GPT2 "}", true});
    tg_make_folders("t/additional_chat_templates");
    char path[64];
    for (size_t i = 0; i < TG_LENGTH(names); i++) {
        snprintf(path, sizeof path, "t/%s", names[i]);
        write_text(path, content);
    }
    tg_model *model = open_model("t/config.json", NULL);
    assert_int_equal(truncate("t/generation_config.json", 3), 0);
    assert_int_equal(truncate("t/vocab.json", 0), 0);
    tg_remove_tree("t");
    assert_ids(model, "a a", "1 7");
    empty_folder("saved");
    tg_model_save(model, "saved", NULL);
    tg_model_free(model);
    for (size_t i = 0; i < TG_LENGTH(names); i++) {
        snprintf(path, sizeof path, "saved/%s", names[i]);
        assert_string_equal((char *)read_file(path).data, content);
    }
}

static void weights_are_those_that_transformers_would_load(void **state) {
    (void)state;
    empty_folder("m");
    put("m/config.json", "{`model_type`: `llama`, `architectures`: [`LLaMAForCausalLM`], "
                         "`vocab_size`: 256, `hidden_size`: 8, `num_attention_heads`: 2, "
                         "`num_hidden_layers`: 1, `intermediate_size`: 8}");
    tg_model *model = open_model("m/config.json", NULL);
    tg_model_save(model, "m", NULL);
    tg_model_free(model);
    assert_saved("m/config.json", "architectures", "[\"LlamaForCausalLM\"]");
    put("m/adapter_config.json", "{}");
    expect_failure(1, "adapter_model.safetensors", "generate --model m");
    put("fresh.json", "{" SMALL_GPT2 ", `transformers_weights`: `other.safetensors`}");
    expect_failure(1, "transformers_weights", "generate --model fresh.json");
}

static void a_prompt_gets_one_first_token(void **state) {
    (void)state;
    write_tokenizer((tokenizer_files){NULL, "t/tokenizer.json", .other = ONE_FILE(START_TEMPLATE)});
    put("fresh.json", "{" SMALL_GPT2 "}");
    const char *prompts[] = {"a", "<s>a"};
    for (size_t i = 0; i < TG_LENGTH(prompts); i++) {
        expect_success("generate --model fresh.json --tokenizer t --tokens 1 --json --prompt '%s'",
                       prompts[i]);
        assert_contains((char *)command_output.data, "\"prompt_tokens\": [16, 1]");
    }
}

static void bytes_with_no_token_are_counted_or_refused(void **state) {
    (void)state;
    write_tokenizer((tokenizer_files){NULL, "t/config.json", "{" SMALL_GPT2 "}", true});
    write_text("few.txt", "a a?b a b a b a b a b?");
    write_text("many.txt", "a b, and then many letters that the vocabulary lacks");
    const char *commands[] = {
        "tokenize --out few.npy --data few.txt", "train --out few --seq 4 --steps 1 --data few.txt",
        "eval --seq 4 --data few.txt", "generate --tokens 1 --prompt 'a? a b?'"};
    for (size_t i = 0; i < TG_LENGTH(commands); i++) {
        expect_success("%s --model t/config.json", commands[i]);
        assert_contains((char *)command_errors.data, "dropped 2 bytes");
    }
    expect_failure(1, "no token for 34 of the text's 52 bytes",
                   "train --model t/config.json --data many.txt --seq 4 --out many");
    expect_failure(1, "no token for 1 of", "generate --model t/config.json --prompt z");
}

typedef struct {
    int64_t tokens;
    double temperature;
    int64_t top_k;
} sampling_flags;

static tg_sampling completed(const char *generation, sampling_flags flags) {
    empty_folder("g");
    put("g/generation_config.json", generation);
    tg_model *model = tg_model_from_config(
        "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_positions\": 1000}", "g", NULL);
    tg_sampling sampling = tg_sampling_defaults();
    sampling.tokens = flags.tokens;
    sampling.temperature = flags.temperature;
    sampling.top_k = flags.top_k;
    tg_complete_sampling(model, (int32_t[4]){0}, 4, &sampling);
    tg_model_free(model);
    return sampling;
}

static void flags_come_before_the_generation_config(void **state) {
    (void)state;
    const sampling_flags none = {-1, -1, -1};
    const struct {
        const char *generation;
        sampling_flags flags, expected;
    } rows[] = {
        {"{`num_beams`: 1, `top_k`: null}", none, {.tokens = 100, .temperature = 1}},
        {"{`do_sample`: false, `max_length`: 9, `typical_p`: 0.5}", none, {.tokens = 5}},
        {"{`do_sample`: true, `temperature`: 0.5, `max_length`: 4096}",
         none,
         {.tokens = 996, .temperature = 0.5, .top_k = 50}},
        {"{`top_k`: 7, `temperature`: 0.5, `max_new_tokens`: 8}",
         {.tokens = 3, .temperature = 2},
         {.tokens = 3, .temperature = 2}},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_sampling sampling = completed(rows[i].generation, rows[i].flags);
        assert_int_equal(sampling.tokens, rows[i].expected.tokens);
        assert_int_equal(sampling.top_k, rows[i].expected.top_k);
        assert_close(sampling.temperature, rows[i].expected.temperature, 0);
    }
    const char *refused[][2] = {{"{`num_beams`: 4}", "num_beams"},
                                {"{`suppress_tokens`: [1]}", "suppress_tokens"},
                                {"{`typical_p`: 0.5}", "typical_p"},
                                {"{`top_p`: 2}", "top_p"}};
    for (size_t i = 0; i < TG_LENGTH(refused); i++) {
        completed(refused[i][0], none);
        assert_raised(TG_ERROR_FORMAT, refused[i][1]);
    }
}

/* The probabilities are 0.4, 0.3, 0.2 and 0.1, and the draw takes the last token that is left. */
static void top_p_and_min_p_leave_out_the_unlikely(void **state) {
    (void)state;
    const float logits[] = {1.386294f, 1.098612f, 0.693147f, 0};
    const struct {
        const char *generation;
        int32_t last;
    } rows[] = {{"{`top_p`: 0.95}", 3}, {"{`top_p`: 0.75}", 2}, {"{`top_p`: 0.75, `top_k`: 3}", 1},
                {"{`top_p`: 0}", 0},    {"{`min_p`: 0.4}", 2},  {"{`min_p`: 0.6}", 1}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_sampling sampling = completed(rows[i].generation, (sampling_flags){-1, 1, -1});
        assert_int_equal(tg_sample_token(logits, 4, &sampling, 0.999, (float[4]){0}), rows[i].last);
    }
}

/* A fresh tied model finds its last token the likeliest, and so repeats it unless that costs. */
static void a_repetition_penalty_reaches_the_prompt(void **state) {
    (void)state;
    write_tokenizer((tokenizer_files){NULL, "t/config.json",
                                      "{" SMALL_GPT2 ", `initializer_range`: 0.001}", true});
    put("t/generation_config.json", "{`do_sample`: false, `max_new_tokens`: 1}");
    expect_success("generate --model t/config.json --prompt a --json");
    assert_contains((char *)command_output.data, "\"tokens\": [1]");
    put("t/generation_config.json",
        "{`do_sample`: false, `max_new_tokens`: 1, `repetition_penalty`: 99}");
    expect_success("generate --model t/config.json --prompt a --json");
    assert_null(strstr((char *)command_output.data, "\"tokens\": [1]"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(all_files_of_a_tokenizer_count),
        SCOPED_TEST(a_setting_that_is_not_implemented_is_refused_by_name),
        SCOPED_TEST(the_end_token_is_the_tokenizers),
        SCOPED_TEST(only_the_tokenizers_padding_token_is_kept_from_learning),
        SCOPED_TEST(the_generation_config_stays_with_the_model),
        SCOPED_TEST(files_are_saved_as_they_were_at_the_start),
        SCOPED_TEST(weights_are_those_that_transformers_would_load),
        SCOPED_TEST(a_prompt_gets_one_first_token),
        SCOPED_TEST(bytes_with_no_token_are_counted_or_refused),
        SCOPED_TEST(flags_come_before_the_generation_config),
        SCOPED_TEST(top_p_and_min_p_leave_out_the_unlikely),
        SCOPED_TEST(a_repetition_penalty_reaches_the_prompt),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
