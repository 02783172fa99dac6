/* Reading the rows of Parquet files as JSON. DuckDB writes these files too; the parity tests read
 * those of Arrow. What needs no library is tested with the command, in test_data_files.py. */
#include <stdlib.h>
#include <string.h>

#include "io/records/duckdb.h"
#include "io/records/records.h"
#include "tests/support/files.h"

static tg_duckdb_session writer;

static void write_parquet(const char *query, const char *options) {
    char *sql = tg_text("COPY (%s) TO 'data' (FORMAT parquet%s)", query, options);
    assert_int_equal(writer.call.query(writer.connection, sql, NULL), 0);
    free(sql);
}

static void assert_next(tg_record_reader *reader, int64_t row, const char *expected) {
    tg_stored_record record;
    assert_true(tg_next_record(reader, &record));
    char *json = strndup((const char *)record.json.data, record.json.size);
    assert_string_equal(json, expected);
    assert_int_equal(record.line, row);
    free(json);
}

static void assert_ends(tg_record_reader *reader) {
    assert_false(tg_next_record(reader, &(tg_stored_record){0}));
    assert_true(tg_records_progress(reader) == 1);
    tg_close_records(reader);
}

static void each_type_has_its_form_in_json(void **state) {
    (void)state;
    const char *const rows[][2] = {
        {"'é\"\\' || chr(10) || chr(0) || chr(31)", "\"é\\\"\\\\\\n\\u0000\\u001f\""},
        {"['twelve bytes', 'thirteen byte', '', NULL]",
         "[\"twelve bytes\",\"thirteen byte\",\"\",null]"},
        {"[{'role': 'user', 'calls': NULL}, NULL, {'role': NULL, 'calls': [[], [true, false]]}]",
         "[{\"role\":\"user\",\"calls\":null},null,{\"role\":null,\"calls\":[[],[true,false]]}]"},
        {"{'a': -1::TINYINT, 'b': -300::SMALLINT, 'c': -70000, 'd': -5000000000}",
         "{\"a\":-1,\"b\":-300,\"c\":-70000,\"d\":-5000000000}"},
        {"{'a': 255::UTINYINT, 'b': 65535::USMALLINT, 'c': 4294967295::UINTEGER}",
         "{\"a\":255,\"b\":65535,\"c\":4294967295}"},
        {"[7::UBIGINT, 10000000000000000000::UBIGINT]", "[7,1e19]"},
        {"{'a': 0.5::FLOAT, 'b': [2::DOUBLE, 'nan'::DOUBLE]}", "{\"a\":0.5,\"b\":[2.0,null]}"},
        {"['text'::BLOB, '\\xff\\xd8'::BLOB]", "[\"text\",null]"},
        {"MAP {'k': 1}", "[{\"key\":\"k\",\"value\":1}]"},
        {"'{\"k\": [1]}'::JSON", "{\"k\": [1]}"},
        {"DATE '2020-01-02'", "null"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        char *query = tg_text("SELECT %s AS \"a \"\"name\"\"\"", rows[i][0]);
        char *expected = tg_text("{\"a \\\"name\\\"\":%s}", rows[i][1]);
        write_parquet(query, "");
        tg_record_reader *reader = tg_open_records("data", TG_DATA_PARQUET);
        assert_next(reader, 1, expected);
        assert_ends(reader);
        free(query);
        free(expected);
    }
}

#define CHATS "SELECT i, [{'content': 'turn ' || i}, NULL] AS messages FROM range(9000) t(i)"

static void rows_keep_their_order_across_row_groups(void **state) {
    (void)state;
    const char *const options[] = {", ROW_GROUP_SIZE 2048, COMPRESSION snappy",
                                   ", ROW_GROUP_SIZE 4096, COMPRESSION zstd", ", COMPRESSION gzip"};
    for (size_t i = 0; i < TG_LENGTH(options); i++) {
        write_parquet(CHATS, options[i]);
        tg_record_reader *reader = tg_open_records("data", TG_DATA_PARQUET);
        for (int row = 0; row < 9000; row++) {
            char expected[80];
            snprintf(expected, sizeof expected,
                     "{\"i\":%d,\"messages\":[{\"content\":\"turn %d\"},null]}", row, row);
            if (row == 4500) assert_true(tg_records_progress(reader) == 0.5);
            assert_next(reader, row + 1, expected);
        }
        assert_ends(reader);
    }
    write_parquet(CHATS " WHERE false", "");
    assert_ends(tg_open_records("data", TG_DATA_PARQUET));
}

static void a_name_is_only_a_name(void **state) {
    (void)state;
    write_parquet("SELECT 1 AS decoy", "");
    assert_int_equal(rename("data", "a.parquet"), 0);
    assert_int_equal(tg_make_folders("split=train"), TG_OK);
    const char *const names[] = {"*.parquet", "[a].parquet", "it's \"a\"; b", "~", "split=train/a"};
    for (size_t i = 0; i < TG_LENGTH(names); i++) {
        write_parquet("SELECT 2 AS wanted", "");
        assert_int_equal(rename("data", names[i]), 0);
        tg_record_reader *reader = tg_open_records(names[i], TG_DATA_PARQUET);
        assert_next(reader, 1, "{\"wanted\":2}");
        assert_ends(reader);
    }
}

static void assert_refused(const char *cause) {
    tg_record_reader *reader = tg_open_records("data", TG_DATA_PARQUET);
    while (reader && tg_next_record(reader, &(tg_stored_record){0})) continue;
    tg_close_records(reader);
    assert_null(strstr(tg_error_message(), "/proc/"));
    assert_raised(TG_ERROR_FORMAT, cause);
}

static void overwrite(long place, size_t count) {
    FILE *file = fopen("data", "r+e");
    fseek(file, place, place < 0 ? SEEK_END : SEEK_SET);
    while (count-- > 0) fputc(0xff, file);
    fclose(file);
}

static void damage_is_never_taken_for_the_end(void **state) {
    (void)state;
    write_parquet(CHATS, ", ROW_GROUP_SIZE 2048");
    overwrite(-8, 4);
    assert_refused("data: DuckDB cannot read");
    write_parquet("SELECT md5(i::VARCHAR) AS text FROM range(200000) t(i)",
                  ", ROW_GROUP_SIZE 2048");
    overwrite(5000000, 200000);
    assert_refused("data: row ");
}

static void the_limits_hold(void **state) {
    (void)state;
    write_parquet("SELECT repeat('a', 30000000) AS text", ", COMPRESSION zstd");
    assert_refused("data: the file expands more than 200 times");
    write_parquet("SELECT repeat('a', 1000) AS text FROM range(50000)", "");
    assert_refused("expands more than 200 times");
    write_parquet("SELECT repeat(chr(1), 12000000) AS text", ", COMPRESSION uncompressed");
    assert_refused("data: row 1: the record is larger than the limit of 64 MiB");
}

int main(void) {
    if (tg_open_duckdb(&writer) != TG_OK) {
        puts(tg_error_message());
        return strstr(tg_error_message(), "is missing") ? 77 : 1;
    }
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(each_type_has_its_form_in_json),
        SCOPED_TEST(rows_keep_their_order_across_row_groups),
        SCOPED_TEST(a_name_is_only_a_name),
        SCOPED_TEST(damage_is_never_taken_for_the_end),
        SCOPED_TEST(the_limits_hold),
    };
    int failures = cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
    tg_close_duckdb(&writer);
    return failures;
}
