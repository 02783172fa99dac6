/* The lower bound: no schedule can do the window's work in less time, if each task takes as long as
 * it did here. Steps overlap, so the bound is one on all of them together, and is then divided by
 * their number. The part of a task that ran before the window is left out, as it is from the step's
 * time. docs/traces.md says what the bound assumes. */
#include "scheduler/report/analysis/analysis.h"

/* The search for prices takes this many steps, each shorter than the last by this factor. */
enum { PRICING_ROUNDS = 60 };
#define STRIDE_DECAY 0.88

/* What the task's part in the window would take on a worker of class `c`. For another class that is
 * the cost model's time. If the task beat its prediction here, it may do so there too. If it was
 * slower, the cause may lie in this class, so the other is given the benefit of the doubt. */
static double time_on(const tg_analysis *analysis, const tg_traced_task *task, int c) {
    int own = tg_class_of_worker(analysis, task->worker);
    double time = tg_overlap(task->span, analysis->window);
    if (c == own) return time;
    return time * tg_class_time(analysis->trace, task, c) /
           fmax(tg_class_time(analysis->trace, task, own), task->span.end - task->span.start);
}

static double least_time(const tg_analysis *analysis, const tg_traced_task *task, bool anywhere) {
    double least = tg_overlap(task->span, analysis->window);
    for (int c = 0; anywhere && c < analysis->class_count; c++)
        if (analysis->classes[c].workers > 0) least = fmin(least, time_on(analysis, task, c));
    return least;
}

/* The longest chain of tasks through all the steps. It leaves out the dependencies that come only
 * from reusing a buffer, since more memory would remove them. A step that the program submitted
 * only after the earlier ones had ended stays behind them, whatever data it needs. */
static double longest_chain(const tg_analysis *analysis, bool anywhere) {
    tg_trace *trace = analysis->trace;
    double *lengths = TG_NEW(&trace->arena, double, trace->tasks.count);
    double longest = 0;
    struct {
        double time, length;
    } barrier = {0};
    const tg_step *next = analysis->steps.items;
    for (int i = 0; i < trace->tasks.count; i++) {
        int t = trace->in_order[i];
        for (; next < analysis->steps.items + analysis->steps.count && next->tasks.first <= t;
             next++) {
            if (next->first_submit < next->span.start) continue;
            barrier.time = next->span.start;
            barrier.length = longest;
        }
        const tg_traced_task *task = &trace->tasks.items[t];
        if (task->submit >= barrier.time) lengths[t] = barrier.length;
        for (int d = 0; d < task->dependencies.count; d++) {
            tg_traced_dependency earlier = trace->dependencies.items[task->dependencies.first + d];
            if (!earlier.is_reuse) lengths[t] = fmax(lengths[t], lengths[earlier.task]);
        }
        lengths[t] += least_time(analysis, task, anywhere);
        longest = fmax(longest, lengths[t]);
    }
    return longest;
}

/* Each class shares its work among all its workers, those that ran nothing included. */
static double pooled_work(const tg_analysis *analysis) {
    tg_trace *trace = analysis->trace;
    double *shares = TG_NEW(&trace->arena, double, analysis->class_count);
    double most = 0;
    for (int d = 0; d < trace->devices.count; d++) {
        if (!analysis->devices[d].is_used) continue;
        int c = analysis->devices[d].class_index;
        shares[c] += analysis->devices[d].work / analysis->classes[c].workers;
        most = fmax(most, shares[c]);
    }
    return most;
}

/* Give each class a price for a microsecond of one worker. A schedule of length T can spend at most
 * T times the price of all workers, and must spend at least each task's price where it is cheapest.
 * So the quotient is a bound, whatever the prices are. Sets `loads` to each class's time per worker
 * if every task went where it is cheapest. */
static double bound_at(const tg_analysis *analysis, const double *prices, double *loads) {
    const tg_trace *trace = analysis->trace;
    double spent = 0;
    double price_of_all = 0;
    for (int c = 0; c < analysis->class_count; c++) {
        loads[c] = 0;
        price_of_all += prices[c] * analysis->classes[c].workers;
    }
    for (int t = 0; t < trace->tasks.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        int best = tg_class_of_worker(analysis, task->worker);
        double time = time_on(analysis, task, best);
        for (int c = 0; c < analysis->class_count; c++) {
            double there = time_on(analysis, task, c);
            if (analysis->classes[c].workers == 0 || prices[c] * there >= prices[best] * time)
                continue;
            best = c;
            time = there;
        }
        spent += prices[best] * time;
        loads[best] += time / analysis->classes[best].workers;
    }
    return spent / price_of_all;
}

/* The area bound for unrelated machines, through the dual of its linear program. The prices start
 * as the speeds, which is best if each class is slower by one factor for all tasks. Then those of
 * overloaded classes rise, and the others fall. */
static double weighted_work(const tg_analysis *analysis) {
    tg_arena *arena = &analysis->trace->arena;
    double *prices = TG_NEW(arena, double, analysis->class_count);
    double *loads = TG_NEW(arena, double, analysis->class_count);
    for (int c = 0; c < analysis->class_count; c++) prices[c] = analysis->classes[c].speed;
    double best = 0;
    for (int round = 0; round < PRICING_ROUNDS; round++) {
        double bound = bound_at(analysis, prices, loads);
        best = fmax(best, bound);
        double stride = exp(pow(STRIDE_DECAY, round));
        for (int c = 0; c < analysis->class_count; c++)
            if (loads[c] != bound) prices[c] *= loads[c] > bound ? stride : 1 / stride;
    }
    return best;
}

void tg_find_bound(tg_analysis *analysis) {
    analysis->bound = (tg_bound){longest_chain(analysis, false), pooled_work(analysis)};
    if (!analysis->has_class_times) return;
    /* Tasks that overlap on one worker count once in the pooled work, so they do here too. */
    analysis->free_bound = (tg_bound){longest_chain(analysis, true),
                                      fmin(weighted_work(analysis), analysis->bound.work)};
    if (tg_has_free_placement(analysis->trace)) analysis->bound = analysis->free_bound;
}
