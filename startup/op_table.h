/* Every op of the library, those of rand/ included. */
#ifndef TG_STARTUP_OP_TABLE_H
#define TG_STARTUP_OP_TABLE_H

#include "runtime/ir/op.h"

extern const tg_op *const tg_op_table[];
extern const size_t tg_op_table_size;

#endif
