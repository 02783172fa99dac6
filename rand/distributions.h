/* From Philox4x32-10 words to values, written once for the CPU and the GPU.
 *
 * The key is the seed. The counter is a block's number and then the call's, each as two words, low
 * first: this is cuRAND's offset and subsequence. A block of four words gives four elements or, for
 * those that need 64 bits, two. */
#ifndef TG_RAND_DISTRIBUTIONS_H
#define TG_RAND_DISTRIBUTIONS_H

#include "ops/real_math.h"
#include "runtime/ir/kernel.h"

typedef enum { TG_UNIFORM, TG_NORMAL, TG_BERNOULLI, TG_INTEGERS } tg_distribution;

/* The args of a random op. A float is OFFSET + SCALE * x, clamped to LOWEST and HIGHEST. Those two
 * are exact in the result's type, so rounding cannot leave the range. For Bernoulli, SCALE holds
 * the threshold for a word; for integers, OFFSET is the least and SCALE their count. Those three
 * args are integers, not doubles. */
enum {
    TG_RANDOM_SEED,
    TG_RANDOM_CALL,
    TG_RANDOM_OFFSET,
    TG_RANDOM_SCALE,
    TG_RANDOM_LOWEST,
    TG_RANDOM_HIGHEST,
    TG_RANDOM_ARGS
};

TG_INLINE int tg_elements_per_block(tg_distribution distribution, tg_dtype dtype) {
    return distribution == TG_INTEGERS || (distribution != TG_BERNOULLI && dtype == TG_F64) ? 2 : 4;
}

TG_INLINE uint64_t tg_join_words(uint32_t low, uint32_t high) {
    return (uint64_t)high << 32 | low;
}

/* In [0, 1). */
TG_INLINE float tg_unit_f32(uint32_t word) {
    return (float)(int32_t)(word >> 8) * 0x1p-24F;
}

TG_INLINE double tg_unit_f64(uint64_t bits) {
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* Scales, shifts and clamps x. The explicit fused multiply-add rounds alike on the CPU and the GPU,
 * whereas a compiler may or may not fuse a * b + c. */
TG_INLINE float tg_place_f32(float x, const tg_arg *args) {
    float value =
        fmaf(x, (float)args[TG_RANDOM_SCALE].number, (float)args[TG_RANDOM_OFFSET].number);
    float lowest = (float)args[TG_RANDOM_LOWEST].number;
    float highest = (float)args[TG_RANDOM_HIGHEST].number;
    value = value < lowest ? lowest : value;
    return value > highest ? highest : value;
}

TG_INLINE double tg_place_f64(double x, const tg_arg *args) {
    double value = fma(x, args[TG_RANDOM_SCALE].number, args[TG_RANDOM_OFFSET].number);
    return fmin(fmax(value, args[TG_RANDOM_LOWEST].number), args[TG_RANDOM_HIGHEST].number);
}

/* Two normal values by the Box-Muller transform. The radius is made from a number in (0, 1], so it
 * is finite. The top two bits of `angular` choose a quadrant, and the rest an angle within an
 * eighth of a turn of its axis, where short Taylor series give the sine and cosine. */
TG_INLINE void tg_normal_pair_f32(uint32_t radial, uint32_t angular, float *first, float *second) {
    float radius = sqrtf(-2 * tg_log_f32(((float)(int32_t)(radial >> 1) + 1) * 0x1p-31F));
    float a = (tg_unit_f32(angular << 2) - 0.5F) * 1.57079633F;
    float z = a * a;
    float sine =
        a + a * z * (-1.0F / 6 + z * (1.0F / 120 + z * (-1.0F / 5040 + z * (1.0F / 362880))));
    float cosine = 1 + z * (-0.5F + z * (1.0F / 24 + z * (-1.0F / 720 + z * (1.0F / 40320))));
    radius = angular >> 31 ? -radius : radius;
    *first = radius * (angular >> 30 & 1 ? -sine : cosine);
    *second = radius * (angular >> 30 & 1 ? cosine : sine);
}

TG_INLINE void tg_normal_pair_f64(uint64_t radial, uint64_t angular, double *first,
                                  double *second) {
    double radius = sqrt(-2 * log(1 - tg_unit_f64(radial)));
    double angle = 6.283185307179586 * tg_unit_f64(angular);
    *first = radius * cos(angle);
    *second = radius * sin(angle);
}

/* A word is under this exactly when its uniform value, of 24 bits, is under p. */
static inline uint64_t tg_bernoulli_threshold(double p) {
    return (uint64_t)ceil(p * 0x1p24) << 8;
}

TG_INLINE bool tg_bernoulli_of(uint32_t word, const tg_arg *args) {
    return word < args[TG_RANDOM_SCALE].bits;
}

TG_INLINE int64_t tg_integer_of(uint64_t bits, const tg_arg *args) {
    __extension__ typedef unsigned __int128 wide;
    return (int64_t)(args[TG_RANDOM_OFFSET].bits +
                     (uint64_t)((wide)bits * args[TG_RANDOM_SCALE].bits >> 64));
}

/* A permutation needs no sort, and so no tile needs another: a Feistel network permutes the numbers
 * up to a power of four, and is applied until the result is in range. Its keys are the words of the
 * call's first blocks. */
#define TG_FEISTEL_ROUNDS 12

TG_INLINE int64_t tg_permuted(int64_t index, int64_t count, const uint32_t *keys) {
    /* The network's halves have at least four bits, since narrower ones would favour some orders of
     * a short list. */
    int half = 4;
    while ((int64_t)1 << 2 * half < count) half++;
    uint32_t mask = (1U << half) - 1;
    do {
        uint32_t left = (uint32_t)(index >> half);
        uint32_t right = (uint32_t)index & mask;
        for (int round = 0; round < TG_FEISTEL_ROUNDS; round++) {
            uint64_t mixed = (right ^ keys[round]) * 0x9E3779B97F4A7C15U;
            mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15U;
            uint32_t next = left ^ (uint32_t)(mixed >> (64 - half));
            left = right;
            right = next;
        }
        index = (int64_t)left << half | right;
    } while (index >= count);
    return index;
}

/* The attribute of `random` is a tg_distribution. Its result is dense, or rows of a dense tile. */
TG_DECLARE_KERNELS(random);
TG_DECLARE_KERNELS(permutation);

#endif
