/* How a GPU does a reduction, which the launch code and the op's account both ask here. The choices
 * depend on the call alone, and never on the card or on other calls that share its launch, so that
 * a sum is always cut up, and rounds, in the same way. */
#ifndef TG_OPS_REDUCE_METHOD_H
#define TG_OPS_REDUCE_METHOD_H

#include "ops/loop.h"
#include "runtime/ir/account.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A *fold* is a reduction by the general kernels of cuda.cu. These equal TG_THREADS and TG_LANES,
 * which C cannot include. */
enum { TG_FOLD_THREADS = 256, TG_FOLD_LANES = 4 };
enum { TG_FOLDED, TG_FOLD_RESULT, TG_FOLD_VIEWS };

/* The dimensions that the result keeps, and those of the terms behind each of its elements. */
typedef struct {
    tg_loop kept;
    tg_loop terms;
    bool has_terms_innermost;
} tg_nest;

tg_nest tg_nest_of(const tg_call *call);
void tg_nest_append(tg_loop *loop, int64_t extent, int64_t input_stride, int64_t result_stride);

/* The general kernels cut the terms into this many parts. More than one takes a second launch. */
int64_t tg_parts_of_fold(const tg_nest *nest);

/* The quicker kernels for sums of f32 or bf16 share one sum among at most this many blocks. */
enum { TG_MOST_SUM_BLOCKS = 512, TG_MOST_SUMS_IN_LAUNCH = 64 };

/* The doubles that the blocks pass on through the workspace, if `parts` of them share each sum. */
static inline int64_t tg_totals_of_parts(int64_t parts, int64_t sums) {
    return parts > 1 ? parts * sums : 0;
}

/* The sum of a whole contiguous tensor can share a launch. */
int tg_sum_sharing_limit(const tg_call *call);
int64_t tg_blocks_of_whole_sum(int64_t count);
bool tg_sum_cuda_shared_launch(const tg_call *calls, int count);

/* The sums down the columns of a matrix whose rows are whole packs of 16 bytes. A block is `depth`
 * rows of threads. It takes one of `parts` shares of the rows, for one of `strips` of the
 * columns. */
typedef struct {
    int64_t rows, columns, pitch;
    int depth;
    int64_t strips, parts;
} tg_column_sum;

bool tg_is_column_sum(const tg_call *call, tg_column_sum *sum);
bool tg_sum_columns_cuda(const tg_call *call, const tg_column_sum *sum);

void tg_account_fold(const tg_call *call, tg_device_kind kind, tg_account *account);
void tg_account_sum(const tg_call *call, tg_device_kind kind, tg_account *account);

#ifdef __cplusplus
}
#endif

#endif
