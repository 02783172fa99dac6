/* Every op of the library. */
#ifndef TG_OPS_TABLE_H
#define TG_OPS_TABLE_H

#include "runtime/op.h"

extern const tg_op *const tg_op_table[];
extern const size_t tg_op_table_size;

/* The ops that the planner adds to graphs. */
extern const tg_op_roles tg_builtin_roles;

#endif
