/* A projection and its cross-entropy, a chunk of rows at a time:
 *
 *   x [N, K], weight [V, K], labels [N], scales [N]  ->  losses [N], [dx], [dweight]
 *
 * Each loss is multiplied by its scale, and the gradients are those of the losses' sum. They are
 * made while the chunk's logits are at hand, which saves computing those again. Rows whose
 * label is ignored are left out of the chunks (trained_rows.h). */
#ifndef TG_OPS_CROSS_ENTROPY_LINEAR_H
#define TG_OPS_CROSS_ENTROPY_LINEAR_H

#include "ops/cross_entropy/trained_rows.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    bool gives_dx;
    bool gives_dweight;
    bool has_cap;
} tg_linear_loss_attrs;

enum { TG_LOSS_X, TG_LOSS_WEIGHT, TG_LOSS_LABELS, TG_LOSS_SCALES, TG_LOSS_INPUTS };

typedef struct {
    int64_t first_row;
    tg_matrices x, logits;
    tg_matrices dlogits; /* no data if none are wanted; the logits' own, if they have one type */
} tg_chunk;

typedef struct tg_chunk_loop tg_chunk_loop;

/* Goes from a chunk's logits to its losses and dlogits. */
typedef bool tg_take_rows(const tg_chunk_loop *loop, const tg_chunk *chunk);

struct tg_chunk_loop {
    const tg_call *call;
    tg_matrices weight, dweight; /* the call's own or, on a GPU, perhaps copies with more rows */
    bool accumulates;            /* into dweight */
    tg_matrices logits, dlogits; /* of a whole chunk, with a column for each row of `weight` */
    tg_take_rows *take_rows;
    const tg_row_movers *movers;
    int64_t skipped_rows;
    tg_launcher *launcher; /* NULL on a CPU */
    bool (*multiply_on_cpu)(const tg_call *call, const tg_gemm *gemm);
};

/* `factor_dtype` is what the CPU's products would cast dlogits to. */
bool tg_run_cpu_chunks(const tg_call *call, tg_dtype factor_dtype,
                       bool (*multiply_on_cpu)(const tg_call *, const tg_gemm *),
                       tg_take_rows *take_rows);
int64_t tg_cpu_chunk_bytes(const tg_call *call, tg_dtype factor_dtype);

bool tg_run_gpu_chunks(tg_launcher *launcher, tg_take_rows *take_rows, const tg_row_movers *movers);
tg_take_rows tg_take_bf16_rows;

void tg_account_linear_loss(const tg_call *call, tg_device_kind kind, tg_account *account);

#ifdef __cplusplus
}
#endif

TG_DECLARE_KERNELS(linear_cross_entropy);

#endif
