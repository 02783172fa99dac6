#include "ops/matmul/gemm.h"

TG_CPU_KERNEL(matmul) {
    tg_products products;
    tg_plan_products(call, &products);
    tg_loop_row row = {{0}, {0}};
    do {
        tg_gemm gemm = tg_gemm_at(call, &products, &row);
        if (!tg_cpu_gemm(call, &gemm)) return false;
    } while (tg_loop_next(&products.batches, &row));
    return true;
}
