/* Reading a corpus: shards of tokens in each format, and text in each encoding. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "io/text.h"
#include "io/tokens.h"
#include "tests/support/files.h"

#define BYTES(literal) ((tg_bytes){(const unsigned char *)(literal), sizeof(literal) - 1})

static buffer with_header(int32_t magic, int32_t version, int32_t count, tg_bytes tokens) {
    buffer bytes = {0};
    append(&bytes, (int32_t[256]){magic, version, count}, 1024);
    append(&bytes, tokens.data, tokens.size);
    return bytes;
}

static buffer as_npy(const char *type, const char *order, const char *shape, tg_bytes tokens) {
    char header[128];
    snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': %s, 'shape': %s}", type,
             order, shape);
    return npy_bytes(1, header, tokens.data, tokens.size);
}

static buffer bare(tg_bytes tokens) {
    buffer bytes = {0};
    append(&bytes, tokens.data, tokens.size);
    return bytes;
}

static tg_status add(tg_tokens *tokens, buffer bytes) {
    char path[32];
    snprintf(path, sizeof path, "shard%zu", tokens->shard_count);
    remove(path);
    write_file(path, bytes.data, bytes.size);
    return tg_tokens_add_file(tokens, path);
}

static void shards_of_every_format_read_as_one_sequence(void **state) {
    (void)state;
    tg_tokens tokens = {0};
    add(&tokens, bare(BYTES("\1\0\xff\xff")));
    add(&tokens, with_header(20240520, 1, 1, BYTES("\3\1")));
    add(&tokens, with_header(20240520, 1, 0, BYTES("")));
    add(&tokens, with_header(20240801, 7, 2, BYTES("\4\0\1\0\5\0\0\0")));
    add(&tokens, as_npy("|u1", "False", "(2, 2)", BYTES("\6\7\x08\xff")));
    add(&tokens, as_npy(">i2", "True", "(1,)", BYTES("\1\2")));
    add(&tokens, as_npy("<u8", "False", "(1,)", BYTES("\x09\0\0\0\0\0\0\0")));
    const int32_t expected[] = {1, 65535, 259, 65540, 5, 6, 7, 8, 255, 258, 9};
    assert_int_equal(tokens.count, TG_LENGTH(expected));
    for (int64_t first = 0; first < tokens.count; first++) {
        int32_t ids[TG_LENGTH(expected)];
        assert_int_equal(tg_tokens_read(&tokens, first, tokens.count - first, 65541, ids), TG_OK);
        assert_memory_equal(ids, expected + first, 4 * (size_t)(tokens.count - first));
    }

    int32_t ids[8];
    tg_tokens_read(&tokens, 0, 5, 65540, ids);
    assert_raised(TG_ERROR_DATA, "shard2: the token 65540 at position 0 is outside");
    add(&tokens, as_npy("<i1", "False", "(1,)", BYTES("\x9c")));
    tg_tokens_read(&tokens, 11, 1, 65540, ids);
    assert_raised(TG_ERROR_DATA, "the token -100");
    add(&tokens, as_npy("<i8", "False", "(1,)", BYTES("\1\0\0\0\1\0\0\0")));
    tg_tokens_read(&tokens, 12, 1, 65540, ids);
    assert_raised(TG_ERROR_DATA, "the token 4294967297");
    tg_tokens_free(&tokens);
}

static void assert_refused(buffer bytes, const char *cause) {
    tg_tokens tokens = {0};
    add(&tokens, bytes);
    assert_raised(TG_ERROR_FORMAT, cause);
    assert_int_equal(tokens.count, 0);
}

static void damaged_files_are_refused(void **state) {
    (void)state;
    assert_refused(bare(BYTES("\1\0\2")), "is odd");
    assert_refused(bare(BYTES("version https://git-lfs.github.com/spec/v1")), "Git LFS");
    assert_refused(bare(BYTES("\x88\xd8\x34\x01\1\0")), "header is truncated");
    assert_refused(with_header(20240520, 2, 1, BYTES("\1\0")), "version 2");
    assert_refused(with_header(20240520, 1, 2, BYTES("\1\0")), "truncated");
    assert_refused(with_header(20240801, 7, 0, BYTES("\1\0\0\0")), "more data");
    assert_refused(as_npy("<f4", "False", "(1,)", BYTES("\0\0\0\0")), "floats");
    assert_refused(as_npy("|u1", "True", "(2, 2)", BYTES("\1\2\3\4")), "Fortran");
    assert_refused(as_npy("<u2", "False", "(3,)", BYTES("\1\2\3\4")), "truncated");
}

enum { SAMPLE_COUNT = 6000 };

/* Ids of every magnitude below the vocabulary's size, with the small ones the most common. */
static void draw_ids(int64_t vocabulary, int64_t *ids) {
    uint64_t state = 1;
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        ids[i] = (int64_t)pow((double)vocabulary + 1, (double)(state >> 40) / (1 << 24)) - 1;
    }
}

