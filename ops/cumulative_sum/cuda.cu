/* Running totals on a GPU. One thread scans each row, which gives the CPU's bits. That suits many
 * short rows, and is slow for a few long ones. */
#include "ops/cuda/launch.cuh"
#include "ops/cumulative_sum/cumulative_sum.h"

static __global__ void scan_rows(tg_scan scan) {
    TG_FOR_EACH_ITEM(row, scan.rows) tg_scan_row(scan, row);
}

bool tg_cumulative_sum_cuda(const tg_call *call) {
    tg_scan scan = tg_scan_of(call);
    return tg_launch(call, scan_rows, tg_grid_for(scan.rows), scan);
}
