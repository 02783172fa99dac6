/* A tiled Cholesky factorization, A = L L', as a graph of tasks. The program cuts the matrix into
 * tiles, and its four kernels are ops of its own that update one tile in place.
 *
 *     cholesky [TILES [TILE_SIZE [REPEATS]]]
 *     tilegrad simulate --machine mixed --program cholesky.so --args "24 2048"
 *
 * The CUDA kernels, which are used if WITH_CUDA is defined, are in cholesky.cu. */
#include <math.h>
#include <stdlib.h>
#include <tilegrad/tilegrad.h>

enum { MOST_TILES = 64 };

/* Only the tiles on and below the diagonal exist. */
typedef struct {
    int count;
    int64_t size;
    tg_tensor *tiles[MOST_TILES][MOST_TILES];
} matrix;

static float dot(const float *a, const float *b, int64_t count) {
    float sum = 0;
    for (int64_t k = 0; k < count; k++) sum += a[k] * b[k];
    return sum;
}

/* Replaces a by its factor, with zeros above the diagonal. */
static void potrf_on_cpu(const tg_tile *tile) {
    float *a = tg_tile_result(tile, 0);
    int64_t n = tg_tile_extent(tile, 'N');
    for (int64_t i = 0; i < n; i++) {
        float *row = &a[i * n];
        for (int64_t j = 0; j < i; j++) row[j] = (row[j] - dot(row, &a[j * n], j)) / a[j * n + j];
        row[i] = sqrtf(row[i] - dot(row, row, i));
        for (int64_t j = i + 1; j < n; j++) row[j] = 0;
    }
}

/* Replaces b by the x for which x l' = b. */
static void trsm_on_cpu(const tg_tile *tile) {
    const float *l = tg_tile_input(tile, 1);
    float *b = tg_tile_result(tile, 0);
    int64_t n = tg_tile_extent(tile, 'N');
    for (float *row = b; row < b + n * n; row += n)
        for (int64_t j = 0; j < n; j++) row[j] = (row[j] - dot(row, &l[j * n], j)) / l[j * n + j];
}

/* c -= a a', on and below the diagonal. */
static void syrk_on_cpu(const tg_tile *tile) {
    const float *a = tg_tile_input(tile, 1);
    float *c = tg_tile_result(tile, 0);
    int64_t n = tg_tile_extent(tile, 'N');
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j <= i; j++) c[i * n + j] -= dot(&a[i * n], &a[j * n], n);
}

/* c -= a b'. */
static void gemm_on_cpu(const tg_tile *tile) {
    const float *a = tg_tile_input(tile, 1), *b = tg_tile_input(tile, 2);
    float *c = tg_tile_result(tile, 0);
    int64_t n = tg_tile_extent(tile, 'N');
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++) c[i * n + j] -= dot(&a[i * n], &b[j * n], n);
}

#ifdef WITH_CUDA
void potrf_on_cuda(const tg_tile *), trsm_on_cuda(const tg_tile *), syrk_on_cuda(const tg_tile *),
    gemm_on_cuda(const tg_tile *);
#define KERNELS(name) name##_on_cpu, name##_on_cuda
#else
/* A simulation calls no kernel, so any function will do to let the op run on its GPUs. */
#define KERNELS(name) name##_on_cpu, tg_is_simulated() ? name##_on_cpu : NULL
#endif

/* Capital letters keep the planner from cutting a tile further. `cost` is the operations for each
 * combination of the letters. */
static tg_custom_op update(const char *name, const char *axes, tg_tile_kernel on_cpu,
                           tg_tile_kernel on_cuda, double cost) {
    tg_custom_op op = tg_custom_op_defaults(name, axes, on_cpu);
    op.on_cuda = on_cuda;
    op.updates[0] = 0;
    op.work = TG_WORK_F32_PRODUCT;
    op.cost = cost;
    return op;
}

