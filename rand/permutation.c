/* One element of a permutation, for lists too long to hold. */
#include <Random123/philox.h>
#include <inttypes.h>
#include <tilegrad/random.h>

#include "rand/distributions.h"

int64_t tg_permutation_at(tg_generator_state state, int64_t count, int64_t index) {
    if (index < 0 || index >= count || count > (int64_t)1 << 62) {
        tg_raise(TG_ERROR_ARGUMENT, "permutation_at: no element %" PRId64 " among %" PRId64, index,
                 count);
        return 0;
    }
    philox4x32_key_t key = {{(uint32_t)state.seed, (uint32_t)(state.seed >> 32)}};
    uint32_t keys[TG_FEISTEL_ROUNDS];
    for (uint32_t block = 0; block < TG_FEISTEL_ROUNDS / 4; block++) {
        philox4x32_ctr_t counter = {
            {block, 0, (uint32_t)state.calls, (uint32_t)(state.calls >> 32)}};
        philox4x32_ctr_t words = philox4x32(counter, key);
        for (uint32_t word = 0; word < 4; word++) keys[4 * block + word] = words.v[word];
    }
    return tg_permuted(index, count, keys);
}
