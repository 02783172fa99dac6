/* The command on text and token files, as a user runs it. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "io/file.h"
#include "tests/support/command.h"

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    write_text("small.json",
               "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 32, "
               "\"intermediate_size\": 48, \"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
               "\"max_position_embeddings\": 32, \"eos_token_id\": [0, 46]}");
    buffer text = {0};
    for (int i = 0; i < 100; i++) append(&text, "héllo 世界.\n", strlen("héllo 世界.\n"));
    write_file("lines.txt", text.data, text.size);
    write_file("held.txt", text.data, text.size - 1);
    return 0;
}

static void a_model_learns_text_and_says_it_back(void **state) {
    (void)state;
    const char *types[] = {"f32", "bf16"};
    for (size_t i = 0; i < TG_LENGTH(types); i++) {
        expect_success("train --model small.json --data lines.txt --val held.txt --steps 60 "
                       "--lr 0.01 --dtype %s --out %s",
                       types[i], types[i]);
        assert_contains((char *)command_errors.data, "tokens/s");
        assert_contains((char *)command_output.data, "validation perplexity: 1.0");
        assert_true(last_metric(types[i], "grad_norm") > 0);
        expect_success("eval --model %s --data held.txt --dtype %s --json", types[i], types[i]);
        assert_close(printed_number("loss"), last_metric(types[i], "val_loss"), 1e-4);
        expect_success("generate --model %s --prompt hé --temperature 0 --dtype %s", types[i],
                       types[i]);
        assert_string_equal((char *)command_output.data, "héllo 世界\n");
    }
}

static void the_seed_decides_sampled_text(void **state) {
    (void)state;
    expect_success("train --model small.json --data synthetic --steps 1 --out random");
    static buffer texts[3];
    for (int i = 0; i < 3; i++) {
        expect_success("generate --model random --prompt '' --top-k 40 --seed %d", i / 2);
        texts[i] = command_output;
    }
    assert_memory_equal(texts[0].data, texts[1].data, sizeof texts[0].data);
    assert_memory_not_equal(texts[0].data, texts[2].data, sizeof texts[0].data);
}

static double loss_on(const char *data) {
    expect_success("eval --model small.json --data %s --seq 5 --json", data);
    return printed_number("loss");
}

static void write_tokens(const char *path, int first, int count) {
    uint16_t tokens[64];
    for (int i = 0; i < count; i++) tokens[i] = (uint16_t)(first + i);
    write_file(path, tokens, 2 * (size_t)count);
}

static void a_folder_is_its_shards_in_order_less_the_held_out(void **state) {
    (void)state;
    tg_make_folders("shards");
    write_tokens("shards/web_train_9.bin", 'a', 7);
    write_tokens("shards/web_train_10.bin", 'h', 14);
    write_tokens("shards/web_val_0.bin", 'A', 11);
    write_text("shards/._web_train_9.bin", "odd");
    write_text("shards/input.txt", "not used");
    write_text("lower.txt", "abcdefghijklmnopqrstu");
    write_text("upper.txt", "ABCDEFGHIJK");
    expect_success("train --model small.json --data shards --seq 5 --lr 0 --out sharded");
    assert_close(last_metric("sharded", "loss"), loss_on("lower.txt"), 1e-6);
    assert_close(last_metric("sharded", "val_loss"), loss_on("upper.txt"), 1e-6);
    assert_close(last_metric("sharded", "val_samples"), 2, 0);
    assert_close(loss_on("shards"), loss_on("upper.txt"), 0);

    write_text("second.txt", "fghijk");
    expect_success("train --model small.json --data lower.txt --seq 5 --lr 0 --batch 1 --steps 2 "
                   "--no-shuffle --out ordered");
    assert_close(last_metric("ordered", "loss"), loss_on("second.txt"), 1e-6);
}

static void tokenized_text_is_the_same_data(void **state) {
    (void)state;
    expect_success("tokenize --model small.json --data lines.txt --out lines.npy");
    assert_close(loss_on("lines.npy"), loss_on("lines.txt"), 0);
    expect_failure(1, "exists", "tokenize --model small.json --data lines.txt --out lines.npy");
    expect_failure(2, ".npy", "tokenize --model small.json --data lines.txt --out lines.bin");
}

static void a_huge_corpus_is_shuffled_without_being_read(void **state) {
    (void)state;
    write_tokens("huge.bin", 1, 64);
    assert_int_equal(truncate("huge.bin", (off_t)200 << 30), 0);
    expect_success("train --model small.json --data huge.bin --seq 2 --steps 2 --out huge");
    assert_contains((char *)command_errors.data, "53687091199 samples");
}

static void bad_input_is_refused_before_the_run_starts(void **state) {
    (void)state;
    write_tokens("large.bin", 230, 40);
    write_tokens("short.bin", 1, 32);
    write_text("latin.txt", "fine\ncaf\xe9\n");
    write_text("wide.json", "{\"model_type\": \"gpt2\", \"n_embd\": 12, \"n_layer\": 1}");
    tg_make_folders("empty");
    const struct {
        int status;
        const char *flags, *cause;
    } rows[] = {
        {2, "small.json --data lines.txt --seq 33", "--seq 33 is past the model's context of 32"},
        {2, "gpt-mini", "needs --data"},
        {2, "mlp --data synthetic --seq 4", "--seq is for transformers"},
        {2, "mlp --data synthetic --dropout 0.1", "--dropout is for transformers"},
        {2, "small.json --memory 512", "with its unit"},
        {1, "small.json --data large.bin", "large.bin: the token 256 at position 26 is outside"},
        {1, "small.json --data lines.txt --val large.bin", "outside the model's vocabulary of 256"},
        {1, "small.json --data short.bin", "shorter than one sample: it has 32 tokens"},
        {1, "small.json --data latin.txt", "line 2 is not valid UTF-8"},
        {1, "small.json --data absent.txt", "absent.txt: No such file"},
        {1, "small.json --data empty", "holds no token files"},
        {1, "small.json --data lines.txt --tokenizer empty", "is no folder with tokenizer.json"},
        {1, "wide.json --data lines.txt", "text needs a tokenizer"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        char arguments[128];
        snprintf(arguments, sizeof arguments, "train --out refused --model %s", rows[i].flags);
        expect_failure(rows[i].status, rows[i].cause, arguments);
        assert_false(tg_file_exists("refused"));
    }
    expect_failure(1, "the limit is 1024.0 MiB",
                   "train --model gpt2 --data synthetic --memory 1gb --out starved");
    expect_failure(2, "--model is needed", "generate --prompt a");
    expect_failure(2, "is a classifier", "generate --model mlp");
    expect_failure(2, "3 tokens and 30 more are past the model's context of 32",
                   "generate --model small.json --prompt abc --tokens 30");
    expect_failure(1, "--prompt: byte 2", "generate --model small.json --prompt 'a\xff'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_learns_text_and_says_it_back),
        cmocka_unit_test(the_seed_decides_sampled_text),
        cmocka_unit_test(a_folder_is_its_shards_in_order_less_the_held_out),
        cmocka_unit_test(tokenized_text_is_the_same_data),
        cmocka_unit_test(a_huge_corpus_is_shuffled_without_being_read),
        cmocka_unit_test(bad_input_is_refused_before_the_run_starts),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