static buffer stored_as(size_t size, bool is_float, const int64_t *ids, size_t count) {
    buffer bytes = {0};
    for (size_t i = 0; i < count; i++)
        if (!is_float)
            append(&bytes, &ids[i], size);
        else if (size == sizeof(float))
            append(&bytes, &(float){(float)ids[i]}, size);
        else
            append(&bytes, &(double){(double)ids[i]}, size);
    return bytes;
}

/* Frees the tokens. */
static void assert_holds(tg_tokens *tokens, const int64_t *expected, int64_t count) {
    int32_t checked[SAMPLE_COUNT], copied[SAMPLE_COUNT];
    assert_int_equal(tokens->count, count);
    assert_int_equal(tg_tokens_read(tokens, 0, count, 1 << 20, checked), TG_OK);
    tg_token_shard_copy(tokens->shards, 0, count, copied);
    for (int64_t i = 0; i < count; i++)
        assert_true(checked[i] == expected[i] && copied[i] == expected[i]);
    tg_tokens_free(tokens);
}

static void bare_tokens_of_each_width_are_told_apart(void **state) {
    (void)state;
    const int64_t vocabularies[] = {2, 4, 16, 65, 256, 50257, 65536, 151936, 262145};
    const size_t counts[] = {100, 1001, SAMPLE_COUNT};
    int64_t ids[SAMPLE_COUNT];
    for (size_t v = 0; v < TG_LENGTH(vocabularies); v++)
        for (size_t size = vocabularies[v] > 65536 ? 4 : 2; size <= 8; size *= 2)
            for (size_t c = 0; c < TG_LENGTH(counts); c++) {
                tg_tokens tokens = {0};
                draw_ids(vocabularies[v], ids);
                assert_int_equal(add(&tokens, stored_as(size, false, ids, counts[c])), TG_OK);
                assert_holds(&tokens, ids, (int64_t)counts[c]);
            }

    /* A file that starts with padding shows its width only further on. */
    tg_tokens tokens = {0};
    memset(ids, 0, sizeof ids / 2);
    add(&tokens, stored_as(4, false, ids, SAMPLE_COUNT));
    assert_holds(&tokens, ids, SAMPLE_COUNT);

    /* Labels, with -100 for most, are not read as the two halves of that. */
    draw_ids(50257, ids);
    for (size_t i = 0; i < SAMPLE_COUNT; i++) ids[i] = i % 4 ? -100 : ids[i];
    add(&tokens, stored_as(4, false, ids, SAMPLE_COUNT));
    tg_tokens_read(&tokens, 0, 2, 1 << 20, (int32_t[2]){0});
    assert_raised(TG_ERROR_DATA, "the token -100 at position 1");
    tg_tokens_free(&tokens);
}

static void bare_tokens_of_a_doubtful_width_are_refused(void **state) {
    (void)state;
    int64_t ids[SAMPLE_COUNT];
    draw_ids(50257, ids);
    buffer wide = stored_as(4, false, ids, SAMPLE_COUNT);
    assert_refused(bare((tg_bytes){wide.data, wide.size - 2}), "32 bits, but its size");
    assert_refused(bare((tg_bytes){wide.data + 2, wide.size - 4}), "save them as .npy");
    assert_refused(bare((tg_bytes){wide.data, 40}), "save them as .npy");
    buffer narrow = stored_as(2, false, ids, SAMPLE_COUNT);
    append(&wide, narrow.data, narrow.size);
    assert_refused(wide, "save them as .npy");
}

/* Of three sequences, with 2, 0 and 3 tokens, in two documents. */
static buffer megatron_index(uint8_t code, int64_t size) {
    buffer bytes = bare(BYTES("MMIDIDX\0\0\1\0\0\0\0\0\0\0"));
    append(&bytes, &code, 1);
    append(&bytes, (int64_t[]){3, 3}, 16);
    append(&bytes, (int32_t[]){2, 0, 3}, 12);
    append(&bytes, (int64_t[]){0, 2 * size, 2 * size, 0, 1, 3}, 48);
    return bytes;
}

static tg_status add_megatron(tg_tokens *tokens, buffer bin, buffer index) {
    write_file("web.bin", bin.data, bin.size);
    write_file("web.idx", index.data, index.size);
    return tg_tokens_add_file(tokens, "web.bin");
}

