/* The observer that prints a training's progress. Only rank 0 prints, except for the line in which
 * each rank says what hardware it took. */
#include "cli/progress.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/data_log.h"
#include "io/support.h"
#include "train/job/stop.h"

static const double bar_interval = 0.1, line_interval = 5;
enum { LONGEST_BAR = 30, SHORTEST_BAR = 5, USUAL_TEXT = 62, LONGEST_WAIT_MS = 2000 };

void tg_describe_weights(const char *name, const tg_opened_model *model) {
    if (tg_this_rank() > 0) return;
    if (model->passed_over) fprintf(stderr, "warning: %s\n", model->passed_over);
    if (model->step > 0)
        fprintf(stderr, "model: %s, with saved weights of step %" PRId64 "\n", name, model->step);
    else
        fprintf(stderr, "model: %s, with %s weights\n", name,
                model->has_saved_weights ? "saved" : "fresh, untrained");
}

typedef struct {
    char text[32];
} clock_time;

static clock_time format_time(double seconds) {
    clock_time time;
    snprintf(time.text, sizeof time.text, "%.0f:%02.0f:%02.0f", floor(seconds / 3600),
             fmod(floor(seconds / 60), 60), fmod(floor(seconds), 60));
    return time;
}

/* Prints the line in one write, since other ranks may share the log. */
static void describe_allocation(const tg_training *training) {
    char rank[48] = "", host[256] = "", gpu_memory[48] = "", time[48] = "";
    if (tg_rank_count() > 1)
        snprintf(rank, sizeof rank, " of rank %d of %d", tg_this_rank(), tg_rank_count());
    gethostname(host, sizeof host - 1);
    if (tg_count(TG_COUNT_GPU_WORKERS) > 0)
        snprintf(gpu_memory, sizeof gpu_memory, " (%.4g GiB)",
                 (double)tg_count(TG_COUNT_GPU_MEMORY) / 0x1p30);
    double left = tg_job_deadline(training->options.time_limit) - tg_seconds_now();
    if (isfinite(left)) snprintf(time, sizeof time, ", for %s", format_time(fmax(left, 0)).text);
    fprintf(stderr,
            "workers%s: %" PRId64 " CPU (%s), %" PRId64
            " GPU%s, scheduler %s; took cores %s and %.4g GiB of %s%s\n",
            rank, tg_count(TG_COUNT_CPU_WORKERS), tg_info(TG_INFO_INSTRUCTION_SET),
            tg_count(TG_COUNT_GPU_WORKERS), gpu_memory, tg_info(TG_INFO_SCHEDULER),
            tg_info(TG_INFO_CORES), (double)tg_count(TG_COUNT_HOST_MEMORY) / 0x1p30, host, time);
}

static void describe_trained_part(const tg_opened_model *model) {
    int64_t all = tg_model_size(model->handle, TG_MODEL_PARAMETERS);
    int64_t trained = tg_model_size(model->handle, TG_MODEL_TRAINED_PARAMETERS);
    const tg_lora_options *lora = tg_model_lora(model->handle);
    if (trained == all) return;
    fprintf(stderr, "trained: %" PRId64 " parameters (%.3g%%)", trained,
            100 * (double)trained / (double)all);
    if (lora)
        fprintf(stderr, ", in adapters of rank %" PRId64 " and alpha %g on %.200s%s", lora->rank,
                lora->alpha, lora->targets, strlen(lora->targets) > 200 ? "..." : "");
    if (tg_relies_on_base(model))
        fprintf(stderr, "; the rest are not saved again, so keep %s", tg_model_base(model->handle));
    fputc('\n', stderr);
}

static void started(void *context, const tg_training *training) {
    tg_progress *progress = context;
    progress->training = training;
    progress->first_step = training->saved_step + 1;
    const tg_opened_model *model = &training->model;
    if (tg_this_rank() > 0) {
        describe_allocation(training);
        return;
    }
    fprintf(
        stderr, "model: %s, %" PRId64 " parameters, %" PRId64 " %s, %s weights, %s\n",
        training->options.model, tg_model_size(model->handle, TG_MODEL_PARAMETERS),
        tg_model_size(model->handle, model->is_language ? TG_MODEL_VOCABULARY : TG_MODEL_CLASSES),
        model->is_language ? "tokens" : "classes", model->has_saved_weights ? "saved" : "fresh",
        tg_dtype_name(training->options.changes.dtype));
    if (model->step > 0 || model->passed_over) tg_describe_weights(training->options.model, model);
    describe_trained_part(model);
    tg_describe_data("data", &training->data);
    tg_describe_mix(&training->batches, training->options.schedule.steps);
    if (training->validation.count > 0) tg_describe_data("validation", &training->validation);
    describe_allocation(training);
    fprintf(stderr, "run: %" PRId64 " steps of %" PRId64 " samples, in %s\n",
            training->options.schedule.steps, training->options.batch, training->folder);
}

