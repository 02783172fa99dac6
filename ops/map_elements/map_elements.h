/* A user's C function of each element. It and its context are args, so one plan serves them all. */
#ifndef TG_OPS_MAP_ELEMENTS_MAP_ELEMENTS_H
#define TG_OPS_MAP_ELEMENTS_MAP_ELEMENTS_H

#include "runtime/ir/kernel.h"

#include <tilegrad/ops.h>

#define TG_CLOSURE_ARGS 2

typedef union {
    tg_arg args[TG_CLOSURE_ARGS];
    struct {
        tg_element_function function;
        void *context;
    };
} tg_closure;

TG_DECLARE_KERNELS(map_elements);

#endif
