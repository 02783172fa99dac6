/* An op of your own, which the planner cuts into tiles and places as it does the built-in ones.
 *
 *     static void row_sums_on_cpu(const tg_tile *tile) {
 *         const float *x = tg_tile_input(tile, 0);
 *         float *sums = tg_tile_result(tile, 0);
 *         int64_t rows = tg_tile_extent(tile, 'r'), columns = tg_tile_extent(tile, 'c');
 *         for (int64_t r = 0; r < rows; r++)
 *             for (int64_t c = 0; c < columns; c++) sums[r] += x[r * columns + c];
 *     }
 *
 *     tg_tensor *row_sums(tg_tensor *x) {
 *         tg_custom_op op = tg_custom_op_defaults("row_sums", "rc->r", row_sums_on_cpu);
 *         return tg_apply(&op, &x, 1);
 *     } */
#ifndef TILEGRAD_CUSTOM_H
#define TILEGRAD_CUSTOM_H

#include <tilegrad/tensor.h>

#define TG_CUSTOM_MAX_INPUTS 8
#define TG_CUSTOM_MAX_RESULTS 4
#define TG_CUSTOM_MAX_NUMBERS 8
#define TG_NO_INPUT SIZE_MAX

/* One piece of the op's work. Kernels run on the workers, several at a time, and may call nothing
 * of this library but the tg_tile functions. */
typedef struct tg_tile tg_tile;
typedef void (*tg_tile_kernel)(const tg_tile *tile);

/* A tg_applied is one use of the op, as tg_backward meets it. The gradient rule returns the
 * gradient of input number `input`, in that input's shape and type, or NULL if it is zero. It may
 * build that from any ops. */
typedef struct tg_applied tg_applied;
typedef tg_tensor *(*tg_gradient_rule)(const tg_applied *applied, size_t input);

/* Which of a device's rates applies to an op's operations: that of element-wise arithmetic, or that
 * of matrix products in some type. */
typedef enum {
    TG_WORK_VECTOR = 0,
    TG_WORK_F32_PRODUCT = 1,
    TG_WORK_BF16_PRODUCT = 2,
    TG_WORK_F64_PRODUCT = 3
} tg_custom_work;

/* `axes` names each dimension of the inputs and results, as einsum does: "mk,nk->mn".
 *
 * A small letter is an axis that may be cut, and a capital one that a kernel needs whole. A '*' at
 * the start of a term stands for any leading dimensions, which may be cut. A name has one extent
 * throughout: nothing broadcasts.
 *
 * A result that lacks an axis that may be cut is a sum over it, and must be f32, f64 or i64. It
 * reaches the kernel holding zeros or the sum so far, and the kernel adds to it. Any other result
 * must be written in full, unless it updates an input.
 *
 * A result that updates an input has that input's term and type, and is no sum. It reaches the
 * kernel holding the input's elements, and the kernel reads and changes them there, not through
 * tg_tile_input. It takes the input's memory if nothing else needs the old value, and is otherwise
 * a copy.
 *
 * `cost`, `work` and the fields after them say what the op takes. Plans and simulations go by
 * them. */
typedef struct {
    size_t size;
    const char *name; /* for messages and traces; at most 47 bytes, and no control character */
    const char *axes; /* at most 95 characters, and 12 axes that may be cut */
    tg_tile_kernel on_cpu;
    tg_tile_kernel on_cuda;    /* launches its work; NULL keeps the op on the CPU */
    tg_gradient_rule gradient; /* NULL makes differentiating the op an error */
    tg_dtype input_dtypes[TG_CUSTOM_MAX_INPUTS]; /* checked, so no kernel misreads; f32 at first */
    tg_dtype result_dtypes[TG_CUSTOM_MAX_RESULTS];
    tg_shape new_extents; /* of the letters that only results have, in their order */
    double cost;          /* operations for each combination of the axes */
    double numbers[TG_CUSTOM_MAX_NUMBERS]; /* may change in every step without a new plan */
    void *data; /* yours; it must last while a tensor or tape that used the op does, and until
                   tg_wait_all. A new address means a new plan */
    size_t updates[TG_CUSTOM_MAX_RESULTS]; /* for each result, an input's index or TG_NO_INPUT */
    tg_custom_work work;
    int32_t unused;
    double passes; /* the bytes that it moves, over those of its inputs and results; 1 at first */
    /* The share of the device's rates that the kernel reaches; 1 at first. */
    double cpu_efficiency, gpu_efficiency;
    /* Above 0: the time of the whole op on one core, or on any GPU, in place of the model's. */
    double cpu_seconds, gpu_seconds;
} tg_custom_op;

