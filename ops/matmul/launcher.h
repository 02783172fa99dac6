/* What a GPU launches for a matrix product. The choices are made in C, through a *launcher*. The
 * CUDA launcher launches, and the accounting launcher only lists the same launches, so an op's
 * account cannot drift from its kernels. */
#ifndef TG_OPS_MATMUL_LAUNCHER_H
#define TG_OPS_MATMUL_LAUNCHER_H

#include "ops/matmul/gemm.h"
#include "runtime/ir/account.h"

#ifdef __cplusplus
extern "C" {
#endif

/* cuBLASLt's fast kernels need each line of a matrix (a row, or a column if it is column-major) to
 * start and to end on a multiple of this. */
enum { TG_VECTOR_BYTES = 16 };

/* A copy of float matrices, line by line, into another type or size. Both have a column stride of
 * 1. `to` is zero where `from` has no element, and they may be the same memory. */
typedef struct {
    tg_matrices from, to;
    int64_t batches;
    tg_matrices bias; /* one row that is added to each, if it has data */
    bool applies_relu;
} tg_repacking;

typedef enum { TG_GEMM_LAUNCHED, TG_GEMM_FAILED, TG_GEMM_REFUSED } tg_gemm_result;

typedef struct tg_launcher tg_launcher;
struct tg_launcher {
    const tg_call *call;
    void *(*workspace)(tg_launcher *self, tg_workspace_use use, int64_t bytes);
    bool (*repack)(tg_launcher *self, const tg_repacking *repacking);
    /* Integers, or else a product as tg_cuda_gemm takes it. */
    tg_gemm_result (*multiply)(tg_launcher *self, const tg_gemm *gemm);

    /* NULL except in an accounting launcher. */
    tg_account *account;
};

tg_launcher tg_cuda_launcher(const tg_call *call);

/* A launcher that adds each launch to the account, with the most workspace that is asked for each
 * use. */
tg_launcher tg_accounting_launcher(const tg_call *call, tg_account *account);

/* Copies and casts between views of f32, f64 or bf16 with the same extents, none of them 0. The
 * views need no origin. */
bool tg_launch_cast(tg_launcher *launcher, const tg_view *to, const tg_view *from);

/* Any product without an epilogue, with the copies that it needs. Leaves the kernel's own workspace
 * alone. */
bool tg_launch_gemm(tg_launcher *launcher, const tg_gemm *gemm);

/* One product with its epilogue. A refusal leaves the results as they were. */
tg_gemm_result tg_launch_with_epilogue(tg_launcher *launcher, const tg_gemm *gemm);

/* All the products of the launcher's call, which is a matmul's. */
bool tg_launch_matmul(tg_launcher *launcher);

#ifdef __cplusplus
}
#endif

#endif
