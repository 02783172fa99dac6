/* A row of the op harness: how to record an op, and what it should compute.
 *
 * To test a new op, add a row to the file of its family in rows/. The harness draws the operands,
 * and tries each case in each type, stored densely and through strides, under each configuration.
 * It compares values with the reference, and gradients with the reference's finite differences. */
#ifndef TG_TESTS_OPS_HARNESS_ROW_H
#define TG_TESTS_OPS_HARNESS_ROW_H

#include "tests/support/array_ops.h"

#include <tilegrad/tilegrad.h>

enum { MAX_OPERANDS = 5 };

/* TG_SHAPE and TG_SCALAR, for constant tables. */
#define DIMS(...)                                                                                  \
    {                                                                                              \
        (int)COUNT(((int64_t[]){__VA_ARGS__})), {                                                  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define NO_DIMS                                                                                    \
    {                                                                                              \
        0, {                                                                                       \
            0                                                                                      \
        }                                                                                          \
    }

/* The operands' shapes, and those of the other arguments that the op takes. */
typedef struct {
    tg_shape shapes[MAX_OPERANDS];
    tg_shape dims; /* a shape or a list of axes */
    int axis;
    bool keep;
    double numbers[3];
    tg_dtype dtype;
    const void *options;
    bool extremes; /* draw infinities, NaN, zeros and huge and tiny numbers; skip gradients */
} op_case;

typedef struct op_row op_row;

/* One use of an op, apart from its operands. */
typedef struct {
    const op_row *row;
    const op_case *args;
    tg_dtype dtype;
} op_call;

enum {
    F32 = 1 << TG_F32,
    F64 = 1 << TG_F64,
    BF16 = 1 << TG_BF16,
    F16 = 1 << TG_F16,
    I32 = 1 << TG_I32,
    I64 = 1 << TG_I64,
    U8 = 1 << TG_U8,
    BOOL = 1 << TG_BOOL,
    FLOATS = F32 | F64 | BF16 | F16,
    INTEGERS = I32 | I64 | U8,
    NUMERIC = FLOATS | INTEGERS,
    ALL_TYPES = NUMERIC | BOOL
};

/* What an operand is filled with. */
typedef enum {
    SIGNED,    /* floats in [-2, 2], or integers in [-9, 9] as far as the type has them */
    POSITIVE,  /* floats in [0.25, 3], or integers in [1, 4] */
    COARSE,    /* halves and whole numbers, so that many are equal */
    CONDITION, /* bool, whatever the type on trial */
    LABELS,    /* i64 positions on the first operand's last axis, and some ignored labels */
    FIRST_KEYS /* i32: where each token's example starts, with a few examples along the last axis */
} operand_kind;

/* The result's type. */
typedef enum {
    SAME_TYPE,
    TO_FLOAT, /* integers give f32 */
    TO_BOOL,
    TO_I64,
    TO_TOTAL,   /* integers give i64 */
    TO_LOSS,    /* f64 stays, and the rest give f32 */
    TO_ARGUMENT /* the case's dtype */
} result_rule;

/* How near the result must be to the reference. */
typedef enum {
    RELATIVE, /* a few units in the last place of each element */
    EXACT,    /* the reference, rounded once */
    ABSOLUTE  /* terms of about 1 may cancel, so small results have the error of large ones */
} accuracy;

struct op_row {
    const char *name;
    tg_tensor *(*record)(const op_call *call, tg_tensor *const *x);
    array (*reference)(const op_call *call, const array *x);
    const op_case *cases;
    size_t case_count;
    int operand_count; /* the slots after these are NULL, or arrays with no data */
    operand_kind operands[MAX_OPERANDS];
    unsigned types;
    result_rule result;
    accuracy accuracy;
    bool no_gradient;
    bool needs_cpu; /* it has no CUDA kernel */
    /* On a GPU it rounds intermediate values to bf16, though its result has a wider type. */
    bool rounds_on_gpus;
    bool is_elementwise; /* lets one finite difference serve for a whole operand */

    /* For families whose rows share `record` and `reference`. */
    union {
        tg_tensor *(*unary)(tg_tensor *x);
        tg_tensor *(*binary)(tg_tensor *a, tg_tensor *b);
        tg_tensor *(*with_number)(tg_tensor *x, double number);
        tg_tensor *(*over_axes)(tg_tensor *x, tg_shape axes, bool keep);
    } function;
    union {
        double (*unary)(double x);
        binary_formula *binary;
        array (*over_axes)(array x, tg_shape axes, bool keep);
    } formula;
};

#define CASES(list) .cases = (list), .case_count = COUNT(list)

/* The op `id`, with its functions record_ID and reference_ID and its list ID_cases. */
#define OP(id, operands)                                                                           \
    .name = #id, .record = record_##id, .reference = reference_##id, CASES(id##_cases),            \
    .operand_count = (operands)

#define RECORD(id)                                                                                 \
    static tg_tensor *record_##id(__attribute__((unused)) const op_call *call,                     \
                                  __attribute__((unused)) tg_tensor *const *x)
#define REFERENCE(id)                                                                              \
    static array reference_##id(__attribute__((unused)) const op_call *call,                       \
                                __attribute__((unused)) const array *x)

/* Each family's rows end with one that has no name. */
extern const op_row creation_rows[], elementwise_rows[], shape_rows[], reduction_rows[],
    product_rows[], image_rows[], loss_rows[], update_rows[], random_rows[], lookup_rows[],
    norm_rows[], attention_rows[];

#endif
