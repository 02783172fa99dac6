/* Input past each limit of docs/architecture.md is refused by a command that has little memory and
 * little processor time. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/json.h"
#include "tests/support/command.h"

/* AddressSanitizer reserves terabytes, so it cannot start under a cap on memory. */
#ifdef __SANITIZE_ADDRESS__
#define CAPS "ulimit -t 30"
#else
#define CAPS "ulimit -t 10; ulimit -d 262144"
#endif

#define WORKERS " --cpus 1 --gpus 0"

static void expect_refusal(int status, const char *cause, const char *arguments) {
    const char *command = command_path;
    char *capped = tg_text("-c '" CAPS "; exec \"$0\" \"$@\"' '%s' %s", command, arguments);
    command_path = "/bin/sh";
    expect_failure(status, cause, capped);
    command_path = command;
    free(capped);
}

/* JSON with ` for its quotes, and with `count` times `repeated` in place of an @. */
static void write_json(const char *path, const char *text, const char *repeated, size_t count) {
    FILE *stream = fopen(path, "w");
    assert_non_null(stream);
    for (; *text; text++) {
        for (size_t i = 0; *text == '@' && i < count; i++) fputs(repeated, stream);
        if (*text != '@') fputc(*text == '`' ? '"' : *text, stream);
    }
    assert_int_equal(fclose(stream), 0);
}

