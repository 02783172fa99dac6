/* The ops that the planner and the tape add to graphs. */
#ifndef TG_OPS_ROLES_H
#define TG_OPS_ROLES_H

#include "runtime/ir/op.h"

extern const tg_op_roles tg_builtin_roles;

#endif
