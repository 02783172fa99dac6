/* The account of a call in a plan. Whoever prices or counts a kernel's work starts here. */
#ifndef TG_RUNTIME_IR_PLANNED_ACCOUNT_H
#define TG_RUNTIME_IR_PLANNED_ACCOUNT_H

#include "runtime/ir/plan.h"

/* The call as an op's `account` and `sharing_limit` are given it. */
tg_call tg_call_without_data(const tg_plan_call *planned, const tg_device *device);

/* Fills in what the call's op says that it does on this device. If the op lists no launch, that is
 * one pass over the operands. Where calls share a launch, the account of the first has that launch
 * with the work of them all, and the others' accounts are empty. */
void tg_account_of(const tg_plan_call *planned, const tg_device *device, bool allows_tf32,
                   tg_account *account);

/* The same for one run of it, which may skip rows. */
void tg_account_as_run(const tg_plan_call *planned, const tg_device *device, const tg_call *call,
                       tg_account *account);

#endif
