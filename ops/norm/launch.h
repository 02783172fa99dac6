/* How a norm is launched on a GPU. The CUDA code and the account both follow this. */
#ifndef TG_OPS_NORM_LAUNCH_H
#define TG_OPS_NORM_LAUNCH_H

#include "ops/norm/norm.h"
#include "runtime/ir/account.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The operands that have x's shape. */
enum { TG_NORM_RESULT, TG_NORM_X, TG_NORM_DY, TG_NORM_ADDEND, TG_NORM_SUM, TG_NORM_VIEWS };

/* For the kernels of aligned.cu: the packs of a row that a thread holds, and the largest row
 * group. */
enum { TG_NORM_PACKS = 4, TG_NORM_GRADIENT_PACKS = 2, TG_NORM_MOST_THREADS = 512 };

/* The partial sums' rows are a whole number of sectors of memory, of this many columns. */
enum { TG_NORM_SECTOR = 8 };

typedef struct {
    tg_norm_operands operands;
    tg_view views[TG_NORM_VIEWS]; /* the result again for one that is absent */
    int64_t rows, width;

    /* The rows are evenly spaced, made of aligned packs of 16 bytes, and fit in a row group's
     * registers. Their number and their pitches fit in 31 bits. */
    bool is_aligned;
    int64_t pitches[TG_NORM_VIEWS];

    /* A row group of threads takes a row at a time, and a block has several row groups. */
    unsigned group_size, groups, blocks;

    /* dweight and dbias are first summed into this many rows each of the workspace. */
    int64_t partial_rows, partial_pitch;
    int64_t workspace_bytes;
} tg_norm_launch;

tg_norm_launch tg_norm_launch_of(const tg_call *call, bool is_gradient);

bool tg_normalize_aligned(const tg_call *call, const tg_norm_launch *launch, bool centres);
bool tg_differentiate_aligned(const tg_call *call, const tg_norm_launch *launch, bool centres,
                              float *partial_sums);

void tg_norm_account(const tg_call *call, tg_device_kind kind, tg_account *account);
void tg_norm_gradient_account(const tg_call *call, tg_device_kind kind, tg_account *account);

#ifdef __cplusplus
}
#endif

#endif
