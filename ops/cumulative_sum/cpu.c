/* Running totals on the CPU, one row after another. */
#include "ops/cumulative_sum/cumulative_sum.h"

TG_CPU_KERNEL(cumulative_sum) {
    tg_scan scan = tg_scan_of(call);
    for (int64_t row = 0; row < scan.rows; row++) tg_scan_row(scan, row);
    return true;
}
