/* The op harness: every row under every configuration. `test_ops NAME` runs the rows of one name.
 */
#include "startup/op_table.h"
#include "tests/ops/harness/trial.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const op_row *const families[] = {
    creation_rows, elementwise_rows, shape_rows,  reduction_rows, product_rows, image_rows,
    loss_rows,     update_rows,      random_rows, lookup_rows,    norm_rows,    attention_rows};

/* Larger trials are there for the vector loops, which tiny tiles would never reach. */
enum { MOST_ELEMENTS_FOR_TINY_TILES = 400, MOST_ROWS = 512, TYPE_COUNT = TG_BOOL + 1 };

typedef struct {
    trial *trials;
    size_t count;
    size_t runs;
} row_trials;

static row_trials *prepare_row(const op_row *row) {
    row_trials *prepared = scratch_zeros(1, sizeof *prepared);
    prepared->trials = scratch_zeros(row->case_count * TYPE_COUNT, sizeof(trial));
    for (const op_case *args = row->cases; args < row->cases + row->case_count; args++)
        for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++) {
            if (!(row->types & 1U << dtype) || (args->extremes && !tg_dtype_is_float(dtype)))
                continue;
            prepared->trials[prepared->count] =
                prepare_trial((op_call){row, args, dtype}, prepared->count);
            prepared->count++;
        }
    return prepared;
}

static bool is_large(const trial *prepared) {
    bool large = prepared->result.values.count > MOST_ELEMENTS_FOR_TINY_TILES;
    for (int k = 0; k < MAX_OPERANDS; k++)
        large |= prepared->operands[k].count > MOST_ELEMENTS_FOR_TINY_TILES;
    return large;
}

/* No gradient is checked at a kink. This makes sure that a row's cases are not all kinks, which
 * would leave its gradient untested. */
static bool pins_down_a_gradient(const row_trials *prepared) {
    for (size_t i = 0; i < prepared->count; i++)
        for (int k = 0; k < MAX_OPERANDS; k++) {
            array tolerances = prepared->trials[i].gradients[k].tolerances;
            for (int64_t j = 0; j < tolerances.count; j++)
                if (isfinite(tolerances.data[j])) return true;
        }
    return false;
}

/* The first configuration tries each trial in every memory layout. To save time, each later one
 * tries a single layout, taken in rotation. */
static void test_row(void **state) {
    row_trials *prepared = *state;
    assert_true(prepared->count > 0);
    assert_true(prepared->trials[0].call.row->no_gradient || pins_down_a_gradient(prepared));
    if (prepared->trials[0].call.row->needs_cpu && current_configuration().cpus == 0) skip();
    size_t turn = prepared->runs++;
    int failures = 0;
    for (size_t i = 0; i < prepared->count; i++) {
        if (current_configuration().max_tile && is_large(&prepared->trials[i])) continue;
        for (layout storage = DENSE; storage < LAYOUT_COUNT; storage++)
            if (turn == 0 || (turn + i) % LAYOUT_COUNT == storage)
                failures += !run_trial(&prepared->trials[i], storage);
    }
    assert_int_equal(failures, 0);
}

static atomic_bool *was_reached;

static void note_kernel(const char *op_name) {
    for (size_t i = 0; i < tg_op_table_size; i++)
        if (strcmp(tg_op_table[i]->name, op_name) == 0) atomic_store(&was_reached[i], true);
}

static bool every_kernel_was_reached(void) {
    bool complete = true;
    for (size_t i = 0; i < tg_op_table_size; i++) {
        if (tg_op_table[i]->is_view || atomic_load(&was_reached[i])) continue;
        print_error("no row reaches the op %s\n", tg_op_table[i]->name);
        complete = false;
    }
    return complete;
}

int main(int argc, char **argv) {
    static struct CMUnitTest tests[MOST_ROWS];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(families); i++)
        for (const op_row *row = families[i]; row->name; row++) {
            if (argc > 1 && strcmp(argv[1], row->name) != 0) continue;
            if (count == MOST_ROWS) abort();
            tests[count++] =
                (struct CMUnitTest){row->name, test_row, begin_test, end_test, prepare_row(row)};
        }
    if (count == 0) {
        print_error("no row is named %s\n", argv[1]);
        return EXIT_FAILURE;
    }
    was_reached = scratch_zeros(tg_op_table_size, sizeof *was_reached);
    int status = run_group(
        &(test_group){.name = "ops", .tests = tests, .count = count, .before_kernel = note_kernel});
    bool ran_everything = argc == 1 && status != EXIT_SKIPPED && configuration_at(1);
    if (ran_everything && !every_kernel_was_reached()) status = EXIT_FAILURE;
    scratch_release(0);
    return status;
}
