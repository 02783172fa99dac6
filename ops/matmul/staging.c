/* The copies around one product on a GPU. cuBLASLt takes both factors in one type, and reaches its
 * full rate only on aligned matrices, so any other operand may be *staged*: copied into the
 * workspace with the type and padding that it needs. */
#include "ops/matmul/launcher.h"

#include <inttypes.h>

enum { A, B, C, BIAS, OPERANDS };

/* The most batches in one launch, which is the limit of a grid's y and z. With more, cuBLASLt may
 * offer an algorithm that then fails. */
enum { MOST_BATCHES = 65535 };

/* Elements in a vector of the narrowest type. */
enum { GRAIN = 8 };

/* Roughly, on a recent card: the operations of tensor cores in the time of one byte of memory, the
 * bytes in the time of one launch, and how many times longer a misaligned product takes. */
static const double FLOPS_PER_BYTE = 230, BYTES_PER_LAUNCH = 6e6, MISALIGNED_SLOWDOWN = 4;

/* How much is staged. cuBLASLt is more likely to accept each level than the one before, which makes
 * fewer copies. */
typedef enum {
    AS_IT_LIES,
    ALIGNED,
    BARE /* aligned, and with the bias left to the copy of the result */
} staging_level;

typedef struct {
    staging_level level;
    tg_matrices own[OPERANDS];
    tg_matrices staged[OPERANDS]; /* without their data */
    int64_t bytes[OPERANDS];      /* 0 for an operand that is used where it lies */
} staging;

/* The matrix as it lies in memory: each row is a line of consecutive elements. */
static tg_matrices lines_of(tg_matrices m) {
    return tg_is_row_major(&m) ? m : tg_transposed(m);
}

static bool is_whole_vectors(const tg_matrices *m, int64_t elements) {
    return elements * (int64_t)tg_dtype_size(m->dtype) % TG_VECTOR_BYTES == 0;
}

static bool starts_on_vectors(tg_matrices m) {
    return (uintptr_t)m.data % TG_VECTOR_BYTES == 0 && is_whole_vectors(&m, m.batch_stride) &&
           is_whole_vectors(&m, lines_of(m).shape.row_stride);
}

static int64_t batches_of(const tg_gemm *gemm, const tg_matrices *m) {
    return m->batch_stride ? gemm->batches : 1;
}

/* An extent that runs along the lines of some operand is padded with zeros in all of them. */
static void pad_extents(tg_matrices *operands) {
    enum { ROWS, TERMS, COLUMNS, EXTENTS };
    static const int extents_of[][2] = {{ROWS, TERMS}, {TERMS, COLUMNS}, {ROWS, COLUMNS}};
    bool is_ragged[EXTENTS] = {false};
    for (int k = A; k <= C; k++)
        is_ragged[extents_of[k][tg_is_row_major(&operands[k])]] |=
            !is_whole_vectors(&operands[k], lines_of(operands[k]).shape.columns);
    for (int k = A; k <= C; k++) {
        tg_matrix *shape = &operands[k].shape;
        if (is_ragged[extents_of[k][0]]) shape->rows = tg_round_up(shape->rows, GRAIN);
        if (is_ragged[extents_of[k][1]]) shape->columns = tg_round_up(shape->columns, GRAIN);
    }
    operands[BIAS].shape.columns = operands[C].shape.columns;
}

