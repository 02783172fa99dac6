/* An input is the .bin file of a Megatron data set, and then its index. */
#include "io/megatron.h"

#include "io/tokens.h"
#include "tests/fuzz/target.h"

static void run(tg_bytes input) {
    tg_bytes parts[2];
    split_parts(input, parts, 2);
    tg_token_shard shard = {.path = "tokens", .data = parts[0].data};
    if (tg_parse_megatron_index(parts[1], parts[0].size, &shard.stored) != TG_OK) return;
    shard.count = tg_element_count(shard.stored.shape);
    size_t count = (size_t)shard.count;
    REQUIRE(count * shard.stored.element_size == parts[0].size);
    tg_tokens tokens = {.shards = &shard, .shard_count = 1, .count = shard.count};
    int32_t *ids = tg_zeroed(2 * count, sizeof *ids);
    tg_token_shard_copy(&shard, 0, shard.count, ids + count);
    if (tg_tokens_read(&tokens, 0, shard.count, 1 << 17, ids) == TG_OK)
        REQUIRE(memcmp(ids, ids + count, count * sizeof *ids) == 0);
    free(ids);
}

/* Two sequences of one token each. */
static void add_data_set(uint8_t type_code, const void *tokens, size_t token_size) {
    const int64_t counts[] = {2, 2}, offsets_and_documents[] = {0, (int64_t)token_size, 0, 2};
    const int32_t lengths[] = {1, 1};
    const tg_bytes pieces[] = {{tokens, 2 * token_size},
                               LITERAL(NEXT_PART "MMIDIDX\0\0\1\0\0\0\0\0\0\0"),
                               {&type_code, 1},
                               {(const void *)counts, sizeof counts},
                               {(const void *)lengths, sizeof lengths},
                               {(const void *)offsets_and_documents, sizeof offsets_and_documents}};
    tg_bytes seed = join_bytes(pieces, TG_LENGTH(pieces));
    add_seed(seed);
    free((void *)seed.data);
}

static void start(void) {
    add_data_set(8, (uint16_t[]){5, 50000}, 2);
    add_data_set(4, (int32_t[]){5, 100000}, 4);
    add_data_set(7, (float[]){5, 6}, 4);
    add_data_set(6, (double[]){5, 6}, 8);
}

const fuzz_target fuzz_megatron = {"megatron", start, run};
