#include "ops/blocks.h"
#include "ops/matmul/matmul.h"
#include "ops/onednn/onednn.h"

static tg_dnn_tensor dnn_matrix(const tg_matrix *m) {
    return (tg_dnn_tensor){2, {m->rows, m->columns}, {m->row_stride, m->column_stride}};
}

static bool multiply_f32(const tg_call *call, const tg_products *p, void *const *data,
                         bool accumulates) {
    tg_dnn_problem problem = {
        .kind = TG_DNN_MATMUL,
        .tensors = {dnn_matrix(&p->a), dnn_matrix(&p->b), {0}, dnn_matrix(&p->c)},
        .accumulates = accumulates,
        .has_relu = p->applies_relu};
    if (p->adds_bias)
        problem.tensors[TG_DNN_BIAS] = (tg_dnn_tensor){2, {1, p->c.columns}, {p->c.columns, 1}};
    return tg_dnn_run(call, &problem, data);
}

/* For the types that oneDNN lacks, and for a sum of no terms. Integers are unsigned, to wrap. */
#define DEFINE_MULTIPLY(name, type)                                                                \
    static void name(const tg_products *p, void *const *data, bool accumulates) {                  \
        const type *a = data[TG_DNN_SOURCE], *b = data[TG_DNN_WEIGHTS], *bias = data[TG_DNN_BIAS]; \
        for (int64_t i = 0; i < p->c.rows; i++) {                                                  \
            type *restrict c = (type *)data[TG_DNN_RESULT] + i * p->c.row_stride;                  \
            for (int64_t j = 0; j < p->c.columns; j++)                                             \
                c[j] = (accumulates ? c[j] : 0) + (p->adds_bias ? bias[j] : 0);                    \
            for (int64_t k = 0; k < p->a.columns; k++) {                                           \
                type factor = a[i * p->a.row_stride + k * p->a.column_stride];                     \
                for (int64_t j = 0; j < p->c.columns; j++)                                         \
                    c[j] += factor * b[k * p->b.row_stride + j * p->b.column_stride];              \
            }                                                                                      \
            for (int64_t j = 0; j < p->c.columns && p->applies_relu; j++)                          \
                c[j] = (double)c[j] < 0 ? 0 : c[j];                                                \
        }                                                                                          \
    }
DEFINE_MULTIPLY(multiply_empty_f32, float)
DEFINE_MULTIPLY(multiply_f64, double)
DEFINE_MULTIPLY(multiply_i64, uint64_t)

TG_CPU_KERNEL(matmul) {
    tg_products products;
    tg_plan_products(call, &products);
    bool has_terms = products.a.columns > 0;
    tg_loop_row row = {{0}, {0}};
    do {
        void *data[TG_DNN_TENSORS] = {
            has_terms ? tg_element(&call->inputs[0], row.offsets[0]) : NULL,
            has_terms ? tg_element(&call->inputs[1], row.offsets[1]) : NULL,
            products.adds_bias ? call->inputs[2].data : NULL,
            tg_element(&call->outputs[0], row.offsets[2])};
        bool accumulates = tg_product_accumulates(call, &products.batches, &row);
        if (call->outputs[0].dtype == TG_F64)
            multiply_f64(&products, data, accumulates);
        else if (call->outputs[0].dtype == TG_I64)
            multiply_i64(&products, data, accumulates);
        else if (!has_terms)
            multiply_empty_f32(&products, data, accumulates);
        else if (!multiply_f32(call, &products, data, accumulates))
            return false;
    } while (tg_loop_next(&products.batches, &row));
    return true;
}
