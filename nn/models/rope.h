/* The rotary positions that a config describes. */
#ifndef TG_NN_MODELS_ROPE_H
#define TG_NN_MODELS_ROPE_H

#include <jansson.h>
#include <tilegrad/tensor.h>

/* The frequencies [head_size / 2], from "rope_theta" and "rope_scaling" as transformers 4 writes
 * them or from the "rope_parameters" of transformers 5. The config is left with both forms, since
 * each release ignores the other's. */
tg_tensor *tg_config_rope(json_t *config, int64_t head_size, int64_t context);

#endif
