/* The ops that the planner and the tape add to graphs. */
#ifndef TG_OPS_INSERTABLE_H
#define TG_OPS_INSERTABLE_H

#include "runtime/ir/op.h"

extern const tg_insertable_ops tg_insertable;

#endif
