#ifndef TG_RAND_GENERATOR_H
#define TG_RAND_GENERATOR_H

#include <tilegrad/random.h>

/* The state for one call, past which the generator moves. */
tg_generator_state tg_generator_advance(tg_generator *generator);

#endif
