/* The loop of linear_cross_entropy, for the CPU, the GPU and the account alike. For each chunk of
 * rows it computes the logits, then their losses and gradient, and then the products for dweight
 * and dx. The logits of the whole batch thus never exist at once. */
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

static bool multiply_for_dweight(const tg_chunk_loop *loop, tg_matrices dlogits, tg_matrices x,
                                 bool accumulates) {
    return multiply(loop, &(tg_gemm){tg_transposed(dlogits), x, loop->dweight, .batches = 1,
                                     .dtype = x.dtype, .accumulates = accumulates});
}

/* dx comes last, since that of gathered rows overwrites them. */
static bool run_chunk(const tg_chunk_loop *loop, int64_t first_row, int64_t rows) {
    const tg_call *call = loop->call;
    const tg_linear_loss_attrs *attrs = call->attrs;
    tg_chunk chunk = {first_row,
                      tg_some_rows(tg_matrices_of(&call->inputs[TG_LOSS_X]), first_row, rows),
                      .logits = tg_some_rows(loop->logits, 0, rows)};
    if (call->output_count > 1) chunk.dlogits = tg_some_rows(loop->dlogits, 0, rows);
    tg_gemm g = {chunk.x, tg_transposed(loop->weight), chunk.logits, .batches = 1,
                 .dtype = chunk.x.dtype};
    if (!multiply(loop, &g) || !loop->take_rows(loop, &chunk)) return false;
    if (attrs->gives_dweight &&
        !multiply_for_dweight(loop, chunk.dlogits, chunk.x, loop->accumulates || first_row > 0))
        return false;
    if (!attrs->gives_dx) return true;
    g.a = chunk.dlogits;
    g.b = loop->weight;
    g.c = tg_some_rows(tg_matrices_of(&call->outputs[1]), first_row, rows);
    return multiply(loop, &g);
}

static bool run_all_rows(const tg_chunk_loop *loop) {
    int64_t all = loop->call->inputs[TG_LOSS_X].dims[0], rows = loop->logits.shape.rows;
    for (int64_t first = 0; first < all; first += rows)
        if (!run_chunk(loop, first, tg_min64(rows, all - first))) return false;
    return true;
}

/* Chunks of only the trained rows. Each has `rows` rows, but the last, which is padded to a
 * multiple of `grain`. */
typedef struct {
    int64_t trained, rows, grain;
} gathering;

/* The libraries prepare each shape of product once, so a chunk has at most so many sizes. Gathering
 * must save at least one in this many rows too, to be worth its copies. */
enum { CHUNK_SIZES = 32 };

/* A chunk has the list of places, and x, labels, scales and losses, each with an aligned start. */
enum { GATHERED_ARRAYS = 5, BYTES_OF_NUMBERS = 3 * sizeof(int64_t) };

static int64_t row_bytes_of(const tg_matrices *m) {
    return m->shape.row_stride * (int64_t)tg_dtype_size(m->dtype);
}

/* The gathered rows must need no more workspace than the plan has, so they take the room of the
 * last rows of logits. `rows` is 0 if gathering does not pay: too few rows are ignored, or the rows
 * of x are several times as large as their logits. */
static gathering gathering_of(const tg_chunk_loop *loop) {
    const tg_view *x = &loop->call->inputs[TG_LOSS_X];
    gathering result = {.trained = x->dims[0] - loop->skipped_rows, .grain = 1};
    int64_t room = bytes_of(&loop->logits) - x->dims[0] * (int64_t)sizeof(int64_t) -
                   GATHERED_ARRAYS * TG_ALIGNMENT;
    int64_t rows = room / (row_bytes_of(&loop->logits) +
                           x->dims[1] * (int64_t)tg_dtype_size(x->dtype) + BYTES_OF_NUMBERS);
    while (result.grain * CHUNK_SIZES < rows) result.grain *= 2;
    int64_t saved = x->dims[0] - tg_round_up(result.trained, result.grain);
    if (saved * CHUNK_SIZES >= x->dims[0] && rows * 4 >= loop->logits.shape.rows)
        result.rows = rows - rows % result.grain;
    return result;
}

static tg_matrices column_of(const tg_view *view) {
    return (tg_matrices){view->data, view->dtype, {view->dims[0], 1, view->strides[0], 1}, 0};
}

