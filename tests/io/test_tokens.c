/* Reading a corpus: shards of tokens in each format, and text in each encoding. */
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
    uint32_t wide[100];
    for (uint32_t i = 0; i < 100; i++) wide[i] = 1300 * i;
    assert_refused(bare((tg_bytes){(unsigned char *)wide, sizeof wide}), "wider integers");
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
        SCOPED_TEST(a_huge_file_costs_only_what_is_read),
        SCOPED_TEST(text_reads_alike_however_it_was_saved),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
