/* Sets of small numbers, such as ranks, as arrays with a bit for each. Zeroed, a set is empty. */
#ifndef TG_RUNTIME_BASE_BITS_H
#define TG_RUNTIME_BASE_BITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of a set that can hold the numbers below `count`. */
static inline size_t tg_words_for_bits(int64_t count) {
    return (size_t)(count + 63) / 64;
}

static inline bool tg_has_bit(const uint64_t *set, int64_t number) {
    return set[number / 64] >> number % 64 & 1;
}

static inline void tg_set_bit(uint64_t *set, int64_t number) {
    set[number / 64] |= (uint64_t)1 << number % 64;
}

#endif