static void megatrons_tokens_have_the_type_that_their_index_states(void **state) {
    (void)state;
    const int64_t ids[] = {9, 0, 127, 0, 1};
    const uint8_t codes_and_sizes[][2] = {{1, 1}, {2, 1}, {3, 2}, {4, 4}, {5, 8},
                                          {6, 8}, {6, 4}, {7, 4}, {7, 8}, {8, 2}};
    for (size_t i = 0; i < TG_LENGTH(codes_and_sizes); i++) {
        uint8_t code = codes_and_sizes[i][0], size = codes_and_sizes[i][1];
        buffer index = megatron_index(code, size);
        if (i % 2) append(&index, "\0\1\0", 3); /* the modes of a multimodal data set */
        tg_tokens tokens = {0};
        add_megatron(&tokens, stored_as(size, code == 6 || code == 7, ids, 5), index);
        assert_holds(&tokens, ids, 5);
    }
    tg_tokens tokens = {0};
    const float floats[] = {1, 2.5f, 3, 4, 5};
    add_megatron(&tokens, bare((tg_bytes){(const void *)floats, sizeof floats}),
                 megatron_index(7, 4));
    tg_tokens_read(&tokens, 0, 2, 9, (int32_t[2]){0});
    assert_raised(TG_ERROR_DATA, "at position 1 is outside");
    tg_tokens_free(&tokens);
}

static void megatrons_index_must_fit_its_tokens(void **state) {
    (void)state;
    const struct {
        size_t count, place;
        uint8_t byte;
        const char *cause;
    } faults[] = {{4, 0, 'M', "web.idx: Megatron's index describes 10 bytes of tokens, and the"},
                  {6, 0, 'M', "the .bin file has 12"},
                  {5, 0, 'X', "does not start as an index"},
                  {5, 9, 2, "the version 2"},
                  {5, 17, 9, "type code 9"},
                  {5, 17, 4, "the sequence 1 does not follow"},
                  {5, 18, 4, "truncated or damaged"},
                  {5, 25, 0x40, "truncated or damaged"},
                  {5, 38, 1, "the sequence 2 does not follow"}};
    for (size_t i = 0; i < TG_LENGTH(faults); i++) {
        buffer index = megatron_index(8, 2);
        index.data[faults[i].place] = faults[i].byte;
        tg_tokens tokens = {0};
        add_megatron(&tokens, stored_as(2, false, (int64_t[6]){1}, faults[i].count), index);
        assert_raised(TG_ERROR_FORMAT, faults[i].cause);
    }
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void a_huge_file_costs_only_what_is_read(void **state) {
    (void)state;
    const int64_t count = (int64_t)5 << 30;
    write_file("huge.bin", "\7", 2);
    assert_int_equal(truncate("huge.bin", 2 * count), 0);
    long before = peak_kib();
    tg_tokens tokens = {0};
    int32_t first, last;
    assert_int_equal(tg_tokens_add_file(&tokens, "huge.bin"), TG_OK);
    assert_int_equal(tokens.count, count);
    tg_tokens_read(&tokens, 0, 1, 8, &first);
    tg_tokens_read(&tokens, count - 1, 1, 8, &last);
    assert_true(first == 7 && last == 0 && peak_kib() - before < 32 << 10);
    tg_tokens_free(&tokens);
}

static void text_reads_alike_however_it_was_saved(void **state) {
    (void)state;
    const tg_bytes forms[] = {
        BYTES("é\n\n🙂"),
        BYTES("\xef\xbb\xbfé\r\n\r\n🙂"),
        BYTES("é\r\r🙂"),
        BYTES("\xff\xfe\xe9\0\r\0\n\0\n\0\x3d\xd8\x42\xde"),
        BYTES("\xfe\xff\0\xe9\0\n\0\n\xd8\x3d\xde\x42"),
        BYTES("\xff\xfe\0\0\xe9\0\0\0\n\0\0\0\n\0\0\0\x42\xf6\1\0"),
    };
    size_t size;
    for (size_t i = 0; i < TG_LENGTH(forms); i++) {
        char *text = tg_parse_text(forms[i], &size);
        assert_string_equal(text, "é\n\n🙂");
        assert_int_equal(size, 8);
        free(text);
    }
    const struct {
        tg_bytes bytes;
        const char *cause;
    } faults[] = {{BYTES("a\r\ncaf\xe9 x"), "line 2 is not valid UTF-8"},
                  {BYTES("\xf4\x90\x80\x80"), "line 1 is not valid UTF-8"},
                  {BYTES("a\n\n\xe2\x82"), "line 3 is not valid UTF-8"},
                  {BYTES("\xff\xfex\0\x3d\xd8"), "not valid UTF-16LE"},
                  {BYTES("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"},
                  {BYTES("x\0y\0"), "UTF-16 with no byte-order mark"}};
    for (size_t i = 0; i < TG_LENGTH(faults); i++) {
        assert_null(tg_parse_text(faults[i].bytes, &size));
        assert_raised(TG_ERROR_FORMAT, faults[i].cause);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(shards_of_every_format_read_as_one_sequence),
        SCOPED_TEST(damaged_files_are_refused),
        SCOPED_TEST(bare_tokens_of_each_width_are_told_apart),
        SCOPED_TEST(bare_tokens_of_a_doubtful_width_are_refused),
        SCOPED_TEST(megatrons_tokens_have_the_type_that_their_index_states),
        SCOPED_TEST(megatrons_index_must_fit_its_tokens),
        SCOPED_TEST(a_huge_file_costs_only_what_is_read),
        SCOPED_TEST(text_reads_alike_however_it_was_saved),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
