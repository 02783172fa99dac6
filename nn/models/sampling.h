/* Choosing a token by its logits, on the host. */
#ifndef TG_NN_MODELS_SAMPLING_H
#define TG_NN_MODELS_SAMPLING_H

#include <tilegrad/generate.h>

/* The token for a uniform `draw` in [0, 1). The logits are finite; `scratch` holds as many. */
int32_t tg_sample_token(const float *logits, int64_t count, const tg_sampling *sampling,
                        double draw, float *scratch);

#endif
