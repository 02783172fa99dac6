/* The kernels' times, measured and predicted, and their rates, by op, module and phase. */
#include "scheduler/report/document.h"

typedef struct {
    double count;
    double time;
    double mean_time; /* of the mean worker */
    double critical_time;
    double predicted;
    double flops;
    double bytes;
} total;

enum { BY_OP, BY_MODULE, BY_PHASE, GROUPINGS };

static void add_kernel(const tg_analysis *analysis, int t, const tg_traced_kernel *kernel,
                       tg_span span, total *const *totals) {
    const int names[GROUPINGS] = {kernel->op, kernel->module, kernel->phase};
    double share = tg_share_in_window(analysis, span);
    double time = tg_overlap(span, analysis->window);
    /* A step's path counts in full, even where it began during the warm-up. */
    bool is_critical =
        analysis->is_critical[t] && t >= analysis->steps.items[analysis->first_step].tasks.first;
    for (int grouping = 0; grouping < GROUPINGS; grouping++) {
        total *sum = &totals[grouping][names[grouping]];
        sum->count += share;
        sum->time += time;
        sum->mean_time +=
            time * tg_share_of_worker(analysis, analysis->trace->tasks.items[t].worker);
        sum->critical_time += is_critical ? span.end - span.start : 0;
        sum->predicted += share * kernel->predicted;
        sum->flops += share * kernel->flops;
        sum->bytes += share * kernel->bytes;
    }
}

static void add_task(const tg_analysis *analysis, int t, total *const *totals) {
    const tg_trace *trace = analysis->trace;
    const tg_traced_task *task = &trace->tasks.items[t];
    if (task->kernel_list < 0) {
        add_kernel(analysis, t, &task->whole, task->span, totals);
        return;
    }
    tg_range kernels = trace->kernel_lists.items[task->kernel_list];
    tg_span span = {.end = task->span.start};
    for (int k = 0; k < kernels.count; k++) {
        span =
            (tg_span){span.end, span.end + trace->kernel_times.items[task->first_kernel_time + k]};
        add_kernel(analysis, t, &trace->kernels.items[kernels.first + k], span, totals);
    }
}

static void list_totals(const tg_analysis *analysis, const total *totals, double peak_gflops,
                        json_t *list) {
    const tg_trace *trace = analysis->trace;
    double all_time = 0;
    for (int name = 0; name < trace->texts.count; name++) all_time += totals[name].time;
    for (int name = 0; name < trace->texts.count; name++) {
        const total *sum = &totals[name];
        if (sum->count == 0 && sum->critical_time == 0) continue;
        json_array_append_new(
            list, json_pack("{ss sf sf sf so sf sf so so so so}", "name", tg_text_at(trace, name),
                            "kernels", sum->count / tg_steps_analysed(analysis), "ms",
                            tg_ms_per_step(analysis, sum->time), "mean_worker_ms",
                            tg_ms_per_step(analysis, sum->mean_time), "share",
                            tg_ratio(sum->time, all_time), "critical_ms",
                            tg_ms_per_step(analysis, sum->critical_time), "predicted_ms",
                            tg_ms_per_step(analysis, sum->predicted), "measured_over_predicted",
                            tg_ratio(sum->time, sum->predicted), "gflops",
                            tg_ratio(sum->flops / 1e3, sum->time), "gb_per_s",
                            tg_ratio(sum->bytes / 1e3, sum->time), "utilization",
                            tg_ratio(sum->flops / 1e3, sum->time * peak_gflops)));
    }
    tg_sort_by(list, "ms");
}

void tg_add_totals(const tg_analysis *analysis, double peak_gflops, json_t *report) {
    static const char *const keys[GROUPINGS] = {"ops", "modules", "phases"};
    tg_trace *trace = analysis->trace;
    total *totals[GROUPINGS];
    for (int grouping = 0; grouping < GROUPINGS; grouping++)
        totals[grouping] = TG_NEW(&trace->arena, total, trace->texts.count);
    for (int t = 0; t < trace->tasks.count; t++) add_task(analysis, t, totals);
    for (int grouping = 0; grouping < GROUPINGS; grouping++)
        list_totals(analysis, totals[grouping], peak_gflops, tg_add_list(report, keys[grouping]));
}