static staging staging_for(const tg_gemm *gemm, staging_level level) {
    int64_t columns = gemm->c.shape.columns;
    tg_dtype wide = tg_block_dtype(gemm->dtype);
    tg_matrices bias =
        tg_row_major((void *)gemm->bias, gemm->has_bf16_bias ? TG_BF16 : wide, 1, columns, columns);
    staging copies = {.level = level, .own = {gemm->a, gemm->b, gemm->c, bias}};
    memcpy(copies.staged, copies.own, sizeof copies.own);
    copies.staged[A].dtype = copies.staged[B].dtype = gemm->dtype;
    if (level == BARE) copies.staged[C].dtype = wide;
    copies.staged[BIAS].dtype = copies.staged[C].dtype;
    if (level != AS_IT_LIES) pad_extents(copies.staged);

    for (int k = A; k < (gemm->bias && level != BARE ? OPERANDS : BIAS); k++) {
        const tg_matrices *own = &copies.own[k];
        tg_matrices *staged = &copies.staged[k];
        bool is_aligned =
            (k == BIAS ? (uintptr_t)own->data % TG_VECTOR_BYTES == 0 : starts_on_vectors(*own)) &&
            (k != C || (uintptr_t)gemm->addend % TG_VECTOR_BYTES == 0);
        if (staged->dtype == own->dtype && staged->shape.rows == own->shape.rows &&
            staged->shape.columns == own->shape.columns && (is_aligned || level == AS_IT_LIES))
            continue;
        tg_matrices lines = tg_is_row_major(own) ? *staged : tg_transposed(*staged);
        lines.shape.row_stride = tg_round_up(lines.shape.columns, GRAIN);
        lines.shape.column_stride = 1;
        int64_t elements = lines.shape.rows * lines.shape.row_stride;
        lines.batch_stride = own->batch_stride ? elements : 0;
        *staged = tg_is_row_major(own) ? lines : tg_transposed(lines);
        copies.bytes[k] = tg_round_up(
            batches_of(gemm, own) * elements * (int64_t)tg_dtype_size(lines.dtype), TG_ALIGNMENT);
    }
    return copies;
}

static int64_t total_bytes(const staging *copies) {
    return copies->bytes[A] + copies->bytes[B] + copies->bytes[C] + copies->bytes[BIAS];
}

/* The time of the copies, expressed as the bytes that the memory could move in it. */
static double cost_of_copies(const staging *copies) {
    double cost = 0;
    for (int k = A; k < OPERANDS; k++)
        if (copies->bytes[k] > 0) cost += 2 * (double)copies->bytes[k] + BYTES_PER_LAUNCH;
    return cost;
}

/* Only tensor cores lose enough on misaligned matrices to repay the copies. */
static staging choose_staging(const tg_call *call, const tg_gemm *gemm) {
    staging unaligned = staging_for(gemm, AS_IT_LIES);
    double flops = 2 * (double)gemm->batches * (double)gemm->c.shape.rows *
                   (double)gemm->c.shape.columns * (double)gemm->a.shape.columns;
    if (gemm->dtype != TG_BF16 && !(gemm->dtype == TG_F32 && call->tf32)) return unaligned;
    staging aligned = staging_for(gemm, ALIGNED);
    double loss = (MISALIGNED_SLOWDOWN - 1) * flops / FLOPS_PER_BYTE;
    return cost_of_copies(&aligned) - cost_of_copies(&unaligned) < loss ? aligned : unaligned;
}

/* What the product is added to, with no data if that is nothing. */
static tg_matrices addend_of(const tg_gemm *gemm) {
    tg_matrices addend = gemm->c;
    if (!gemm->accumulates) addend.data = (void *)gemm->addend;
    return addend;
}

static bool stage(tg_launcher *launcher, const tg_gemm *gemm, staging *copies) {
    if (total_bytes(copies) == 0) return true;
    char *memory = launcher->workspace(launcher, TG_FOR_CASTS, total_bytes(copies));
    for (int k = A; k < OPERANDS && memory; memory += copies->bytes[k++]) {
        if (copies->bytes[k] == 0) continue;
        copies->staged[k].data = memory;
        tg_matrices from = k == C ? addend_of(gemm) : copies->own[k];
        if (from.data &&
            !launcher->repack(launcher, &(tg_repacking){.from = lines_of(from),
                                                        .to = lines_of(copies->staged[k]),
                                                        .batches = batches_of(gemm, &from)}))
            return false;
    }
    return memory != NULL;
}

