/* A loader that is given a sink passes each weight to it, and leaves the module as it is. So a
 * model can be converted while memory holds just one of its weights. */
#ifndef TG_NN_MODULES_WEIGHT_SINK_H
#define TG_NN_MODULES_WEIGHT_SINK_H

#include <tilegrad/tensor.h>

/* `name` is the module's name for the weight, whose shape and type `value` has. */
typedef struct {
    void (*take)(void *context, const char *name, tg_tensor *value);
    void *context;
} tg_weight_sink;

/* Passes every weight of a model to the sink, or raises an error. It may start over. */
typedef void (*tg_weight_source)(void *context, const tg_weight_sink *sink);

#endif
