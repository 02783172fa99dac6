/* Reading text and JSON records a part at a time, however they were saved and compressed. */
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <zstd.h>

#include "io/records/byte_source.h"
#include "io/records/records.h"
#include "tests/support/files.h"

static buffer plain_bytes(const void *data, size_t size) {
    buffer bytes = {0};
    append(&bytes, data, size);
    return bytes;
}

static buffer zstd_bytes(const void *data, size_t size) {
    buffer bytes;
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1); /* as the zstd command does */
    bytes.size = ZSTD_compress2(context, bytes.data, sizeof bytes.data, data, size);
    ZSTD_freeCCtx(context);
    assert_false(ZSTD_isError(bytes.size));
    return bytes;
}

typedef buffer packer(const void *data, size_t size);
static packer *const packers[] = {plain_bytes, gzip_bytes, zstd_bytes};

/* Writes the file "data", with a member or a frame for each `part_size` bytes. */
static void write_packed(packer *pack, const char *text, size_t size, size_t part_size) {
    FILE *file = fopen("data", "we");
    for (size_t at = 0; at < size; at += part_size) {
        buffer part = pack(text + at, size - at < part_size ? size - at : part_size);
        fwrite(part.data, 1, part.size, file);
    }
    fclose(file);
}

/* Lists the records of "data" as LINE:JSON, each with a bar after it. */
static char *list_records(void) {
    char *list;
    size_t size;
    FILE *out = open_memstream(&list, &size);
    tg_record_reader *reader = tg_open_records("data", TG_DATA_JSON);
    tg_stored_record record;
    while (tg_next_record(reader, &record))
        fprintf(out, "%" PRId64 ":%.*s|", record.line, (int)record.json.size, record.json.data);
    assert_false(tg_next_record(reader, &record));
    assert_true(tg_error() != TG_OK || tg_records_progress(reader) == 1);
    tg_close_records(reader);
    fclose(out);
    return list;
}

static void assert_records(const char *expected) {
    char *list = list_records();
    assert_string_equal(tg_error() == TG_OK ? list : tg_error_message(), expected);
    free(list);
}

static void assert_refused(const char *cause) {
    free(list_records());
    assert_raised(TG_ERROR_FORMAT, cause);
}

/* `text` is UTF-8, and the caller frees the result. */
static char *encode(const char *text, const char *encoding, size_t *size) {
    size_t unread = strlen(text), room = 4 * unread + 4;
    char *encoded = malloc(room), *in = (char *)text, *out = encoded;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &in, &unread, &out, &room), 0);
    iconv_close(converter);
    *size = (size_t)(out - encoded);
    return encoded;
}

static const char *const encodings[] = {"UTF-8", "UTF-16", "UTF-32"};

#define FIRST "{\"a\":\"é}\\\"{\\\\\"}"
#define SECOND "{\"b\":[{},[\"🙂]\"]]}"

static void records_are_found_however_they_were_saved(void **state) {
    (void)state;
    const char *const rows[][2] = {
        {FIRST "\n" SECOND "\n", "1:" FIRST "|2:" SECOND "|"},
        {"\r\n " FIRST "\t\r\n\r\n" SECOND, "2:" FIRST "|4:" SECOND "|"},
        {"\xef\xbb\xbf" FIRST "\xef\xbb\xbf" SECOND "\r", "1:" FIRST "|1:" SECOND "|"},
        {"[" FIRST "," SECOND "]", "1:" FIRST "|1:" SECOND "|"},
        {"[\r\n{\r\n\"a\": [\r\n{},\r\n{}]\r\n}\r\n, {}\r\n]\r\n",
         "2:{\n\"a\": [\n{},\n{}]\n}|7:{}|"},
        {"{\n\"a\":\n{}\n}\n{}", "1:{\n\"a\":\n{}\n}|5:{}|"},
        {" [ ] ", ""},
        {"\n\n", ""},
    };
    for (size_t row = 0; row < TG_LENGTH(rows); row++)
        for (size_t e = 0; e < TG_LENGTH(encodings); e++) {
            size_t size;
            char *text = encode(rows[row][0], encodings[e], &size);
            for (size_t p = 0; p < 2 * TG_LENGTH(packers); p++) {
                write_packed(packers[p / 2], text, size, p % 2 ? 3 : size);
                assert_records(rows[row][1]);
            }
            free(text);
        }
}

/* The line's size is odd and the file has more lines than a part has bytes, so in UTF-8 some part
 * ends at each place in the line: within a character, an escape, and CR LF. */
