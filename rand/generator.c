/* Generators. One is only a seed and a count of calls: each random op takes the next number, and
 * its values follow from that. */
#include "rand/generator.h"

#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"

#include <stdlib.h>

/* The graph lock guards the state. A lock of its own would gain nothing, since each draw goes on to
 * record a node under the graph lock. */
struct tg_generator {
    tg_generator_state state;
};

static tg_generator shared;

static tg_generator_state *state_of(tg_generator *generator) {
    return &(generator ? generator : &shared)->state;
}

tg_generator *tg_generator_new(uint64_t seed) {
    tg_generator *generator = malloc(sizeof *generator);
    if (generator)
        generator->state = (tg_generator_state){seed, 0};
    else
        tg_raise_out_of_memory();
    return generator;
}

void tg_generator_free(tg_generator *generator) {
    if (!generator) return;
    tg_graph_lock();
    tg_step_forget_generator_locked(&generator->state);
    tg_graph_unlock();
    free(generator);
}

static tg_generator_state read_and_advance(tg_generator *generator, uint64_t calls) {
    tg_graph_lock();
    tg_generator_state state = *state_of(generator);
    if (calls > 0 && tg_step_note_draw_locked(state_of(generator)))
        state_of(generator)->calls += calls;
    tg_graph_unlock();
    return state;
}

tg_generator_state tg_generator_advance(tg_generator *generator) {
    tg_note_unrepeatable("a random draw");
    return read_and_advance(generator, 1);
}

tg_generator_state tg_generator_get_state(tg_generator *generator) {
    return read_and_advance(generator, 0);
}

void tg_generator_set_state(tg_generator *generator, tg_generator_state state) {
    tg_graph_lock();
    tg_step_forget_generator_locked(state_of(generator));
    *state_of(generator) = state;
    tg_graph_unlock();
}

void tg_seed(uint64_t seed) {
    tg_generator_set_state(NULL, (tg_generator_state){seed, 0});
}
