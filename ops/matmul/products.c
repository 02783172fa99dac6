/* Turns a matmul's views into BLAS matrices and a loop over batches. Where the strides allow, a
 * batch dimension is folded into the rows or the summed dimension, since one large product is
 * faster than many small ones. */
#include "ops/matmul/gemm.h"

static tg_matrix matrix_of(const tg_view *view, bool transposed) {
    int row = view->rank - (transposed ? 1 : 2);
    int column = view->rank - (transposed ? 2 : 1);
    return (tg_matrix){view->dims[row], view->dims[column], view->strides[row],
                       view->strides[column]};
}

/* The stride of a dimension of extent 1 means nothing, so it is given one that BLAS accepts. False
 * if no such choice makes the matrix row-major or column-major. */
static bool normalize_strides(tg_matrix *m) {
    if (m->columns == 1 || m->column_stride == 1) {
        m->column_stride = 1;
        if (m->rows == 1) m->row_stride = m->columns;
        return m->row_stride >= m->columns;
    }
    if (m->rows == 1) m->row_stride = 1;
    return m->row_stride == 1 && m->column_stride >= m->rows;
}

/* Makes a batch dimension the outer factor of the matrix's rows or columns, if it lies that way. */
static bool extend(tg_matrix *m, bool by_rows, int64_t extent, int64_t stride) {
    int64_t *length = by_rows ? &m->rows : &m->columns;
    int64_t *own_stride = by_rows ? &m->row_stride : &m->column_stride;
    if (*length == 1)
        *own_stride = stride;
    else if (stride != *length * *own_stride)
        return false;
    *length *= extent;
    return normalize_strides(m);
}

static bool fold_batch(tg_products *products, int64_t extent, const int64_t *strides) {
    tg_matrix a = products->a;
    tg_matrix b = products->b;
    tg_matrix c = products->c;
    bool folds = strides[2] == 0
                     ? extend(&a, false, extent, strides[0]) && extend(&b, true, extent, strides[1])
                     : strides[1] == 0 && extend(&a, true, extent, strides[0]) &&
                           extend(&c, true, extent, strides[2]);
    if (folds) {
        products->a = a;
        products->b = b;
        products->c = c;
    }
    return folds;
}

bool tg_lie_alike(const tg_view *a, const tg_view *b) {
    for (int d = 0; d < a->rank; d++)
        if (a->dims[d] > 1 && a->strides[d] != b->strides[d]) return false;
    return a->dtype == b->dtype;
}

void tg_find_products(const tg_call *call, tg_products *products) {
    const tg_matmul_attrs *attrs = call->attrs;
    const tg_view *views[] = {&call->inputs[0], &call->inputs[1], &call->outputs[0]};
    products->a = matrix_of(views[0], attrs->transposes_a);
    products->b = matrix_of(views[1], attrs->transposes_b);
    products->c = matrix_of(views[2], false);
    normalize_strides(&products->a);
    normalize_strides(&products->b);
    normalize_strides(&products->c);
    int k = views[0]->rank - (attrs->transposes_a ? 2 : 1);
    products->adds_bias = attrs->has_bias && views[0]->origin[k] == 0;
    products->has_addend = tg_has_addend(attrs, call->input_count) && views[0]->origin[k] == 0;
    products->reads_addend_in_place =
        products->has_addend && tg_lie_alike(&call->inputs[call->input_count - 1], views[2]);
    products->applies_relu =
        attrs->has_relu && views[0]->origin[k] + views[0]->dims[k] == views[0]->full[k];

    /* Filled from the back, since only the innermost batch dimensions can fold. */
    tg_loop *batches = &products->batches;
    *batches = (tg_loop){.rank = TG_MAX_RANK - 1, .view_count = 3};
    for (int back = 2; back <= TG_MAX_RANK; back++) {
        int64_t extent = 1;
        int64_t strides[3] = {0};
        for (int v = 0; v < 3 && back > 2; v++) {
            int d = views[v]->rank - back;
            if (d < 0 || views[v]->dims[d] == 1) continue;
            extent = views[v]->dims[d];
            strides[v] = views[v]->strides[d];
        }
        if (extent == 0) products->a.columns = products->b.rows = 0;
        if (extent == 0 || (extent > 1 && fold_batch(products, extent, strides))) extent = 1;
        batches->dims[TG_MAX_RANK - back] = extent;
        for (int v = 0; v < 3; v++) batches->strides[v][TG_MAX_RANK - back] = strides[v];
    }
}

tg_matrices tg_matrices_of(const tg_view *view) {
    tg_matrices m = {view->data, view->dtype, matrix_of(view, false), 0};
    normalize_strides(&m.shape);
    return m;
}

static tg_matrices matrices_at(const tg_view *view, tg_matrix shape, int64_t offset) {
    int64_t bytes = offset * (int64_t)tg_dtype_size(view->dtype);
    return (tg_matrices){view->data ? (char *)view->data + bytes : NULL, view->dtype, shape, 0};
}

tg_gemm tg_gemm_at(const tg_call *call, const tg_products *products, const tg_loop_row *row) {
    const tg_matmul_attrs *attrs = call->attrs;
    tg_gemm gemm = {.a = matrices_at(&call->inputs[0], products->a, row->offsets[0]),
                    .b = matrices_at(&call->inputs[1], products->b, row->offsets[1]),
                    .c = matrices_at(&call->outputs[0], products->c, row->offsets[2]),
                    .batches = 1,
                    .dtype = attrs->is_bf16 ? TG_BF16 : call->outputs[0].dtype,
                    .bias = products->adds_bias ? call->inputs[2].data : NULL,
                    .accumulates = call->accumulate[0],
                    .applies_relu = products->applies_relu,
                    .has_bf16_bias = products->adds_bias && call->inputs[2].dtype == TG_BF16};
    if (products->reads_addend_in_place)
        gemm.addend =
            matrices_at(&call->inputs[call->input_count - 1], products->c, row->offsets[2]).data;
    else if (products->has_addend)
        gemm.accumulates = true;
    for (int d = 0; d < products->batches.rank; d++)
        gemm.accumulates |= products->batches.strides[2][d] == 0 && row->index[d] > 0;
    return gemm;
}
