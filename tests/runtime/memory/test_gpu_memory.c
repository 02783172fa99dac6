/* Blocks on an emulated GPU. What is allocated and copied is read from the emulator, not from our
 * own accounts. */
#include "runtime/memory/gpu_memory.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"
#include "tools/emulator/emulator.h"

#include <cuda_runtime_api.h>
#include <starpu.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, MOST_BLOCKS = 8 };

static int64_t held_at_start;
static _Atomic int64_t allocations, copies_within, copies_with_host;
static tg_gpu_block *blocks[MOST_BLOCKS];

static void witness(const emulated_event *event) {
    allocations += event->kind == EMULATED_NEW_MEMORY;
    copies_within += event->kind == EMULATED_DEVICE_COPY;
    copies_with_host += event->kind == EMULATED_HOST_COPY;
}

static int64_t held(void) {
    size_t left, total;
    cudaMemGetInfo(&left, &total);
    return (int64_t)(total - left) - held_at_start;
}

static void start(int64_t limit, int64_t expected, int64_t host_memory) {
    restart_with((configuration){.gpus = 1, .gpu_memory = limit, .memory = host_memory});
    held_at_start += held();
    emulated_set_witness(witness);
    tg_gpu_memory_expect((int64_t[TG_MAX_GPUS]){expected});
}

typedef struct {
    int block;
    int64_t bytes;
    bool is_last_resort;
} request;

static void take_as_worker(void *argument) {
    const request *own = argument;
    blocks[own->block] = tg_gpu_block_take(starpu_worker_get_local_memory_node(), own->bytes, NULL,
                                           own->is_last_resort);
}

static uint64_t *content_of(int block) {
    dice die = {(uint64_t)block};
    uint64_t *words = malloc((size_t)blocks[block]->bytes);
    for (int64_t w = 0; w < blocks[block]->bytes / 8; w++) words[w] = roll_bits(&die);
    return words;
}

/* Fills the block with random bytes. The counts of events are then those of taking it. */
static bool take(request wanted) {
    allocations = copies_within = copies_with_host = 0;
    starpu_execute_on_each_worker(take_as_worker, &wanted, STARPU_CUDA);
    tg_gpu_block *block = blocks[wanted.block];
    if (!block) return false;
    uint64_t *words = content_of(wanted.block);
    assert_int_equal(
        cudaMemcpy(block->address, words, (size_t)block->bytes, cudaMemcpyHostToDevice), 0);
    copies_with_host--;
    free(words);
    return true;
}

static void check_and_give_back(int b) {
    size_t bytes = (size_t)blocks[b]->bytes;
    uint64_t *expected = content_of(b), *actual = malloc(bytes);
    assert_int_equal(cudaMemcpy(actual, blocks[b]->address, bytes, cudaMemcpyDeviceToHost), 0);
    assert_int_equal(memcmp(actual, expected, bytes), 0);
    free(expected);
    free(actual);
    tg_gpu_block_give_back(starpu_worker_get_memory_node(0), blocks[b]);
    blocks[b] = NULL;
}

static void check_and_give_back_all(void) {
    for (int b = 0; b < MOST_BLOCKS; b++)
        if (blocks[b]) check_and_give_back(b);
}

TEST(a_plan_takes_what_it_needs_in_one_piece) {
    start(512 << 20, 300 * KIB, 0);
    for (int b = 0; b < 3; b++) {
        assert_true(take((request){.block = b, .bytes = 100 * KIB}));
        assert_int_equal(allocations, b == 0);
        assert_int_equal(held(), 300 * KIB);
    }
    check_and_give_back_all();
}

/* The blocks fill the limit. The first and third are then freed, and a new one takes the room of
 * both, for which the second must move by the size of the first. */
static void move_a_block(int64_t first, int64_t second, int64_t third) {
    int64_t sizes[] = {first, second, third}, limit = first + second + third;
    start(limit, limit, 0);
    for (int b = 0; b < 3; b++) assert_true(take((request){.block = b, .bytes = sizes[b]}));
    check_and_give_back(0);
    check_and_give_back(2);
    assert_false(take((request){.block = 3, .bytes = first + third + 256}));
    assert_true(take((request){.block = 3, .bytes = first + third}));
    assert_int_equal(allocations, 0);
    assert_int_equal(held(), limit);
}

TEST(the_last_bytes_of_the_limit_can_be_used_whatever_gaps_they_lie_in) {
    move_a_block(300 * KIB, 1000 * KIB, 100 * KIB);
    assert_int_equal(copies_within, 4);
    check_and_give_back_all();

    /* It passes through the larger gap, in two pieces. */
    move_a_block(256, 1000 * KIB, 600 * KIB);
    assert_int_equal(copies_within, 2 * 2);
    check_and_give_back_all();

    /* It passes through the host, in two pieces. */
    move_a_block(256, 5000 * KIB, 256);
    assert_int_equal(copies_with_host, 2 * 2);
    check_and_give_back_all();
}

/* Neither the first slab nor the rest of the limit can hold the last block. */
TEST(slabs_are_merged_for_a_block_that_none_can_hold) {
    for (int is_host_full = 0; is_host_full < 2; is_host_full++) {
        start(1000 * KIB, 500 * KIB, is_host_full ? 100 * KIB : 0);
        for (int b = 0; b < 2; b++) assert_true(take((request){.block = b, .bytes = 100 * KIB}));
        if (is_host_full) assert_false(take((request){.block = 2, .bytes = 800 * KIB}));
        assert_true(take((request){2, 800 * KIB, .is_last_resort = is_host_full}));
        assert_int_equal(held(), 1000 * KIB);
        check_and_give_back_all();
    }
}

TEST(a_refused_slab_is_asked_for_again_smaller) {
    start(1000 * KIB, 1000 * KIB, 0);
    emulated_fail(EMULATED_ALLOCATION, 1);
    assert_true(take((request){.block = 0, .bytes = 100 * KIB}));
    assert_in_range(held(), 100 * KIB, 999 * KIB);
    check_and_give_back_all();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LISTED(a_plan_takes_what_it_needs_in_one_piece),
        LISTED(the_last_bytes_of_the_limit_can_be_used_whatever_gaps_they_lie_in),
        LISTED(slabs_are_merged_for_a_block_that_none_can_hold),
        LISTED(a_refused_slab_is_asked_for_again_smaller)};
    return run_group(&(test_group){"gpu_memory", tests, COUNT(tests), .runs_once = true});
}
