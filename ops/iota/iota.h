/* The i64 vector 0, 1, 2 and so on. */
#ifndef TG_OPS_IOTA_IOTA_H
#define TG_OPS_IOTA_IOTA_H

#include "runtime/ir/kernel.h"

TG_DECLARE_KERNELS(iota);

#endif