static tg_gemm_result multiply_staged(tg_launcher *launcher, const tg_gemm *gemm, staging copies) {
    if (!stage(launcher, gemm, &copies)) return TG_GEMM_FAILED;
    tg_gemm staged = *gemm;
    staged.a = copies.staged[A];
    staged.b = copies.staged[B];
    staged.c = copies.staged[C];
    staged.bias = copies.level == BARE ? NULL : copies.staged[BIAS].data;
    /* The library's own ReLU would turn a NaN into 0, and so hide a fault from the optimizer. */
    staged.applies_relu = false;
    if (copies.bytes[C] > 0) {
        staged.accumulates = addend_of(gemm).data != NULL;
        staged.addend = NULL;
    }
    tg_gemm_result result = launcher->multiply(launcher, &staged);
    tg_repacking last = {staged.c, gemm->c, gemm->batches, .applies_relu = gemm->applies_relu};
    if (copies.level == BARE) last.bias = copies.own[BIAS];
    if (result != TG_GEMM_LAUNCHED || !(copies.bytes[C] > 0 || last.bias.data || last.applies_relu))
        return result;
    return launcher->repack(launcher, &last) ? TG_GEMM_LAUNCHED : TG_GEMM_FAILED;
}

static bool multiply_nothing(tg_launcher *launcher, const tg_gemm *gemm) {
    tg_repacking rest = {addend_of(gemm), gemm->c, gemm->batches,
                         staging_for(gemm, AS_IT_LIES).own[BIAS], gemm->applies_relu};
    if (!rest.from.data) rest.from.shape.rows = 0;
    return launcher->repack(launcher, &rest);
}

static bool multiply_at_once(tg_launcher *launcher, const tg_gemm *gemm) {
    if (gemm->dtype == TG_I64) return launcher->multiply(launcher, gemm) == TG_GEMM_LAUNCHED;
    if (gemm->a.shape.columns == 0) return multiply_nothing(launcher, gemm);
    tg_gemm_result result = multiply_staged(launcher, gemm, choose_staging(launcher->call, gemm));
    if (result == TG_GEMM_REFUSED)
        result = multiply_staged(launcher, gemm, staging_for(gemm, BARE));
    if (result != TG_GEMM_REFUSED) return result == TG_GEMM_LAUNCHED;
    return tg_call_fail(launcher->call, TG_ERROR_DEVICE,
                        "cuBLASLt has no algorithm for the %s product of [%" PRId64 ", %" PRId64
                        "] and [%" PRId64 ", %" PRId64 "]",
                        tg_dtype_name(gemm->dtype), gemm->a.shape.rows, gemm->a.shape.columns,
                        gemm->b.shape.rows, gemm->b.shape.columns);
}

/* The epilogue's own operand is never staged, so the result must keep its place and extents. */
tg_gemm_result tg_launch_with_epilogue(tg_launcher *launcher, const tg_gemm *gemm) {
    staging copies = staging_for(gemm, ALIGNED);
    if (copies.bytes[C] > 0 || (uintptr_t)gemm->extra % TG_VECTOR_BYTES != 0 ||
        gemm->a.shape.columns == 0 || copies.staged[A].shape.columns != gemm->a.shape.columns)
        return TG_GEMM_REFUSED;
    return multiply_staged(launcher, gemm, copies);
}

static void *skip_batches(const void *data, const tg_matrices *like, int64_t batches) {
    if (!data) return NULL;
    return (char *)data + batches * like->batch_stride * (int64_t)tg_dtype_size(like->dtype);
}

bool tg_launch_gemm(tg_launcher *launcher, const tg_gemm *gemm) {
    if (gemm->c.shape.rows == 0 || gemm->c.shape.columns == 0) return true;
    for (int64_t first = 0; first < gemm->batches; first += MOST_BATCHES) {
        tg_gemm part = *gemm;
        part.a.data = skip_batches(gemm->a.data, &gemm->a, first);
        part.b.data = skip_batches(gemm->b.data, &gemm->b, first);
        part.c.data = skip_batches(gemm->c.data, &gemm->c, first);
        part.addend = skip_batches(gemm->addend, &gemm->c, first);
        part.batches = tg_min64(gemm->batches - first, MOST_BATCHES);
        if (!multiply_at_once(launcher, &part)) return false;
    }
    return true;
}