static void factorize(matrix *a) {
    tg_custom_op potrf = update("potrf", "MN->MN", KERNELS(potrf), (double)a->size / 3);
    tg_custom_op trsm = update("trsm", "MN,NK->MN", KERNELS(trsm), 1);
    tg_custom_op syrk = update("syrk", "MN,MK->MN", KERNELS(syrk), 1);
    tg_custom_op gemm = update("gemm", "MN,MK,NK->MN", KERNELS(gemm), 2);
    /* These are guesses for a tuned BLAS, which a study would call in place of the loops above. A
     * panel has too little parallelism to fill a GPU. */
    potrf.cpu_efficiency = 0.6;
    potrf.gpu_efficiency = 0.08;
    trsm.cpu_efficiency = syrk.cpu_efficiency = 0.85;
    trsm.gpu_efficiency = 0.5;
    syrk.gpu_efficiency = 0.8;

    tg_tensor *(*t)[MOST_TILES] = a->tiles;
    for (int k = 0; k < a->count; k++) {
        tg_apply_in_place(&potrf, &t[k][k], 1);
        for (int i = k + 1; i < a->count; i++)
            tg_apply_in_place(&trsm, (tg_tensor *[]){t[i][k], t[k][k]}, 2);
        for (int i = k + 1; i < a->count; i++) {
            tg_apply_in_place(&syrk, (tg_tensor *[]){t[i][i], t[i][k]}, 2);
            for (int j = k + 1; j < i; j++)
                tg_apply_in_place(&gemm, (tg_tensor *[]){t[i][j], t[i][k], t[j][k]}, 3);
        }
    }
}

/* Always the same symmetric matrix. Its heavy diagonal makes it positive definite. */
static void generate(matrix *a) {
    tg_seed(1);
    for (int i = 0; i < a->count; i++) {
        for (int j = 0; j <= i; j++)
            a->tiles[i][j] = tg_uniform(NULL, TG_SHAPE(a->size, a->size), -0.5, 0.5, TG_F32);
        tg_tensor *noise = a->tiles[i][i];
        tg_tensor *weight =
            tg_mul_scalar(tg_eye(a->size, a->size, TG_F32), (double)(a->count * a->size));
        a->tiles[i][i] = tg_add(tg_add(noise, tg_transpose(noise, 0, 1)), weight);
    }
}

/* |A - L L'| / |A| over the tiles, by the library's own products. */
static double residual(const matrix *l) {
    matrix a = {.count = l->count, .size = l->size};
    generate(&a);
    tg_tensor *error = tg_zeros(TG_SCALAR, TG_F32), *norm = error;
    for (int i = 0; i < a.count; i++) {
        for (int j = 0; j <= i; j++) {
            tg_tensor *rest = a.tiles[i][j];
            for (int k = 0; k <= j; k++)
                rest = tg_sub(rest, tg_matmul(l->tiles[i][k], tg_transpose(l->tiles[j][k], 0, 1)));
            error = tg_add(error, tg_sum(tg_square(rest)));
            norm = tg_add(norm, tg_sum(tg_square(a.tiles[i][j])));
        }
    }
    return tg_item(tg_sqrt(tg_div(error, norm)));
}

static long argument(int argc, char **argv, int index, long fallback) {
    return index < argc ? strtol(argv[index], NULL, 10) : fallback;
}

int main(int argc, char **argv) {
    /* Small tiles suit the plain loops above, but only large ones are worth sharing among GPUs. */
    long count = argument(argc, argv, 1, tg_is_simulated() ? 16 : 4);
    long size = argument(argc, argv, 2, tg_is_simulated() ? 2048 : 48);
    long repeats = argument(argc, argv, 3, 3);
    if (count < 1 || count > MOST_TILES || size < 1 || repeats < 1) {
        fprintf(stderr, "usage: cholesky [TILES [TILE_SIZE [REPEATS]]], with 1 to %d tiles\n",
                MOST_TILES);
        return 2;
    }
    tg_scope scope = tg_scope_begin();
    tg_init(NULL);
    for (long step = 1; step <= repeats && tg_error() == TG_OK; step++) {
        tg_scope one_step = tg_scope_begin();
        tg_trace_step(step);
        matrix a = {.count = (int)count, .size = size};
        generate(&a);
        factorize(&a);
        /* All the updates are submitted with this one, as a single graph. */
        tg_realize(a.tiles[0][0]);
        tg_wait_all();
        /* A simulation computes no values. */
        if (step == repeats && !tg_is_simulated()) {
            double found = residual(&a);
            if (found < 1e-5)
                printf("%ld x %ld in %ld x %ld tiles: the residual is under 1e-5\n", count * size,
                       count * size, count, count);
            else
                tg_raise(TG_ERROR_DATA, "the residual is %g", found);
        }
        tg_scope_pass(one_step);
    }
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
