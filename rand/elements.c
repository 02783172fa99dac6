/* Single elements of random tensors, worked out on the calling thread. */
#include <inttypes.h>
#include <tilegrad/random.h>

#include "ops/philox.h"
#include "rand/distributions.h"

int64_t tg_permutation_at(tg_generator_state state, int64_t count, int64_t index) {
    if (index < 0 || index >= count || count > (int64_t)1 << 62) {
        tg_raise(TG_ERROR_ARGUMENT, "permutation_at: no element %" PRId64 " among %" PRId64, index,
                 count);
        return 0;
    }
    uint32_t keys[TG_FEISTEL_ROUNDS];
    for (uint32_t block = 0; block < TG_FEISTEL_ROUNDS / 4; block++) {
        tg_words words = tg_philox(state.seed, state.calls, block);
        for (uint32_t word = 0; word < 4; word++) keys[4 * block + word] = words.w[word];
    }
    return tg_permuted(index, count, keys);
}

int64_t tg_random_integer_at(tg_generator_state state, int64_t lower, int64_t upper,
                             int64_t index) {
    if (index < 0 || lower >= upper) {
        tg_raise(TG_ERROR_ARGUMENT,
                 "random_integer_at: no element %" PRId64 " in [%" PRId64 ", %" PRId64 ")", index,
                 lower, upper);
        return 0;
    }
    tg_arg args[TG_RANDOM_ARGS] = {[TG_RANDOM_OFFSET] = {.integer = lower},
                                   {.bits = (uint64_t)upper - (uint64_t)lower}};
    tg_words words = tg_philox(state.seed, state.calls, (uint64_t)index / 2);
    const uint32_t *own = &words.w[index % 2 * 2];
    return tg_integer_of(tg_join_words(own[0], own[1]), args);
}