/* Whether standard error can take a line without blocking. A reader that has stopped, such as a
 * pager or a terminal after Ctrl-S, would hold up the job past any signal and time limit. So lines
 * are dropped until it reads again. */
static bool log_takes_a_line(tg_progress *progress) {
    struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
    progress->log_is_stuck = poll(&log, 1, progress->log_is_stuck ? 0 : LONGEST_WAIT_MS) <= 0;
    return !progress->log_is_stuck;
}

static int terminal_width(void) {
    struct winsize window;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
}

/* A line that wrapped could not be drawn over, so the bar gives way on a narrow terminal. */
static void draw_bar(const char *text, double done) {
    int width = terminal_width() - 1, used = (int)strlen(text);
    int length = width - (used > USUAL_TEXT ? used : USUAL_TEXT) - 3;
    if (length > LONGEST_BAR) length = LONGEST_BAR;
    if (length < SHORTEST_BAR) {
        fprintf(stderr, "\r%.*s\033[K", width, text);
        return;
    }
    char bar[LONGEST_BAR + 1] = "";
    for (int i = 0; i < length; i++) bar[i] = i + 1 <= done * length ? '=' : ' ';
    fprintf(stderr, "\r[%s] %s\033[K", bar, text);
}

static void show(tg_progress *progress, int64_t step) {
    if (!log_takes_a_line(progress)) return;
    int64_t steps = progress->training->options.schedule.steps,
            seq = progress->training->options.seq;
    const tg_progress_sums *recent = &progress->unshown;
    char text[160];
    int used = snprintf(text, sizeof text, "step %" PRId64 "/%" PRId64 "  loss %.4f", step, steps,
                        recent->loss / (double)recent->steps);
    if (progress->steady.steps > 0) {
        double left = ceil(progress->steady.seconds / (double)progress->steady.steps *
                           (double)(steps - step));
        snprintf(text + used, sizeof text - (size_t)used, "  %.0f %s/s  %s left",
                 (double)(seq ? recent->tokens : recent->samples) / recent->seconds,
                 seq ? "tokens" : "samples", format_time(left).text);
    }
    if (progress->is_terminal)
        draw_bar(text, (double)step / (double)steps);
    else
        fprintf(stderr, "%s\n", text);
    progress->bar_is_open = progress->is_terminal;
    progress->unshown = (tg_progress_sums){0};
}

static void add_step(tg_progress_sums *sums, const tg_step_metrics *step) {
    sums->steps++;
    sums->samples += step->samples;
    sums->tokens += step->tokens;
    sums->seconds += step->seconds;
    sums->loss += step->loss;
}

static void stepped(void *context, const tg_step_metrics *step) {
    tg_progress *progress = context;
    if (tg_this_rank() > 0) return;
    progress->last_loss = step->loss;
    add_step(&progress->unshown, step);
    if (step->step > progress->first_step) add_step(&progress->steady, step);
    if (step->step == progress->first_step ||
        step->step == progress->training->options.schedule.steps ||
        progress->unshown.seconds >= (progress->is_terminal ? bar_interval : line_interval))
        show(progress, step->step);
}

static void evaluated(void *context, int64_t step, const tg_evaluation *result) {
    tg_progress *progress = context;
    progress->last_evaluation = *result;
    if (step == progress->training->options.schedule.steps || tg_this_rank() > 0 ||
        !log_takes_a_line(progress))
        return;
    fprintf(stderr, "%sstep %" PRId64 "  validation loss %.4f  ",
            progress->bar_is_open ? "\r\033[K" : "", step, result->loss);
    if (result->tokens)
        fprintf(stderr, "perplexity %.3f\n", exp(result->loss));
    else
        fprintf(stderr, "accuracy %.2f%%\n", 100 * result->accuracy);
    progress->bar_is_open = false;
}

static void remarked(void *context, const char *line) {
    if (!log_takes_a_line(context)) return;
    tg_progress_end_line(context);
    fprintf(stderr, "%s\n", line);
}

tg_observer tg_progress_observer(tg_progress *progress) {
    const char *terminal = getenv("TERM");
    bool is_dumb = terminal && strcmp(terminal, "dumb") == 0;
    *progress = (tg_progress){.is_terminal = isatty(STDERR_FILENO) && !is_dumb, .last_loss = NAN};
    return (tg_observer){progress, started, stepped, evaluated, remarked};
}

void tg_progress_end_line(tg_progress *progress) {
    if (progress->bar_is_open) fputc('\n', stderr);
    progress->bar_is_open = false;
}
