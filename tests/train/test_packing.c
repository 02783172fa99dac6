/* Packing examples into rows, and taking turns among sources. */
#include <math.h>
#include <stdlib.h>

#include "tests/support/dice.h"
#include "tests/support/files.h"
#include "train/data/mixing.h"
#include "train/data/packing.h"

/* Checks that each example is in one row that has room for it, and returns the count of rows. */
static int32_t checked_rows(const int32_t *places, int32_t count, int32_t seq) {
    tg_packing packing;
    assert_int_equal(tg_pack_examples(places, count, seq, &packing), TG_OK);
    int *uses = calloc((size_t)count, sizeof *uses);
    assert_non_null(uses);
    for (int32_t row = 0; row < packing.rows; row++) {
        int32_t used = 0, first = packing.starts[row];
        for (int32_t i = first; i < packing.starts[row + 1]; i++) {
            used += places[packing.examples[i]];
            uses[packing.examples[i]]++;
            assert_true(i == first || packing.examples[i] > packing.examples[i - 1]);
        }
        assert_in_range(used, 1, seq);
        assert_true(row == 0 ||
                    packing.examples[first] > packing.examples[packing.starts[row - 1]]);
    }
    for (int32_t i = 0; i < count; i++) assert_int_equal(uses[i], places[i] > 0);
    int32_t rows = packing.rows;
    tg_packing_free(&packing);
    free(uses);
    return rows;
}

enum { FEW = 60 };

static int32_t rows_by_plain_search(const int32_t *places, int32_t seq) {
    int32_t room[FEW], rows = 0;
    for (int32_t size = seq; size > 0; size--)
        for (int i = 0; i < FEW; i++) {
            if (places[i] != size) continue;
            int32_t best = rows;
            for (int32_t row = 0; row < rows; row++)
                if (room[row] >= size && (best == rows || room[row] < room[best])) best = row;
            if (best == rows) room[rows++] = seq;
            room[best] -= size;
        }
    return rows;
}

static void rows_are_as_few_as_best_fit_decreasing_makes_them(void **state) {
    (void)state;
    dice die = {1};
    for (int32_t seq = 1; seq < 200; seq++) {
        int32_t places[FEW];
        for (int i = 0; i < FEW; i++) places[i] = roll(&die, seq + 1);
        assert_int_equal(checked_rows(places, FEW, seq), rows_by_plain_search(places, seq));
    }
    assert_int_equal(checked_rows((int32_t[]){0, 0}, 2, 8), 0);
}

/* The lengths of real conversations spread evenly over a logarithmic scale, or near enough. */
static void rows_of_mixed_lengths_are_nearly_full(void **state) {
    (void)state;
    enum { COUNT = 2000, SEQ = 1024 };
    dice die = {2};
    int32_t places[COUNT];
    double used = 0;
    for (int i = 0; i < COUNT; i++)
        used += places[i] = (int32_t)(30 * pow(SEQ / 30.0, roll(&die, 1001) / 1000.0));
    assert_true(used / SEQ / checked_rows(places, COUNT, SEQ) > 0.99);
}

static void sources_take_their_turns_in_order_and_in_proportion(void **state) {
    (void)state;
    const tg_mix mixes[] = {{2, {0.7, 0.3}}, {3, {1, 1, 1}}, {4, {1e-3, 5, 0.2, 17}}};
    for (const tg_mix *mix = mixes; mix < mixes + TG_LENGTH(mixes); mix++) {
        double total = 0;
        int64_t turns[4] = {0};
        for (int i = 0; i < mix->count; i++) total += mix->weights[i];
        for (int64_t position = 0; position < 50000; position++) {
            tg_turn turn = tg_turn_at(mix, position);
            assert_in_range(turn.source, 0, mix->count - 1);
            assert_int_equal(turn.earlier, turns[turn.source]++);
            assert_close((double)turn.earlier, (double)position * mix->weights[turn.source] / total,
                         2);
        }
    }
    tg_turn late = tg_turn_at(mixes, 1000000000000);
    assert_close((double)late.earlier, late.source ? 3e11 : 7e11, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(rows_are_as_few_as_best_fit_decreasing_makes_them),
        SCOPED_TEST(rows_of_mixed_lengths_are_nearly_full),
        cmocka_unit_test(sources_take_their_turns_in_order_and_in_proportion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
