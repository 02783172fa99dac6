/* Random tensors, from the counter-based generator Philox4x32-10.
 *
 * A value depends on the seed, the number of the call and the element's index alone: not on tiles,
 * devices or the order of evaluation. Results belong to the scope, and no call waits.
 *
 * Wherever a generator is taken, NULL means the shared one. Any generator may be used from several
 * threads. */
#ifndef TILEGRAD_RANDOM_H
#define TILEGRAD_RANDOM_H

#include <tilegrad/tensor.h>

typedef struct tg_generator tg_generator;

/* All of a generator's state: save it, and set it to repeat what follows. */
typedef struct {
    uint64_t seed;
    uint64_t calls;
} tg_generator_state;

/* Resets the shared generator, whose seed starts as 0. */
TG_API void tg_seed(uint64_t seed);

/* A generator of your own. The caller frees it; NULL on an error. */
TG_API tg_generator *tg_generator_new(uint64_t seed);
TG_API void tg_generator_free(tg_generator *generator);

TG_API tg_generator_state tg_generator_get_state(tg_generator *generator);
TG_API void tg_generator_set_state(tg_generator *generator, tg_generator_state state);

/* Uniform values in [lower, upper), also after rounding to `dtype`, which is a float type. */
TG_API tg_tensor *tg_uniform(tg_generator *generator, tg_shape shape, double lower, double upper,
                             tg_dtype dtype);

/* Normal values with this mean and standard deviation. They are always finite. `dtype` is a float
 * type. */
TG_API tg_tensor *tg_normal(tg_generator *generator, tg_shape shape, double mean, double deviation,
                            tg_dtype dtype);

/* 1 with probability p and otherwise 0, in any type. */
TG_API tg_tensor *tg_bernoulli(tg_generator *generator, tg_shape shape, double p, tg_dtype dtype);

/* The same three in the shape of `like`, which is not read. */
TG_API tg_tensor *tg_uniform_like(tg_generator *generator, const tg_tensor *like, double lower,
                                  double upper, tg_dtype dtype);
TG_API tg_tensor *tg_normal_like(tg_generator *generator, const tg_tensor *like, double mean,
                                 double deviation, tg_dtype dtype);
TG_API tg_tensor *tg_bernoulli_like(tg_generator *generator, const tg_tensor *like, double p,
                                    tg_dtype dtype);

/* The same in the shape and type of `target`, and given to it as by tg_assign. */
TG_API tg_status tg_fill_uniform(tg_generator *generator, tg_tensor *target, double lower,
                                 double upper);
TG_API tg_status tg_fill_normal(tg_generator *generator, tg_tensor *target, double mean,
                                double deviation);
TG_API tg_status tg_fill_bernoulli(tg_generator *generator, tg_tensor *target, double p);

/* Whole numbers in [lower, upper). `dtype` is an integer type that holds them. */
TG_API tg_tensor *tg_random_integers(tg_generator *generator, tg_shape shape, int64_t lower,
                                     int64_t upper, tg_dtype dtype);

/* Element `index` of what tg_random_integers gives from a generator in this state. It is worked out
 * at once, and needs no tensor. */
TG_API int64_t tg_random_integer_at(tg_generator_state state, int64_t lower, int64_t upper,
                                    int64_t index);

/* 0 to count - 1 in a random order, as i64 [count]. */
TG_API tg_tensor *tg_permutation(tg_generator *generator, int64_t count);

/* Element `index` of what tg_permutation gives from a generator in this state. It is worked out at
 * once, in time and memory that do not grow with the count. */
TG_API int64_t tg_permutation_at(tg_generator_state state, int64_t count, int64_t index);

#endif
