/* An input is a file of JSON records, plain or compressed. */
#include "io/records/records.h"

#include <zstd.h>

#include "io/records/unpacker.h"
#include "io/text.h"
#include "tests/fuzz/target.h"

/* The records, with null for each that Jansson refuses; NULL if the file is refused. */
static json_t *read_all(tg_bytes file) {
    put_file("records", file);
    tg_data_facts facts;
    REQUIRE(tg_recognize_data("records", &facts) == TG_OK);
    tg_record_reader *reader = tg_open_records("records", TG_DATA_JSON);
    json_t *all = json_array();
    int64_t line = 1;
    for (tg_stored_record record; tg_next_record(reader, &record); line = record.line) {
        const char *text = (const char *)record.json.data;
        REQUIRE(record.line >= line && *text == '{');
        REQUIRE(tg_utf8_valid_size(text, record.json.size) == record.json.size);
        json_t *value = json_loadb(text, record.json.size, 0, NULL);
        json_array_append_new(all, value ? value : json_null());
    }
    tg_close_records(reader);
    if (tg_error() == TG_OK) return all;
    json_decref(all);
    return NULL;
}

/* The caller frees the data. */
static tg_bytes compress(tg_bytes plain) {
    size_t room = ZSTD_compressBound(plain.size);
    unsigned char *data = tg_zeroed(room, 1);
    return (tg_bytes){data, ZSTD_compress(data, room, plain.data, plain.size, 1)};
}

static void compare_with_compressed(tg_bytes input, const json_t *records) {
    tg_bytes packed = compress(input);
    json_t *again = read_all(packed);
    REQUIRE(json_equal(again, records));
    json_decref(again);
    free((void *)packed.data);
}

/* Jansson passes over some zero bytes, which text may not hold. */
static void compare_with_jansson(tg_bytes input, const json_t *records) {
    if (memchr(input.data, 0, input.size)) return;
    json_t *whole = json_loadb((const char *)input.data, input.size, 0, NULL);
    if (json_is_object(whole)) whole = json_pack("[o]", whole);
    bool are_records = whole;
    for (size_t i = 0; i < json_array_size(whole); i++)
        are_records &= json_is_object(json_array_get(whole, i));
    REQUIRE(!are_records || json_equal(whole, records));
    json_decref(whole);
}

/* A frame of zstd may ask for a window of 2 GiB, which is more than the fuzzer allows. */
static bool may_want_a_large_window(tg_bytes input) {
    enum { SINGLE_SEGMENT = 0x20, LONG_SIZE = 0x80, WINDOW_OF_16_MIB = 14 << 3 };
    for (const unsigned char *at = input.data; at + 6 <= input.data + input.size; at++)
        if (memcmp(at, "\x28\xb5\x2f\xfd", 4) == 0 &&
            (at[4] & SINGLE_SEGMENT ? at[4] & LONG_SIZE : at[5] > WINDOW_OF_16_MIB))
            return true;
    return false;
}

static void run(tg_bytes input) {
    if (input.size == 0 || may_want_a_large_window(input)) return;
    json_t *records = read_all(input);
    compare_with_jansson(input, records);
    if (records && !tg_compression_of(input)) compare_with_compressed(input, records);
    json_decref(records);
}

static void start(void) {
    add_text_seed("{`text`: `a \\` } b`}\r\n\r\n{`messages`: [{`role`: `user`}]}");
    add_text_seed("\xef\xbb\xbf[\n{\n `a`: [\n{}]\n},\n{`\xc3\xa9`: 1}\n]\n");
    add_seed(LITERAL("\xff\xfe{\0}\0\r\0\n\0"));
    add_seed(LITERAL("\x1f\x8b\x08\0\0\0\0\0\0\3\xab\xae\5\0\x43\xbf\xa6\xa3\2\0\0\0"));
    tg_bytes packed = compress(LITERAL("{\"a\": 1}\n{\"a\": 1}\n{\"a\": 1}\n{\"a\": 1}\n"));
    add_seed(packed);
    free((void *)packed.data);
}

const fuzz_target fuzz_records = {"records", start, run};
