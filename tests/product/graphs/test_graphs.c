/* A property test: whatever a program does, the library agrees with a naive evaluator.
 *
 * test_graphs [COUNT [FIRST]] runs COUNT programs under each configuration, with seeds from FIRST.
 * A program that fails is listed with its seed. */
#include "tests/product/graphs/program.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t program_count = 400, first_seed = 1;

static void play(program *self) {
    int moves = 3 + roll(&self->die, 30);
    for (int move = 0; move < moves && !self->has_failed && tg_error() == TG_OK; move++)
        make_move(self);
    check_gradients(self);
    for (int i = self->count - 1; i >= 0; i--)
        if (self->variables[i].is_state || !roll(&self->die, 3))
            check_variable(self, &self->variables[i]);
}

static bool program_agrees(uint64_t seed) {
    size_t mark = scratch_mark();
    tg_scope scope = tg_scope_begin();
    evaluator_reset();
    program *self = scratch_zeros(1, sizeof *self);
    self->die.state = seed;
    self->tape = tg_tape_new();
    play(self);

    for (int i = 0; i < self->count; i++)
        if (self->variables[i].is_retained) tg_release(self->variables[i].tensor);
    tg_tape_free(self->tape);
    bool agrees = !self->has_failed;
    if (tg_scope_end(scope) != TG_OK) {
        note(self, "  %s\n", tg_error_message());
        agrees = false;
    }
    if (!agrees) fprintf(stderr, "seed %" PRIu64 " fails:\n%s\n", seed, self->listing);
    scratch_release(mark);
    return agrees;
}

/* A configuration that cuts at random gets a fresh tiling seed for each block of programs. */
TEST(random_programs_agree_with_the_evaluator) {
    enum { BLOCK = 50 };
    int failures = 0;
    for (uint64_t seed = first_seed; seed < first_seed + program_count && failures < 3; seed++) {
        configuration retiled = current_configuration();
        if (retiled.tiling_seed && retiled.tiling_seed != 1 + seed / BLOCK) {
            retiled.tiling_seed = 1 + seed / BLOCK;
            restart_with(retiled);
        }
        failures += !program_agrees(seed);
    }
    assert_int_equal(failures, 0);
}

int main(int argc, char **argv) {
    if (argc > 1) program_count = strtoull(argv[1], NULL, 10);
    if (argc > 2) first_seed = strtoull(argv[2], NULL, 10);
    if (program_count == 0) {
        print_error("usage: %s [COUNT [FIRST_SEED]]\n", argv[0]);
        return EXIT_FAILURE;
    }
    static const struct CMUnitTest tests[] = {LISTED(random_programs_agree_with_the_evaluator)};
    return run_group(&(test_group){.name = "graphs", .tests = tests, .count = COUNT(tests)});
}
