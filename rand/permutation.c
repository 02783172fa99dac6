/* One element of a permutation, for lists too long to hold. */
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
