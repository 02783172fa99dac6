/* Includes registers.h for kernels that compute only in f32, so that its names get no suffix. */
#ifndef TG_OPS_MATMUL_FLOAT_REGISTERS_H
#define TG_OPS_MATMUL_FLOAT_REGISTERS_H

#define real float
#define TYPED(name) name
#include "ops/matmul/registers.h"

#endif