static void nothing_is_lost_where_a_part_ends(void **state) {
    (void)state;
    enum { LINES = 70000 };
    static const char line[] = FIRST " " SECOND "\r\n";
    _Static_assert((sizeof line - 1) % 2 == 1, "the line's size must be odd");
    char *text = calloc(LINES, sizeof line), *expected, *end = text;
    size_t size;
    FILE *out = open_memstream(&expected, &size);
    for (int i = 1; i <= LINES; i++) {
        end = stpcpy(end, line);
        fprintf(out, "%d:%s|%d:%s|", i, FIRST, i, SECOND);
    }
    fclose(out);
    for (size_t i = 0; i < TG_LENGTH(packers); i++) {
        for (size_t e = 0; e < 2; e++) {
            char *encoded = encode(text, encodings[e], &size);
            write_packed(packers[i], encoded, size, 60000);
            free(encoded);
            char *list = list_records();
            assert_true(strcmp(list, expected) == 0);
            free(list);
        }
    }
    free(text);
    free(expected);
}

static void a_text_source_gives_plain_text_in_parts_of_any_size(void **state) {
    (void)state;
    static const char saved[] = "\xef\xbb\xbfé\r\n\r🙂";
    write_packed(zstd_bytes, saved, strlen(saved), 2);
    tg_byte_source *source = tg_open_text_source("data");
    char text[16] = "";
    assert_int_equal(tg_read_source(source, text, 1), 1);
    assert_int_equal(tg_read_source(source, text + 1, 14), 7);
    assert_int_equal(tg_read_source(source, text, 1), 0);
    assert_string_equal(text, "é\n\n🙂");
    assert_int_equal(tg_source_position(source), read_file("data").size);
    tg_close_byte_source(source);
}

static void a_fault_is_named_with_its_file_and_line(void **state) {
    (void)state;
    const char *const rows[][2] = {
        {"{}\n\n# note\x1b\n{}",
         "data: line 3: expected a record, which starts with {, and found '# note?'"},
        {"{},\n{}", "data: line 1: expected a record"},
        {"{}\n{}}\n", "data: line 2: expected a record"},
        {"[\"text\"]", "data: line 1: expected a record"},
        {"[{},\n]", "data: line 2: expected a record"},
        {"[{}\n{}]", "data: line 2: expected a comma or ]"},
        {"[{}]\n[{}]", "data: line 2: expected the end of the file"},
        {"\n[{},\n{}", "data: line 3: the file ends, but the array that opens on line 2 is not"},
        {"[{},", "is not closed"},
        {"{}\n{\"a\":[1}\n{}\n{}", "data: line 2: the record is not closed"},
        {"{}\n{\"a\":", "data: line 2: the record is not closed"},
        {"{}\n{\"a\":\"b\nc\"}", "data: line 2: a string is not closed"},
        {"{}\n{\"a\":\"b\\", "data: line 2: a string is not closed"},
        {"{}\r\n{\"a\":\"caf\xe9\"}\n{}", "data: line 2 is not valid UTF-8"},
        {"version https://git-lfs.github.com/spec/v1\n", "data: this is a Git LFS pointer"},
    };
    for (size_t row = 0; row < TG_LENGTH(rows); row++)
        for (size_t p = 0; p < TG_LENGTH(packers); p++) {
            write_packed(packers[p], rows[row][0], strlen(rows[row][0]), 64);
            assert_refused(rows[row][1]);
        }
}

static void damaged_compression_is_never_taken_for_the_end(void **state) {
    (void)state;
    for (size_t p = 1; p < TG_LENGTH(packers); p++) {
        buffer first = packers[p]("{}\n{}\n", 6), both = first, second = packers[p]("{}\n", 3);
        append(&both, second.data, second.size);
        for (size_t size = 4; size < both.size; size++) {
            write_file("data", both.data, size);
            if (size != first.size) assert_refused(" data is truncated");
        }
        write_file("data", both.data, first.size + 5);
        assert_refused("data: line 3: the ");
        const size_t places[] = {first.size - 1, first.size, both.size - 5};
        for (size_t i = 0; i < TG_LENGTH(places); i++) {
            both.data[places[i]] ^= 0x10;
            write_file("data", both.data, both.size);
            assert_refused(" data is damaged");
            both.data[places[i]] ^= 0x10;
        }
    }
}

static void garbage_is_blamed_on_damage_that_shows_later(void **state) {
    (void)state;
    static char text[1 << 18] = "{}\n?";
    memset(text + 4, ' ', sizeof text - 4);
    buffer packed = gzip_bytes(text, sizeof text);
    packed.data[packed.size - 8] ^= 1; /* in the checksum */
    write_file("data", packed.data, packed.size);
    assert_refused("data: line 2: the gzip data is damaged");
}

static void padding_and_skippable_frames_are_passed_over(void **state) {
    (void)state;
    buffer padded = gzip_bytes("{}", 2), frame = zstd_bytes("{}", 2);
    append(&padded, (char[512]){0}, 512);
    write_file("data", padded.data, padded.size);
    assert_records("1:{}|");
    buffer parallel = plain_bytes("\x50\x2a\x4d\x18\4\0\0\0size", 12);
    append(&parallel, frame.data, frame.size);
    write_file("data", parallel.data, parallel.size);
    assert_records("1:{}|");
}

