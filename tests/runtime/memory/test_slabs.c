/* Blocks are placed in slabs of the host's memory, and each is filled with its own number, so that
 * an overlap or a wrong move shows in the bytes. */
#include "runtime/memory/slabs.h"
#include "tests/support/dice.h"
#include "tests/support/suite.h"

#include <string.h>

enum { SLAB_BYTES = 600, BLOCKS = 100 };

static char memory[2][SLAB_BYTES];
static tg_slab slab_structs[2];
static tg_slabs slabs;
static tg_gpu_block blocks[BLOCKS];
static bool is_placed[BLOCKS], is_busy[BLOCKS];
static int64_t moved_bytes;

static void start(int slab_count, int64_t bytes) {
    slabs = (tg_slabs){0};
    for (int s = 0; s < slab_count; s++) tg_add_slab(&slabs, &slab_structs[s], memory[s], bytes);
    memset(is_placed, 0, sizeof is_placed);
    memset(is_busy, 0, sizeof is_busy);
    moved_bytes = 0;
}

static bool is_idle(void *context, const tg_gpu_block *block) {
    (void)context;
    return !is_busy[block - blocks];
}

/* The spare memory is spoilt before and after, as by bytes that pass through it. */
static void move(void *context, tg_block_move wanted) {
    (void)context;
    if (wanted.spare) memset(wanted.spare, -1, (size_t)wanted.spare_bytes);
    memmove(wanted.to, wanted.from, (size_t)wanted.bytes);
    if (wanted.spare) memset(wanted.spare, -1, (size_t)wanted.spare_bytes);
    moved_bytes += wanted.bytes;
}

static bool place(int b, int64_t bytes) {
    tg_gpu_block *before = tg_best_gap(&slabs, bytes);
    if (!before) before = tg_make_gap(&slabs, bytes, &(tg_block_mover){is_idle, move, NULL});
    if (!before) return false;
    blocks[b].bytes = bytes;
    tg_insert_block(&slabs, before, &blocks[b]);
    memset(blocks[b].address, b, (size_t)bytes);
    return is_placed[b] = true;
}

static void take_out(int b) {
    tg_remove_block(&slabs, &blocks[b]);
    is_placed[b] = false;
}

/* Fills one slab with blocks of these sizes, and then takes out those with a minus sign. */
static void lay_out(const int *sizes, int count) {
    int64_t total = 0;
    for (int b = 0; b < count; b++) total += sizes[b] < 0 ? -sizes[b] : sizes[b];
    start(1, total);
    for (int b = 0; b < count; b++) assert_true(place(b, sizes[b] < 0 ? -sizes[b] : sizes[b]));
    for (int b = 0; b < count; b++)
        if (sizes[b] < 0) take_out(b);
}

static void assert_all_intact(void) {
    for (int b = 0; b < BLOCKS; b++) {
        if (!is_placed[b]) continue;
        assert_in_range(blocks[b].address - blocks[b].slab->start.address, 0,
                        blocks[b].slab->bytes - blocks[b].bytes);
        for (int64_t i = 0; i < blocks[b].bytes; i++) assert_int_equal(blocks[b].address[i], b);
    }
}

TEST(a_block_takes_the_smallest_gap_that_holds_it) {
    lay_out((int[]){-30, 5, -10, 5, -20, 5, -40}, 7);
    assert_true(place(9, 15));
    assert_ptr_equal(blocks[9].address, memory[0] + 50);
    assert_int_equal(moved_bytes, 0);
}

TEST(a_small_block_leaves_for_another_gap) {
    lay_out((int[]){-10, 100, -20, 8, -5, 100}, 6);
    assert_true(place(9, 33));
    assert_int_equal(moved_bytes, 8);
    assert_ptr_equal(blocks[3].address, memory[0]);
    assert_all_intact();
}

TEST(the_fewest_bytes_slide_unless_they_are_in_use) {
    for (int busy = 0; busy < 2; busy++) {
        lay_out((int[]){-10, 100, -10, 50, -10}, 5);
        is_busy[3] = busy;
        assert_true(place(9, 20));
        assert_int_equal(moved_bytes, busy ? 100 : 50);
        assert_all_intact();
    }
}

TEST(whatever_adds_up_to_a_slab_fits_in_it) {
    dice die = {1};
    start(1, SLAB_BYTES);
    int64_t used = 0;
    for (int turn = 0; turn < 5000; turn++) {
        int b = roll(&die, BLOCKS);
        int64_t bytes = 1 + roll(&die, roll(&die, 4) ? 12 : 120);
        if (is_placed[b]) {
            used -= blocks[b].bytes;
            take_out(b);
        } else if (used + bytes <= SLAB_BYTES) {
            assert_true(place(b, bytes));
            used += bytes;
        }
        assert_int_equal(slabs.used, used);
        assert_all_intact();
    }
    assert_true(moved_bytes > 0);
}

TEST(blocks_in_use_stay_where_they_are) {
    dice die = {2};
    start(2, SLAB_BYTES);
    const char *addresses[BLOCKS] = {0};
    for (int turn = 0; turn < 5000; turn++) {
        int b = roll(&die, BLOCKS);
        if (is_placed[b])
            take_out(b);
        else
            place(b, 1 + roll(&die, 60));
        is_busy[b] = is_placed[b] && roll(&die, 4) == 0;
        addresses[b] = blocks[b].address;
        for (int other = 0; other < BLOCKS; other++)
            if (is_busy[other]) assert_ptr_equal(blocks[other].address, addresses[other]);
        assert_all_intact();
    }
    assert_true(moved_bytes > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_takes_the_smallest_gap_that_holds_it),
        cmocka_unit_test(a_small_block_leaves_for_another_gap),
        cmocka_unit_test(the_fewest_bytes_slide_unless_they_are_in_use),
        cmocka_unit_test(whatever_adds_up_to_a_slab_fits_in_it),
        cmocka_unit_test(blocks_in_use_stay_where_they_are)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
