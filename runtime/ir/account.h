/* What one call of an op really does on a kind of device: its launches, the work of each, and its
 * workspace. An op's descriptor gives this account, the planner and the simulator price it, and a
 * test holds it to the launches that the CUDA code makes. */
#ifndef TG_RUNTIME_IR_ACCOUNT_H
#define TG_RUNTIME_IR_ACCOUNT_H

#include "runtime/ir/kernel.h"
#include "runtime/ir/machine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `batches` results of rows x columns, each element a sum of `terms` products. */
typedef struct {
    int64_t batches, rows, columns, terms;
} tg_product_shape;

/* One kernel, library call or memset. On a CPU, a pass over the data. */
typedef struct {
    const char *name; /* short and constant, for tables */
    int64_t repeats;  /* how many such launches there are, if above 1; the figures are of one */
    tg_work work;
    bool is_attention; /* fused attention, whose products have a softmax between them */
    double flops;
    double bytes; /* the distinct bytes that it reads, and those that it writes */
    /* The count of warp instructions, for a GPU kernel that may be limited by them and not by its
     * bytes. */
    double instructions;
    tg_product_shape product; /* zeros if the launch is no matrix product */
    tg_speed speed;
} tg_launch_account;

enum { TG_MOST_KINDS_OF_LAUNCH = 16 };

typedef struct {
    int count;
    tg_launch_account launches[TG_MOST_KINDS_OF_LAUNCH];
    int64_t workspace_bytes[TG_WORKSPACE_COUNT];
} tg_account;

static inline void tg_account_clear(tg_account *account) {
    account->count = 0;
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) account->workspace_bytes[use] = 0;
}

/* Adds a launch. Several with one name and the same figures become one entry. */
void tg_account_add(tg_account *account, tg_launch_account launch);

/* The bytes of a view's distinct elements, so a dimension that was expanded counts once. */
double tg_view_bytes(const tg_view *view);

/* Each input read once and each result written once, and read too where it accumulates. */
double tg_call_bytes(const tg_call *call);

#ifdef __cplusplus
}
#endif

#endif