static void a_file_that_changes_meanwhile_is_refused(void **state) {
    (void)state;
    static char text[1 << 18];
    memset(text, ' ', sizeof text);
    write_file("data", text, sizeof text);
    tg_record_reader *reader = tg_open_records("data", TG_DATA_JSON);
    write_text("data", "{}");
    assert_false(tg_next_record(reader, &(tg_stored_record){0}));
    assert_raised(TG_ERROR_IO, "was changed while it was being read");
    tg_close_records(reader);
}

static void write_repeated(const char *start, buffer part, size_t times, const char *end) {
    FILE *file = fopen("data", "we");
    fputs(start, file);
    while (times-- > 0) fwrite(part.data, 1, part.size, file);
    fputs(end, file);
    fclose(file);
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* It runs first, before any other test has raised the peak. */
static void memory_does_not_grow_with_the_file(void **state) {
    (void)state;
    static buffer part = {.size = sizeof part.data};
    memset(part.data, ' ', part.size);
    memcpy(part.data, "{},", 3);
    write_repeated("[", part, 1024, "{}]");
    long before = peak_kib();
    char *list = list_records();
    assert_int_equal(strlen(list), 1025 * strlen("1:{}|"));
    assert_true(peak_kib() - before < 8 << 10);
    free(list);
}

static void the_limits_hold(void **state) {
    (void)state;
    static buffer part = {.size = sizeof part.data};
    memset(part.data, ' ', part.size);
    size_t times = (TG_MAX_RECORD_MIB << 20) / part.size;
    write_repeated("\n{\"text\":\"", part, times, "\"}");
    assert_refused("data: line 2: the record is larger than the limit of 64 MiB");
    write_repeated("\n{\"text\":\"", part, times - 1, "\"}");
    free(list_records());
    assert_int_equal(tg_error(), TG_OK);

    for (size_t p = 1; p < TG_LENGTH(packers); p++) {
        write_repeated("", packers[p](part.data, part.size), 1 << 14, "");
        tg_record_reader *reader = tg_open_records("data", TG_DATA_JSON);
        assert_false(tg_next_record(reader, &(tg_stored_record){0}));
        assert_raised(TG_ERROR_FORMAT, "expands more than 200 times");
        assert_true(tg_records_progress(reader) < 0.05);
        tg_close_records(reader);
    }
}

static void a_compressed_file_has_the_format_of_its_content(void **state) {
    (void)state;
    static const char prose[] = "Some words, which are enough to be taken for text.";
    const struct {
        const char *name, *content;
        packer *pack;
        tg_data_format format;
    } rows[] = {{"a.jsonl.gz", "{\"a\": 1}", gzip_bytes, TG_DATA_JSON},
                {"a.jsonl.gz", "{\"a\": 1}", plain_bytes, TG_DATA_JSON},
                {"a.jsonl.zst", "broken", zstd_bytes, TG_DATA_JSON},
                {"download", "[{\"a\": 1}]", zstd_bytes, TG_DATA_JSON},
                {"a.txt.zst", prose, zstd_bytes, TG_DATA_TEXT},
                {"a.bin", prose, gzip_bytes, TG_DATA_TEXT},
                {"a.csv.gz", "a,b\n1,2", gzip_bytes, TG_DATA_TABLE},
                {"a.bin.gz", "\1\2\3\4", gzip_bytes, TG_DATA_GZIP},
                {"a.zst", "PAR1\x15", zstd_bytes, TG_DATA_ZSTD}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        buffer bytes = rows[i].pack(rows[i].content, strlen(rows[i].content));
        write_file(rows[i].name, bytes.data, bytes.size);
        tg_data_facts facts;
        assert_int_equal(tg_recognize_data(rows[i].name, &facts), TG_OK);
        assert_int_equal(facts.format, rows[i].format);
        assert_int_equal(facts.size, bytes.size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(memory_does_not_grow_with_the_file),
        SCOPED_TEST(records_are_found_however_they_were_saved),
        SCOPED_TEST(nothing_is_lost_where_a_part_ends),
        SCOPED_TEST(a_text_source_gives_plain_text_in_parts_of_any_size),
        SCOPED_TEST(a_fault_is_named_with_its_file_and_line),
        SCOPED_TEST(damaged_compression_is_never_taken_for_the_end),
        SCOPED_TEST(garbage_is_blamed_on_damage_that_shows_later),
        SCOPED_TEST(padding_and_skippable_frames_are_passed_over),
        SCOPED_TEST(a_file_that_changes_meanwhile_is_refused),
        SCOPED_TEST(the_limits_hold),
        SCOPED_TEST(a_compressed_file_has_the_format_of_its_content),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
