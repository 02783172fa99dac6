#include "runtime/ir/op.h"

#include <stdio.h>

void tg_describe_op(const tg_op *op, const void *attrs, char *text, size_t size) {
    snprintf(text, size, "%s", op->name);
    if (op->describe) op->describe(attrs, text, size);
}

void tg_account_for_part(const tg_op *op, const tg_call *call, tg_device_kind kind,
                         tg_account *account) {
    tg_account part;
    tg_account_clear(&part);
    if (op->account) op->account(call, kind, &part);
    if (part.count == 0)
        tg_account_add(&part, (tg_launch_account){.name = op->name, .bytes = tg_call_bytes(call)});
    for (int i = 0; i < part.count; i++) tg_account_add(account, part.launches[i]);
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++)
        account->workspace_bytes[use] =
            tg_max64(account->workspace_bytes[use], part.workspace_bytes[use]);
}