static tg_loss_rows rows_of(const tg_call *call) {
    tg_loss_rows rows = {
        tg_matrices_of(&call->inputs[TG_LOSS_X]), column_of(&call->inputs[TG_LOSS_LABELS]),
        column_of(&call->inputs[TG_LOSS_SCALES]), .losses = column_of(&call->outputs[0])};
    if (((const tg_linear_loss_attrs *)call->attrs)->gives_dx)
        rows.dx = tg_matrices_of(&call->outputs[1]);
    return rows;
}

static void *take_room(char **room, int64_t bytes) {
    char *start = *room;
    *room += tg_round_up(bytes, TG_ALIGNMENT);
    return start;
}

/* A dense view like `all` in `room`, which has space for dims[0] rows. */
static tg_view gathered_view(const tg_view *all, tg_dtype dtype, const int64_t *dims,
                             const int64_t *strides, char **room) {
    static const int64_t origin[2] = {0};
    void *data = take_room(room, tg_product(dims, all->rank) * (int64_t)tg_dtype_size(dtype));
    return (tg_view){data, dtype, all->rank, dims, strides + 2 - all->rank, origin, dims};
}

/* With no trained row, this makes dweight zeros by a product of no terms. */
static bool run_no_rows(const tg_chunk_loop *loop, tg_matrices x) {
    if (!((const tg_linear_loss_attrs *)loop->call->attrs)->gives_dweight || loop->accumulates)
        return true;
    return multiply_for_dweight(loop, tg_some_rows(loop->dlogits, 0, 0), tg_some_rows(x, 0, 0),
                                false);
}

/* Each chunk is run as a call of its own, on the gathered rows. */
static bool run_trained_rows(const tg_chunk_loop *loop, gathering sizes) {
    const tg_call *call = loop->call;
    const tg_view *in = call->inputs;
    int64_t dims[] = {sizes.rows, in[TG_LOSS_X].dims[1]}, strides[] = {dims[1], 1};
    char *room = loop->logits.data;
    take_room(&room, sizes.rows * row_bytes_of(&loop->logits));
    tg_call part = *call;
    for (int i = 0; i < TG_LOSS_INPUTS; i++)
        if (i != TG_LOSS_WEIGHT)
            part.inputs[i] = gathered_view(&in[i], i == TG_LOSS_LABELS ? TG_I64 : in[i].dtype, dims,
                                           strides, &room);
    part.outputs[0] =
        gathered_view(&call->outputs[0], call->outputs[0].dtype, dims, strides, &room);
    if (((const tg_linear_loss_attrs *)call->attrs)->gives_dx)
        part.outputs[1] = part.inputs[TG_LOSS_X];
    tg_chunk_loop of_part = *loop;
    of_part.call = &part;

    int64_t *places = (int64_t *)(void *)room;
    tg_row_move move = {rows_of(call), .places = places, .count = sizes.trained,
                        .ignored_label = call->args ? call->args[TG_ARG_IGNORED_LABEL].integer : 0,
                        .classes = in[TG_LOSS_WEIGHT].dims[0]};
    if (!loop->movers->list(call, loop->launcher, &move)) return false;
    for (int64_t first = 0; first < sizes.trained; first += sizes.rows) {
        move.places = places + first;
        move.count = tg_min64(sizes.rows, sizes.trained - first);
        dims[0] = tg_round_up(move.count, sizes.grain);
        move.chunk = rows_of(&part);
        if (!loop->movers->gather(call, loop->launcher, &move) ||
            !run_chunk(&of_part, 0, dims[0]) || !loop->movers->scatter(call, loop->launcher, &move))
            return false;
        of_part.accumulates = true;
    }
    return sizes.trained > 0 || run_no_rows(loop, move.all.x);
}

static bool run_chunks(const tg_chunk_loop *loop) {
    gathering sizes = loop->skipped_rows > 0 ? gathering_of(loop) : (gathering){0};
    return sizes.rows > 0 ? run_trained_rows(loop, sizes) : run_all_rows(loop);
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
    loop.movers = &tg_cpu_row_movers;
    loop.skipped_rows = tg_count_ignored_rows(&call->inputs[TG_LOSS_LABELS], call->args);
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
bool tg_run_gpu_chunks(tg_launcher *launcher, tg_take_rows *take_rows,
                       const tg_row_movers *movers) {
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
    loop.movers = movers;
    loop.skipped_rows = call->skipped_rows;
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