static inline tg_custom_op tg_custom_op_defaults(const char *name, const char *axes,
                                                 tg_tile_kernel on_cpu) {
    /* clang-format off */
    tg_custom_op op = {sizeof op, name, axes, on_cpu, NULL, NULL, {TG_F32}, {TG_F32}, {0, {0}}, 1,
                       {0}, NULL, {TG_NO_INPUT, TG_NO_INPUT, TG_NO_INPUT, TG_NO_INPUT},
                       TG_WORK_VECTOR, 0, 1, 1, 1, 0, 0};
    /* clang-format on */
    return op;
}

/* Records the op, of which it keeps a copy, and returns its only result, which belongs to the
 * scope. Does not wait. */
TG_API tg_tensor *tg_apply(const tg_custom_op *op, tg_tensor *const *inputs, size_t count);

/* The same for an op with several results, which it stores in `results`. After a failure each is an
 * error tensor. */
TG_API tg_status tg_apply_all(const tg_custom_op *op, tg_tensor *const *inputs, size_t count,
                              tg_tensor **results, size_t result_count);

/* For an op whose every result updates an input: records it, and gives those inputs their new
 * values, as tg_assign does. Ops recorded earlier keep the old ones. Does not wait. */
TG_API tg_status tg_apply_in_place(const tg_custom_op *op, tg_tensor *const *inputs, size_t count);

/* For kernels
 *
 * An index or a name that the op lacks fails the op, and gives NULL or 0. */

/* The tile's part of an operand: dense, row-major, and in the memory of the kernel's device. NULL
 * if it is empty. */
TG_API const void *tg_tile_input(const tg_tile *tile, size_t index);
TG_API void *tg_tile_result(const tg_tile *tile, size_t index);

/* How much of a named axis the tile has. For '*' that is the product of the leading dimensions. */
TG_API int64_t tg_tile_extent(const tg_tile *tile, char axis);

/* Where the tile starts on an axis named by a letter, and that axis's whole extent. */
TG_API int64_t tg_tile_origin(const tg_tile *tile, char axis);
TG_API int64_t tg_tile_full_extent(const tg_tile *tile, char axis);

/* The op's `numbers` and `data`. */
TG_API double tg_tile_number(const tg_tile *tile, size_t index);
TG_API void *tg_tile_data(const tg_tile *tile);

/* The cudaStream_t on which a CUDA kernel launches, without waiting for it. */
TG_API void *tg_tile_stream(const tg_tile *tile);

/* Scratch memory on the kernel's device, which lasts until the kernel asks again or returns. If the
 * result is NULL, the op has failed, and the kernel should return. */
TG_API void *tg_tile_workspace(const tg_tile *tile, int64_t bytes);

/* Fails the op: whatever was realized with it gives this error when it is read. */
TG_API void tg_tile_fail(const tg_tile *tile, tg_status status, const char *message);

/* For gradient rules
 *
 * The tensors belong to the scope. An index that the op lacks is an error. */

TG_API tg_tensor *tg_applied_input(const tg_applied *applied, size_t index);
TG_API tg_tensor *tg_applied_result(const tg_applied *applied, size_t index);

/* The gradient with respect to a result; zeros where the loss does not depend on it. */
TG_API tg_tensor *tg_applied_upstream(const tg_applied *applied, size_t index);

/* The op's `numbers` and `data`, as they were when it was applied. */
TG_API double tg_applied_number(const tg_applied *applied, size_t index);
TG_API void *tg_applied_data(const tg_applied *applied);

#endif
