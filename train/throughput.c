#include "train/throughput.h"

#include <stdlib.h>

#include "io/support.h"

static double peak_of_all_ranks(tg_dtype dtype) {
    double own = tg_peak_flops(dtype), sum = 0;
    double *all = tg_zeroed((size_t)tg_rank_count(), sizeof *all);
    bool is_known = tg_share_status(all ? TG_OK : TG_ERROR_MEMORY) == TG_OK && all &&
                    tg_gather_from_ranks(&own, all, sizeof own) == TG_OK;
    for (int rank = 0; rank < tg_rank_count() && is_known; rank++) {
        is_known = all[rank] > 0;
        sum += all[rank];
    }
    free(all);
    return is_known ? sum : 0;
}

tg_throughput_basis tg_throughput_basis_of(const tg_training *training) {
    if (!training->model.is_language) return (tg_throughput_basis){0};
    int64_t seq = training->options.seq;
    return (tg_throughput_basis){
        (double)seq, (double)seq * tg_model_flops_per_token(training->model.handle, seq),
        peak_of_all_ranks(training->options.changes.dtype)};
}

void tg_rate_step(const tg_throughput_basis *basis, tg_step_metrics *step) {
    step->tokens_per_s = step->seconds > 0 ? (double)step->tokens / step->seconds : 0;
    double samples_per_s = basis->tokens > 0 ? step->tokens_per_s / basis->tokens : 0;
    step->mfu = basis->peak_flops > 0 ? samples_per_s * basis->model_flops / basis->peak_flops : 0;
}
