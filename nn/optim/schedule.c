/* Learning-rate schedules: a linear warm-up, and then a constant rate or a decay. */
#include <inttypes.h>
#include <math.h>
#include <tilegrad/optim.h>

static tg_status check(const tg_schedule *schedule, int64_t step) {
    if (schedule->kind < TG_SCHEDULE_CONSTANT || schedule->kind > TG_SCHEDULE_WSD)
        return tg_raise(TG_ERROR_ARGUMENT, "there is no schedule %d", (int)schedule->kind);
    if (!(schedule->min_lr >= 0 && schedule->min_lr <= schedule->lr && isfinite(schedule->lr)))
        return tg_raise(TG_ERROR_ARGUMENT, "a schedule needs 0 <= min_lr <= lr, not %g and %g",
                        schedule->min_lr, schedule->lr);
    if (!(schedule->decay_share > 0 && schedule->decay_share <= 1))
        return tg_raise(TG_ERROR_ARGUMENT, "a schedule needs a decay_share in (0, 1], not %g",
                        schedule->decay_share);
    if (step < 1 || schedule->steps < 0 || schedule->warmup < 0)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "a schedule of %" PRId64 " steps with %" PRId64
                        " of warm-up has no step %" PRId64,
                        schedule->steps, schedule->warmup, step);
    return TG_OK;
}

/* From 1 to 0 as `left`, the share of the steps after warm-up still to come, goes from 1 to 0. */
static double height(const tg_schedule *schedule, double left) {
    switch (schedule->kind) {
    case TG_SCHEDULE_LINEAR: return left;
    case TG_SCHEDULE_COSINE: return (1 - cos(M_PI * left)) / 2;
    case TG_SCHEDULE_WSD: return fmin(1, left / schedule->decay_share);
    default: return 1;
    }
}

double tg_schedule_lr(const tg_schedule *given, int64_t step) {
    if (!given) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_schedule_lr: the schedule is NULL");
        return NAN;
    }
    tg_schedule schedule = tg_schedule_defaults(TG_SCHEDULE_CONSTANT, 0, 0);
    if (tg_take_options("tg_schedule_lr", &schedule, given) != TG_OK ||
        check(&schedule, step) != TG_OK)
        return NAN;
    if (step <= schedule.warmup) return schedule.lr * ((double)step / (double)schedule.warmup);
    double left = step > schedule.steps ? 0
                                        : (double)(schedule.steps - step + 1) /
                                              (double)(schedule.steps - schedule.warmup);
    double share = height(&schedule, left);
    return share * schedule.lr + (1 - share) * schedule.min_lr;
}
