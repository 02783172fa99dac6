/* SplitMix64: repeatable random choices that owe nothing to the library's generator. */
#ifndef TG_TESTS_SUPPORT_DICE_H
#define TG_TESTS_SUPPORT_DICE_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} dice;

static inline uint64_t roll_bits(dice *die) {
    uint64_t bits = die->state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

/* One of 0 to sides - 1. */
static inline int roll(dice *die, int64_t sides) {
    return (int)(roll_bits(die) % (uint64_t)sides);
}

static inline double roll_between(dice *die, double lower, double upper) {
    return lower + (upper - lower) * ((double)(roll_bits(die) >> 11) * 0x1p-53);
}

#endif
