/* Text files as editors and other systems save them, in folders as people name them. */
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/file.h"
#include "simulation/hardware.h"
#include "tests/support/command.h"

extern const char tg_file_mixed_json[];

typedef struct {
    const char *encoding, *mark, *line_end;
    bool ends_last_line;
} variant;

static const variant variants[] = {{"UTF-8", "", "\n", true},
                                   {"UTF-8", "\ufeff", "\r\n", false},
                                   {"UTF-16LE", "\ufeff", "\r\n", true}};

/* The text has ` for its quotes, and no line end after its last line. */
static void write_as(variant how, const char *path, const char *text) {
    buffer plain = {0}, saved = {0};
    append(&plain, how.mark, strlen(how.mark));
    for (; *text; text++) {
        if (*text == '\n')
            append(&plain, how.line_end, strlen(how.line_end));
        else
            append(&plain, *text == '`' ? "\"" : text, 1);
    }
    if (how.ends_last_line) append(&plain, how.line_end, strlen(how.line_end));
    iconv_t converter = iconv_open(how.encoding, "UTF-8");
    char *in = (char *)plain.data, *out = (char *)saved.data;
    assert_int_equal(iconv(converter, &in, &plain.size, &out, &(size_t){sizeof saved.data}), 0);
    iconv_close(converter);
    write_file(path, saved.data, (size_t)(out - (char *)saved.data));
}

#define CACHE "mes modèles/models--a--b"
#define SNAPSHOT CACHE "/snapshots/1f"

/* As Hugging Face's cache holds a file: a link to a blob whose name tells nothing. */
static void put_in_cache(variant how, const char *name, const char *text) {
    static int blobs;
    char *blob = tg_text("../../blobs/%d", blobs++), *link = tg_text(SNAPSHOT "/%s", name);
    remove(link);
    assert_int_equal(symlink(blob, link), 0);
    write_as(how, link, text);
    free(blob);
    free(link);
}

#define VOCABULARY "{`a`: 0,\n`b`: 1, `Ġ`: 2, `Ċ`: 3, `ab`: 4, `Ġab`: 5, `Ã`: 6, `©`: 7}"
static const char config[] = "{`model_type`: `gpt2`,\n`n_layer`: 1, `n_head`: 1, `n_embd`: 4,\n"
                             "`n_positions`: 4, `vocab_size`: 9, `layer_norm_epsilon`: 0.5}";

static void put_tokenizer(variant how, bool is_one_file) {
    remove(SNAPSHOT "/tokenizer.json");
    if (is_one_file)
        put_in_cache(how, "tokenizer.json",
                     "{`pre_tokenizer`: {`type`: `ByteLevel`},\n"
                     "`added_tokens`: [{`id`: 8, `content`: `<é>`}],\n"
                     "`model`: {`vocab`: " VOCABULARY ",\n`merges`: [`a b`, `Ġ ab`]}}");
    put_in_cache(how, "vocab.json", is_one_file ? "unread" : VOCABULARY);
    put_in_cache(how, "merges.txt", "#version: 0.2\na b\nĠ ab");
    put_in_cache(how, "added_tokens.json", "{\n`<é>`: 8\n}");
    put_in_cache(how, "tokenizer_config.json", "{\n`add_prefix_space`: false\n}");
}

static void assert_tokens(bool ends_last_line) {
    remove("des mots.npy");
    expect_success("tokenize --model '" CACHE "' --data 'un été.txt' --out 'des mots.npy'");
    const uint16_t expected[] = {4, 5, 3, 6, 7, 8, 1, 3};
    size_t size = sizeof expected - (ends_last_line ? 0 : sizeof *expected);
    buffer saved = read_file("des mots.npy");
    assert_int_equal(saved.size % 64, size);
    assert_memory_equal(saved.data + saved.size - size, expected, size);
}

static void a_model_and_its_text_read_alike(void **state) {
    (void)state;
    write_as(variants[0], "config.json", config);
    expect_success("train --model config.json --data synthetic --steps 1 --out 'un résultat'");
    tg_make_folders(SNAPSHOT);
    tg_make_folders(CACHE "/blobs");
    tg_make_folders(CACHE "/refs");
    assert_int_equal(link("un résultat/model/model.safetensors", CACHE "/blobs/weights"), 0);
    assert_int_equal(symlink("../../blobs/weights", SNAPSHOT "/model.safetensors"), 0);
    write_file("tokens.bin", (uint16_t[]){4, 5, 3, 6, 7}, 10);
    expect_success("eval --model 'un résultat' --data tokens.bin --json");
    double loss = printed_number("loss");

    for (const variant *how = variants; how < variants + TG_LENGTH(variants); how++) {
        write_as(*how, CACHE "/refs/main", "1f");
        write_as(*how, "un été.txt", "ab ab\né<é>b");
        put_in_cache(*how, "config.json", config);
        for (int is_one_file = 0; is_one_file < 2; is_one_file++) {
            put_tokenizer(*how, is_one_file);
            assert_tokens(how->ends_last_line);
        }
        expect_success("eval --model '" CACHE "' --data 'un été.txt' --json");
        assert_true(printed_number("loss") == loss);
    }
}

static void a_machine_reads_alike(void **state) {
    (void)state;
    static tg_hardware clean, saved;
    assert_int_equal(tg_read_hardware("mixed", &clean), TG_OK);
    for (const variant *how = variants; how < variants + TG_LENGTH(variants); how++) {
        write_as(*how, "la machine à côté.json", tg_file_mixed_json);
        assert_int_equal(tg_read_hardware("la machine à côté.json", &saved), TG_OK);
        assert_string_equal(saved.name, clean.name);
        assert_int_equal(saved.gpu_count, 4);
        assert_true(saved.gpus[3].memory == 47.5 * 0x1p30 && saved.latency == clean.latency);
    }
}

static void what_is_ambiguous_is_named(void **state) {
    (void)state;
    const struct {
        variant how;
        const char *text, *cause;
    } rows[] = {
        {{"ISO-8859-1", "", "\r\n", true}, "{\n`name`: `é`}", "line 2 is not valid UTF-8"},
        {{"UTF-16LE", "", "\n", true}, "{}", "UTF-16 with no byte-order mark"},
        {variants[1], "{`n_layer`: 1,\n`n_layer`: 2}", "line 2, column 9: duplicate object key"},
        {variants[1], "{`a`: 1,\n`resid_pdrop`: 0,1}", "line 2, column 18"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_as(rows[i].how, "odd.json", rows[i].text);
        expect_failure(1, rows[i].cause, "plan --data synthetic --model odd.json");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_and_its_text_read_alike),
        cmocka_unit_test(a_machine_reads_alike),
        cmocka_unit_test(what_is_ambiguous_is_named),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
