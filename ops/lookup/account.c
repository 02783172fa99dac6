/* The accounts of gather and scatter_add. An account cannot see the ids, so it assumes that they
 * name as many different rows as they can. */
#include "ops/lookup/lookup.h"

static void add_launch(tg_account *account, const char *name, double bytes) {
    tg_account_add(account,
                   (tg_launch_account){.name = name, .work = TG_VECTOR_WORK, .bytes = bytes});
}

/* The bytes of the table that the ids reach. */
static double reach(const tg_view *table, const tg_view *items) {
    double wanted = (double)tg_view_count(items) * (double)tg_dtype_size(table->dtype);
    return fmin(wanted, tg_view_bytes(table));
}

/* This account serves the CPU too, where the default one would count a pass over the whole
 * table. */
void tg_gather_account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    (void)kind;
    const tg_view *items = &call->outputs[0];
    add_launch(account, "gather",
               tg_view_bytes(&call->inputs[0]) + reach(&call->inputs[1], items) +
                   tg_view_bytes(items));
}

void tg_scatter_add_account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    const tg_view *table = &call->outputs[0], *items = &call->inputs[1], *base = NULL;
    tg_lookup lookup = tg_lookup_of(call, table, items);
    if (tg_lookup_starts_table(call, &base))
        add_launch(account, "start table", tg_view_bytes(table) + (base ? tg_view_bytes(base) : 0));
    if (lookup.count == 0) return;

    int64_t routes = lookup.count * TG_ROUTE_BYTES;
    account->workspace_bytes[TG_FOR_KERNEL] =
        tg_scatter_workspace(lookup.count, lookup.width, table->dtype);
    double carried = (double)(account->workspace_bytes[TG_FOR_KERNEL] - 2 * routes);
    add_launch(account, "sort ids", tg_view_bytes(&call->inputs[0]) + (double)routes);
    for (int64_t run = TG_SORTED_AT_ONCE; run < lookup.count; run *= 2)
        add_launch(account, "merge ids", 2 * (double)routes);
    if (lookup.count > TG_STRETCH)
        add_launch(account, "sum long runs", (double)routes + carried);
    else
        carried = 0;
    add_launch(account, "add runs",
               (double)routes + carried + tg_view_bytes(items) + 2 * reach(table, items));
}