static void arrays(void **state) {
    (void)state;
    const char *train = "train --data data" WORKERS;
    write_npy("data", "y.npy", "|u1", "(1,)", "\0", 1);
    write_npy("data", "x.npy", "|u1", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", "\0", 1);
    expect_refusal(1, "more than 8 axes", train);
    write_npy("data", "x.npy", "<f8", "(1073741824, 1073741824)", "\0", 1);
    expect_refusal(1, "no array can have the shape", train);
    write_file("data/x.npy", "\x93NUMPY\2\0\xff\xff\xff\xff{", 13);
    expect_refusal(1, "header is truncated", train);

    buffer terabyte = idx_bytes(0x08, TG_SHAPE(1 << 20, 1024, 1024), "x", 1);
    write_in("idx", "train-images-idx3-ubyte", gzip_bytes(terabyte.data, terabyte.size));
    write_in("idx", "train-labels-idx1-ubyte", terabyte);
    expect_refusal(1, "truncated", "train --data idx" WORKERS);
}

#define MLP "{`model_type`: `mlp`, `input_shape`: [4], `num_classes`: 2"
#define TRAIN_CONFIG "train --steps 1 --data synthetic --model config.json" WORKERS

static void json(void **state) {
    (void)state;
    write_json("config.json", "{`a`: @", "[", 1 << 20);
    expect_refusal(1, "past the limit of 2048 levels", TRAIN_CONFIG);
    assert_int_equal(truncate("config.json", (off_t)8 << 30), 0);
    expect_refusal(1, "past the limit of 32 MiB", TRAIN_CONFIG);

    tg_make_folders("model");
    write_json("model/config.json", MLP "}", NULL, 0);
    write_file("model/model.safetensors", "\0\0\0\0\1\0\0\0{", 9);
    assert_int_equal(truncate("model/model.safetensors", (off_t)8 << 30), 0);
    expect_refusal(1, "past the limit of 32 MiB", "eval --data synthetic --model model" WORKERS);
}

static void *no_memory(size_t size) {
    (void)size;
    return NULL;
}

/* A checkpoint must not pass for damaged because the host is short of memory. */
static void json_that_does_not_fit_is_not_called_invalid(void **state) {
    (void)state;
    json_set_alloc_funcs(no_memory, free);
    tg_scope scope = tg_scope_begin();
    json_t *parsed = tg_parse_json((tg_bytes){(const unsigned char *)"{}", 2});
    json_set_alloc_funcs(malloc, free);
    assert_null(parsed);
    assert_int_equal(tg_scope_end(scope), TG_ERROR_MEMORY);

    if (!strstr(CAPS, "-d")) skip();
    write_json("config.json", "{`a`: [@{}]}", "{},", 2 << 20);
    expect_refusal(1, "no memory for JSON", TRAIN_CONFIG);
    write_json("trace.json", "{`otherData`: [@{}]}", "{},", 2 << 20);
    expect_refusal(1, "no memory for JSON", "report trace.json");
}

static void models(void **state) {
    (void)state;
    const char *rows[][2] = {
        {"{`model_type`: `gpt2`, `n_layer`: 4097}", "from 1 to 4096"},
        {"{`model_type`: `llama`, `vocab_size`: 16777217}", "from 1 to 16777216"},
        {MLP ", `hidden_sizes`: [@1]}", "at most 4096"},
        {"{`model_type`: `mlp`, `input_shape`: [4], `num_classes`: 1048577}", "1 to 1048576"},
        {"{`model_type`: `gpt2`, `n_layer`: 4096, `n_embd`: 16777216, `n_head`: 1}",
         "limit of 17592186044416 parameters"},
        {MLP ", `hidden_sizes`: [4000000, 4000000]}", "not enough memory"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_json("config.json", rows[i][0], "1,", 4096);
        expect_refusal(1, rows[i][1], TRAIN_CONFIG);
    }
}

#define BPE "`model`: {`merges`: [], `vocab`: {`a`: 0}}"
#define BYTE_LEVEL "`pre_tokenizer`: {`type`: `ByteLevel`}"
#define CUTS(parts)                                                                                \
    "`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: [" parts "{`type`: `ByteLevel`}]}"

static void tokenizers(void **state) {
    (void)state;
    const struct {
        const char *text, *repeated;
        size_t count;
        const char *cause;
    } rows[] = {
        {"{" BYTE_LEVEL ", `model`: {`merges`: [], `vocab`: {`a`: 16777216}}}", NULL, 0,
         "from 0 to 16777215"},
        {"{" BYTE_LEVEL ", " BPE ", `added_tokens`: [{`id`: 1, `content`: `@`}]}", "x", 1025,
         "1 to 1024 bytes"},
        {"{" CUTS("@") ", " BPE "}", "{\"type\": \"Digits\"},", 16, "more than 16 pre-tokenizers"},
        {"{" CUTS("{`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: "
                  "`(a|aa)+\\\\d`}},") ", " BPE "}",
         NULL, 0, "limit exceeded"},
    };
    tg_make_folders("words");
    write_json("text.txt", "@", "a", 100);
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_json("words/tokenizer.json", rows[i].text, rows[i].repeated, rows[i].count);
        expect_refusal(1, rows[i].cause,
                       "tokenize --model gpt-mini --tokenizer words --data text.txt --out t.npy");
    }
}

#define TRACE "{`otherData`: {`format`: `tilegrad-trace`, `version`: 1, `hardware`: `real`"

static void traces(void **state) {
    (void)state;
    write_json("trace.json", TRACE ", `workers`: [@{}]}}", "{},", 8192);
    expect_refusal(1, "more than 8192 workers", "report trace.json");
    write_json("trace.json", TRACE "}, `traceEvents`: [@]]}", "[", 3000);
    expect_refusal(1, "truncated", "report trace.json");
    write_json("trace.json", TRACE "}, `traceEvents`: [`", NULL, 0);
    assert_int_equal(truncate("trace.json", (off_t)8 << 30), 0);
    expect_refusal(1, "longer than 16 MiB", "report trace.json");
}

static void devices(void **state) {
    (void)state;
    expect_refusal(2, "256", "train --data synthetic --cpus 257");
    expect_refusal(2, "4096", "train --data synthetic --split 4097" WORKERS);
    expect_refusal(2, "9 GPUs were asked for", "plan --data synthetic --machine 8xh100 --gpus 9");
    write_json("machine.json",
               "{`format`: `tilegrad-machine`, `version`: 1, `name`: `m`, `record_us`: 1, "
               "`submit_us`: 1, `cpu`: {`cores`: 257}}",
               NULL, 0);
    expect_refusal(1, "from 1 to 256", "plan --data synthetic --machine machine.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays),
        cmocka_unit_test(json),
        cmocka_unit_test(json_that_does_not_fit_is_not_called_invalid),
        cmocka_unit_test(models),
        cmocka_unit_test(tokenizers),
        cmocka_unit_test(traces),
        cmocka_unit_test(devices),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
