/* The two halves of tg_attention: checking and recording. The function itself is in rand/dropout.c,
 * because between the two it draws from a generator, and ops/ may not include rand/. */
#ifndef TG_OPS_ATTENTION_RECORD_H
#define TG_OPS_ATTENTION_RECORD_H

#include <tilegrad/random.h>
#include <tilegrad/transformer.h>

/* Fills in `chosen`. False after raising an error. */
bool tg_check_attention(const tg_tensor *q, const tg_tensor *k, const tg_tensor *v,
                        const tg_attention_options *options, tg_attention_options *chosen);

/* Dropout keeps a weight if its random word is under `threshold`. */
tg_tensor *tg_record_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v,
                               tg_attention_options chosen, tg_generator_state random,
                               uint64_t threshold);

#endif
