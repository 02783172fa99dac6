/* What the random ops need of a generator, beyond the public API. */
#ifndef TG_RAND_GENERATOR_H
#define TG_RAND_GENERATOR_H

#include <tilegrad/random.h>

/* Returns the state for one random op to use, and moves the generator on to the next call. NULL is
 * the default generator. */
tg_generator_state tg_generator_advance(tg_generator *generator);

#endif
