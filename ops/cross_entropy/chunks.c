/* The loop of linear_cross_entropy, for the CPU, the GPU and the account alike. For each chunk of
 * rows it computes the logits, then their losses and gradient, and then the products for dx and
 * dweight. The logits of the whole batch thus never exist at once. */
#include "ops/cross_entropy/linear.h"

/* A row of logits is padded to a multiple of this many elements, so that products read it in
 * aligned vectors. */
enum { ROW_GRAIN = 64 };

/* The rows in a chunk. Each chunk passes over the whole weight and its gradient, and a core needs
 * 512 rows to repay that. A card needs more, so that the product for dx, which has few columns,
 * still fills it several times over. It gets as many as GPU_CHUNK_BYTES hold, within these
 * bounds. A pass costs far less if the weight has no gradient, so its chunks are then smaller. */
enum { CPU_ROWS = 512, FEWEST_GPU_ROWS = 2048, MOST_GPU_ROWS = 16384, GPU_CHUNK_BYTES = 1 << 30 };

static int64_t bytes_of(const tg_matrices *m) {
    return tg_round_up(m->shape.rows * m->shape.row_stride * (int64_t)tg_dtype_size(m->dtype),
                       TG_ALIGNMENT);
}

/* A loop over chunks of equal size, whose logits have yet to be given memory. */
static tg_chunk_loop chunk_loop_of(const tg_call *call, tg_dtype logits_dtype, int64_t most_rows) {
    const tg_linear_loss_attrs *attrs = call->attrs;
    int64_t all_rows = call->inputs[TG_LOSS_X].dims[0];
    int64_t classes = call->inputs[TG_LOSS_WEIGHT].dims[0];
    int64_t rows = tg_ceil_div(all_rows, tg_max64(tg_ceil_div(all_rows, most_rows), 1));
    tg_chunk_loop loop = {
        .call = call,
        .weight = tg_matrices_of(&call->inputs[TG_LOSS_WEIGHT]),
        .logits = {NULL, logits_dtype, {rows, classes, tg_round_up(classes, ROW_GRAIN), 1}, 0}};
    if (attrs->gives_dweight) {
        loop.dweight = tg_matrices_of(&call->outputs[call->output_count - 1]);
        loop.accumulates = call->accumulate[call->output_count - 1];
    }
    return loop;
}

static bool multiply(const tg_chunk_loop *loop, const tg_gemm *gemm) {
    return loop->launcher ? tg_launch_gemm(loop->launcher, gemm)
                          : loop->multiply_on_cpu(loop->call, gemm);
}

static bool run_chunk(const tg_chunk_loop *loop, const tg_chunk *chunk) {
    const tg_call *call = loop->call;
    const tg_linear_loss_attrs *attrs = call->attrs;
    int64_t rows = chunk->logits.shape.rows;
    tg_gemm g = {chunk->x, tg_transposed(loop->weight), chunk->logits, .batches = 1,
                 .dtype = chunk->x.dtype};
    if (!multiply(loop, &g) || !loop->take_rows(loop, chunk)) return false;
    if (attrs->gives_dx) {
        g.a = chunk->dlogits;
        g.b = loop->weight;
        g.c = tg_some_rows(tg_matrices_of(&call->outputs[1]), chunk->first_row, rows);
        if (!multiply(loop, &g)) return false;
    }
    if (!attrs->gives_dweight) return true;
    g.a = tg_transposed(chunk->dlogits);
    g.b = chunk->x;
    g.c = loop->dweight;
    g.accumulates = loop->accumulates || chunk->first_row > 0;
    return multiply(loop, &g);
}

static bool run_chunks(const tg_chunk_loop *loop) {
    tg_matrices x = tg_matrices_of(&loop->call->inputs[TG_LOSS_X]);
    for (int64_t first = 0; first < x.shape.rows; first += loop->logits.shape.rows) {
        int64_t rows = tg_min64(loop->logits.shape.rows, x.shape.rows - first);
        tg_chunk chunk = {first, tg_some_rows(x, first, rows),
                          .logits = tg_some_rows(loop->logits, 0, rows)};
        if (loop->call->output_count > 1) chunk.dlogits = tg_some_rows(loop->dlogits, 0, rows);
        if (!run_chunk(loop, &chunk)) return false;
    }
    return true;
}

int64_t tg_cpu_chunk_bytes(const tg_call *call, tg_dtype factor_dtype) {
    tg_chunk_loop loop = chunk_loop_of(call, call->outputs[0].dtype, CPU_ROWS);
    bool narrows = call->output_count > 1 && factor_dtype == TG_BF16;
    return bytes_of(&loop.logits) + narrows * bytes_of(&loop.logits) / 2;
}

