/* An input is a file of a corpus: tokens or, if it starts with "T", the text that follows that. */
#include "io/tokens.h"
#include "io/text.h"
#include "tests/fuzz/target.h"

static void read_text(tg_bytes bytes) {
    size_t size;
    char *text = tg_parse_text(bytes, &size);
    REQUIRE(!text || (strlen(text) == size && !strchr(text, '\r')));
    json_t *checked_by_jansson = json_string(text);
    REQUIRE(!text || checked_by_jansson);
    json_decref(checked_by_jansson);
    free(text);
}

/* The file is read as two shards, so that reads cross from one shard into the next. */
static void read_tokens(tg_bytes bytes) {
    enum { VOCABULARY = 1 << 17 };
    tg_token_shard shards[2] = {{.path = "tokens"}};
    if (tg_parse_tokens(bytes, &shards[0]) != TG_OK || shards[0].count == 0) return;
    size_t count = (size_t)shards[0].count;
    shards[1] = shards[0];
    shards[1].first = shards[0].count;
    tg_tokens tokens = {.shards = shards, .shard_count = 2, .count = 2 * shards[0].count};
    int32_t *ids = tg_zeroed(count + 1, sizeof *ids);
    if (tg_tokens_read(&tokens, shards[0].count - 1, shards[0].count + 1, VOCABULARY, ids) == TG_OK)
        REQUIRE(ids[0] == ids[count] && ids[0] >= 0 && ids[0] < VOCABULARY);
    free(ids);
}

static void run(tg_bytes input) {
    if (input.size > 0 && input.data[0] == 'T')
        read_text((tg_bytes){input.data + 1, input.size - 1});
    else
        read_tokens(input);
}

static void add_with_header(int32_t magic, int32_t version, int32_t count) {
    int32_t file[256 + 2] = {magic, version, count, [256] = 5, 70000};
    add_seed((tg_bytes){(unsigned char *)file, sizeof file});
}

static void start(void) {
    uint16_t bare[256];
    for (size_t i = 0; i < TG_LENGTH(bare); i++) bare[i] = (uint16_t)(i * 251);
    add_seed((tg_bytes){(unsigned char *)bare, sizeof bare});
    uint32_t wide[32];
    for (uint32_t i = 0; i < TG_LENGTH(wide); i++) wide[i] = 4001 * i;
    add_seed((tg_bytes){(unsigned char *)wide, sizeof wide});
    add_with_header(20240520, 1, 4);
    add_with_header(20240801, 7, 2);
    add_seed(
        LITERAL("\x93NUMPY\1\0\x33\0{'descr':'>i2','fortran_order':False,'shape':(2,1)}\0\2\1\3"));
    add_seed(LITERAL("T\xef\xbb\xbf\xc3\xa9\r\n\xf0\x9f\x99\x82\r"));
    add_seed(LITERAL("T\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\x42\xde"));
    add_seed(LITERAL("T\0\0\xfe\xff\0\0\0\xe9\0\1\xf6\x42"));
}

const fuzz_target fuzz_tokens = {"tokens", start, run};
