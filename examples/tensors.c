/* Making tensors, computing with them and reading the results. */
#include <tilegrad/tilegrad.h>

static void arithmetic(void) {
    tg_tensor *a = tg_from_array((float[]){1, 2, 3, 4}, 4, TG_SHAPE(4), TG_F32);
    tg_tensor *b = tg_arange(10, 50, 10, TG_F32);
    tg_print(stdout, tg_mul(tg_add(a, b), tg_full(TG_SHAPE(1), 0.1, TG_F32)));
    tg_print(stdout, tg_where(tg_greater(a, tg_scalar(2, TG_F32)), a, tg_neg(a)));
}

static void shapes(void) {
    tg_tensor *matrix = tg_reshape(tg_arange(1, 7, 1, TG_F32), TG_SHAPE(2, -1));
    tg_tensor *row = tg_from_array((float[]){100, 200}, 2, TG_SHAPE(1, 2), TG_F32);
    tg_tensor *sum = tg_add(tg_transpose(matrix, 0, 1), row);
    tg_print(stdout, sum);
    tg_print(stdout, tg_sum_over(sum, TG_AXES(-1), false));
    printf("largest: %g; at [1, 0]: %g\n", tg_item(tg_max(sum)), tg_at(sum, TG_AXES(1, 0)));
}

static void products(void) {
    tg_tensor *a = tg_from_array((int32_t[]){1, 2, 3, 4}, 4, TG_SHAPE(2, 2), TG_I32);
    tg_print(stdout, tg_matmul(a, tg_add_scalar(a, 4)));

    tg_tensor *left = tg_reshape(tg_arange(1, 13, 1, TG_F64), TG_SHAPE(4, 3));
    tg_tensor *right = tg_reshape(tg_mul_scalar(tg_arange(1, 7, 1, TG_F64), 0.1), TG_SHAPE(3, 2));
    double product[4][2];
    if (tg_read(tg_matmul(left, right), product, 8, TG_F64) != TG_OK) return;
    for (int row = 0; row < 4; row++) printf("%g %g\n", product[row][0], product[row][1]);
}

static void a_mistake(void) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *sum = tg_add(tg_ones(TG_SHAPE(3, 2), TG_F32), tg_ones(TG_SHAPE(3), TG_F32));
    tg_print(stdout, tg_exp(sum)); /* prints nothing: the error passes through */
    if (tg_scope_end(scope) != TG_OK) printf("as expected: %s\n", tg_error_message());
}

int main(void) {
    tg_scope scope = tg_scope_begin();
    tg_init(NULL);
    arithmetic();
    shapes();
    products();
    a_mistake();
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