bool tg_run_cpu_chunks(const tg_call *call, tg_dtype factor_dtype,
                       bool (*multiply_on_cpu)(const tg_call *, const tg_gemm *),
                       tg_take_rows *take_rows) {
    tg_chunk_loop loop = chunk_loop_of(call, call->outputs[0].dtype, CPU_ROWS);
    loop.multiply_on_cpu = multiply_on_cpu;
    loop.take_rows = take_rows;
    char *memory = tg_call_workspace(call, tg_cpu_chunk_bytes(call, factor_dtype));
    if (!memory) return false;
    loop.logits.data = memory;
    loop.dlogits = loop.logits;
    if (call->output_count > 1 && factor_dtype == TG_BF16) {
        loop.dlogits.data = memory + bytes_of(&loop.logits);
        loop.dlogits.dtype = TG_BF16;
    }
    return run_chunks(&loop);
}

/* Each matrix is copied as it lies in memory, so a column-major one stays column-major. */
static bool copy(tg_launcher *launcher, tg_matrices to, tg_matrices from) {
    bool turns = !tg_is_row_major(&from);
    return launcher->repack(launcher,
                            &(tg_repacking){turns ? tg_transposed(from) : from,
                                            turns ? tg_transposed(to) : to, .batches = 1});
}

/* Dense, with `rows` rows, and lying as `like` does. */
static tg_matrices dense_like(const tg_matrices *like, tg_dtype dtype, int64_t rows) {
    int64_t columns = like->shape.columns;
    tg_matrix shape = tg_is_row_major(like) ? (tg_matrix){rows, columns, columns, 1}
                                            : (tg_matrix){rows, columns, 1, rows};
    return (tg_matrices){NULL, dtype, shape, 0};
}

static int64_t dense_bytes(const tg_matrices *m) {
    return tg_round_up(m->shape.rows * m->shape.columns * (int64_t)tg_dtype_size(m->dtype),
                       TG_ALIGNMENT);
}

/* On a GPU the logits have x's type, and their gradient overwrites them. cuBLASLt is slow on rows
 * that do not end on a whole vector, so for such a vocabulary the weight is copied once with
 * further rows of zeros. Those classes add nothing to dx, and their rows of the weight's gradient
 * are dropped. */
bool tg_run_gpu_chunks(tg_launcher *launcher, tg_take_rows *take_rows) {
    const tg_call *call = launcher->call;
    tg_dtype dtype = call->inputs[TG_LOSS_X].dtype;
    int64_t classes = call->inputs[TG_LOSS_WEIGHT].dims[0];
    int64_t row_bytes = classes * (int64_t)tg_dtype_size(dtype);
    int64_t most_rows = MOST_GPU_ROWS;
    while (most_rows > FEWEST_GPU_ROWS && most_rows * row_bytes > GPU_CHUNK_BYTES) most_rows /= 2;
    if (!((const tg_linear_loss_attrs *)call->attrs)->gives_dweight)
        most_rows = tg_max64(most_rows / 4, FEWEST_GPU_ROWS / 2);
    const tg_chunk_loop given = chunk_loop_of(call, dtype, most_rows);

    tg_chunk_loop loop = given;
    loop.launcher = launcher;
    loop.take_rows = take_rows;
    bool pads = row_bytes % TG_VECTOR_BYTES != 0;
    bool stages_weight = pads || given.weight.dtype != dtype;
    bool stages_dweight = pads && given.dweight.data;
    if (pads) classes = loop.logits.shape.columns = loop.logits.shape.row_stride;
    if (stages_weight) loop.weight = dense_like(&given.weight, dtype, classes);
    if (stages_dweight) loop.dweight = dense_like(&given.dweight, given.dweight.dtype, classes);

    int64_t weight_at = bytes_of(&loop.logits);
    int64_t dweight_at = weight_at + stages_weight * dense_bytes(&loop.weight);
    char *memory = launcher->workspace(launcher, TG_FOR_KERNEL,
                                       dweight_at + stages_dweight * dense_bytes(&loop.dweight));
    if (!memory) return false;
    loop.logits.data = memory;
    loop.dlogits = loop.logits;
    if (stages_weight) loop.weight.data = memory + weight_at;
    if (stages_dweight) loop.dweight.data = memory + dweight_at;
    return (!stages_weight || copy(launcher, loop.weight, given.weight)) &&
           (!stages_dweight || !loop.accumulates || copy(launcher, loop.dweight, given.dweight)) &&
           run_chunks(&loop) && (!stages_dweight || copy(launcher, given.dweight, loop.dweight));
}
