#include "ops/cuda/launch.cuh"
#include "ops/cumulative_sum/cumulative_sum.h"

/* A thread to a row gives the CPU's bits, and suits many short rows more than a few long ones. */
static __global__ void scan_rows(tg_scan scan) {
    TG_FOR_EACH_ITEM(row, scan.rows) tg_scan_row(scan, row);
}

bool tg_cumulative_sum_cuda(const tg_call *call) {
    tg_scan scan = tg_scan_of(call);
    return tg_launch(call, scan_rows, tg_grid_for(scan.rows), scan);
}
