/* The table of flags that can be without effect, each with its condition and the reason to give. */
#include "train/ineffective_flags.h"

#include <inttypes.h>

#include "io/support.h"
#include "train/run/record.h"

void tg_warn_of_ineffective_flags(const tg_training *training, const tg_observer *observer) {
    const tg_training_options *options = &training->options;
    const tg_schedule *schedule = &options->schedule;
    const tg_init_options *runtime = &options->runtime;
    bool is_constant = schedule->kind == TG_SCHEDULE_CONSTANT;
    bool only_warms_up = schedule->warmup >= schedule->steps;
    bool has_no_gpu = tg_count(TG_COUNT_GPU_WORKERS) == 0;
    static const char warming[] = "the run ends within its --warmup", no_gpu[] = "no GPU is in use",
                      too_short[] = "the run has fewer steps than that";
    const struct {
        bool is_ineffective;
        const char *flag, *reason;
    } flags[] = {
        {schedule->min_lr > 0 && (is_constant || only_warms_up), "--min-lr",
         is_constant ? "the schedule is constant; --schedule picks one that falls" : warming},
        {!is_constant && only_warms_up, "--schedule", warming},
        {options->evaluate_every > schedule->steps, "--eval-every", too_short},
        {options->checkpoint_every > schedule->steps, "--checkpoint-every", too_short},
        {!options->shuffle && training->data.synthetic, "--no-shuffle",
         "synthetic data is never shuffled"},
        {runtime->micro_batch > options->batch, "--micro-batch", "it is larger than the batch"},
        {runtime->tf32 && has_no_gpu, "--tf32", no_gpu},
        {runtime->gpu_memory > 0 && has_no_gpu, "--gpu-memory", no_gpu},
        {runtime->free_placement && has_no_gpu, "--free-placement", no_gpu},
        {runtime->planned_moves && has_no_gpu, "--planned-moves", no_gpu},
        {runtime->placement && schedule->steps == 1, "--placement",
         "a run's first step has a plan of its own"},
    };
    for (size_t i = 0; i < TG_LENGTH(flags); i++)
        if (flags[i].is_ineffective)
            tg_remark(observer, "warning: %s has no effect: %s", flags[i].flag, flags[i].reason);
    if (schedule->warmup > schedule->steps)
        tg_remark(observer,
                  "warning: --warmup %" PRId64 " has no effect past the run's end at step %" PRId64
                  ", so the rate rises only to %g, and never to --lr",
                  schedule->warmup, schedule->steps, tg_schedule_lr(schedule, schedule->steps));
}
