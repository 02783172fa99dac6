/* metrics.jsonl has one JSON object per line. */
#include "train/run/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tilegrad/ranks.h>
#include <time.h>
#include <unistd.h>

#include "io/support.h"

enum { LONGEST_LINE = 384 };
static const double flush_seconds = 0.2;

static char *path_in(const char *folder) {
    return tg_text("%s/" TG_METRICS_FILE, folder);
}

bool tg_has_metrics(const char *folder) {
    struct stat file;
    char *path = path_in(folder);
    bool has_lines = path && stat(path, &file) == 0 && file.st_size > 0;
    free(path);
    return has_lines;
}

/* The loss is first rounded to the digits that the file holds, so that the job which computed it
 * and a later one which reads it pick the same best step. */
bool tg_metrics_improve(tg_best_evaluation *best, int64_t step, double loss) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.9g", loss);
    loss = strtod(digits, NULL);
    if (best->step > 0 && !(loss < best->loss)) return false;
    *best = (tg_best_evaluation){step, loss};
    return true;
}

typedef struct {
    int64_t first, last;
    const tg_checkpoint_list *among;
    tg_best_evaluation *best;
} search;

static void consider(void *context, const tg_metrics_line *line) {
    const search *self = context;
    double loss = line->values[TG_METRIC_VAL_LOSS];
    if (!isnan(loss) && line->step >= self->first && line->step <= self->last &&
        (!self->among || tg_lists_step(self->among, line->step)))
        tg_metrics_improve(self->best, line->step, loss);
}

tg_status tg_metrics_best(const char *folder, int64_t first, int64_t last,
                          const tg_checkpoint_list *among, tg_best_evaluation *best) {
    *best = (tg_best_evaluation){0};
    return tg_read_metrics(folder, consider, &(search){first, last, among, best});
}

static tg_status cut_after(tg_metrics *metrics, int64_t step, bool *has_evaluation) {
    FILE *stream = fopen(metrics->path, "re");
    if (!stream) return tg_raise_errno("read", metrics->path);
    bool keeps_evaluation = *has_evaluation, lacks_line_end = false;
    *has_evaluation = false;
    char *line = NULL;
    size_t capacity = 0;
    off_t kept = 0, read = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stream)) > 0;) {
        read += length;
        tg_metrics_line own;
        if (!tg_parse_metrics_line(line, &own)) continue;
        bool is_last_evaluation = own.step == step && !isnan(own.values[TG_METRIC_VAL_LOSS]);
        if (own.step > step || (is_last_evaluation && !keeps_evaluation)) break;
        kept = read;
        lacks_line_end = line[length - 1] != '\n';
        *has_evaluation |= is_last_evaluation;
    }
    tg_status status = ferror(stream) ? tg_raise_errno("read", metrics->path) : TG_OK;
    free(line);
    fclose(stream);
    if (status == TG_OK && ftruncate(fileno(metrics->stream), kept) != 0)
        status = tg_raise_errno("write", metrics->path);
    if (lacks_line_end) metrics->pending[metrics->pending_size++] = '\n';
    return status;
}

static tg_status open_file(const char *folder, double started, int64_t step, bool *has_evaluation,
                           tg_metrics *metrics) {
    metrics->path = path_in(folder);
    if (!metrics->path) return TG_ERROR_MEMORY;
    metrics->stream = fopen(metrics->path, "ae");
    if (!metrics->stream) return tg_raise_errno("write", metrics->path);
    setvbuf(metrics->stream, NULL, _IONBF, 0);
    tg_status status = cut_after(metrics, step, has_evaluation);
    if (status == TG_OK) status = tg_event_file_open(folder, started, &metrics->events);
    return status == TG_OK ? tg_sync_folder(folder) : status;
}

tg_status tg_metrics_open(const char *folder, double started, int64_t step, bool *has_evaluation,
                          tg_metrics *metrics) {
    *metrics = (tg_metrics){0};
    tg_status status = tg_share_status(
        tg_this_rank() == 0 ? open_file(folder, started, step, has_evaluation, metrics) : TG_OK);
    return status == TG_OK ? tg_broadcast_to_ranks(has_evaluation, sizeof *has_evaluation) : status;
}

/* The events are made from the text, so they have the values that a later job will read there. */
static void copy_to_events(tg_metrics *metrics, size_t size) {
    metrics->pending[size] = '\0';
    tg_metrics_line line;
    for (const char *text = metrics->pending; *text; text = strchr(text, '\n') + 1)
        if (*text != '\n' && tg_parse_metrics_line(text, &line))
            tg_event_file_add(&metrics->events, &line);
    tg_event_file_flush(&metrics->events);
}

static tg_status flush(tg_metrics *metrics) {
    size_t size = metrics->pending_size;
    metrics->pending_size = 0;
    metrics->pending_seconds = 0;
    if (!metrics->stream) return TG_OK;
    if (fwrite(metrics->pending, 1, size, metrics->stream) != size)
        return tg_raise_errno("write", metrics->path);
    copy_to_events(metrics, size);
    return TG_OK;
}

__attribute__((format(printf, 2, 3))) static void append(tg_metrics *metrics, const char *format,
                                                         ...) {
    va_list arguments;
    va_start(arguments, format);
    metrics->pending_size +=
        (size_t)vsnprintf(metrics->pending + metrics->pending_size,
                          sizeof metrics->pending - metrics->pending_size, format, arguments);
    va_end(arguments);
}

/* Ends the line that is being written, with the time of day. */
static void end_line(tg_metrics *metrics) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    append(metrics, ", \"time\": %lld.%06ld}\n", (long long)now.tv_sec, now.tv_nsec / 1000);
}

/* Nine digits give back every bit of an f32. */
tg_status tg_metrics_add_step(tg_metrics *metrics, const tg_step_metrics *step) {
    append(metrics,
           "{\"step\": %" PRId64
           ", \"loss\": %.9g, \"lr\": %.12g, \"step_ms\": %.4f, \"grad_norm\": %.9g",
           step->step, step->loss, step->lr, step->seconds * 1e3, step->gradient_norm);
    if (step->tokens_per_s > 0) append(metrics, ", \"tokens_per_s\": %.7g", step->tokens_per_s);
    if (step->mfu > 0) append(metrics, ", \"mfu\": %.5g", step->mfu);
    if (step->tokens_seen > 0) append(metrics, ", \"tokens_seen\": %" PRId64, step->tokens_seen);
    end_line(metrics);
    metrics->pending_seconds += step->seconds;
    bool has_room = metrics->pending_size + LONGEST_LINE < sizeof metrics->pending;
    return has_room && metrics->pending_seconds < flush_seconds ? TG_OK : flush(metrics);
}

tg_status tg_metrics_add_evaluation(tg_metrics *metrics, int64_t step,
                                    const tg_evaluation *result) {
    append(metrics, "{\"step\": %" PRId64 ", \"val_loss\": %.9g, \"val_samples\": %" PRId64, step,
           result->loss, result->samples);
    if (result->tokens)
        append(metrics, ", \"val_tokens\": %" PRId64, result->tokens);
    else
        append(metrics, ", \"val_accuracy\": %.9g", result->accuracy);
    end_line(metrics);
    return flush(metrics);
}

tg_status tg_metrics_sync(tg_metrics *metrics) {
    tg_status status = flush(metrics);
    if (status == TG_OK && metrics->stream && fsync(fileno(metrics->stream)) != 0)
        status = tg_raise_errno("write", metrics->path);
    return status;
}

tg_status tg_metrics_close(tg_metrics *metrics) {
    tg_status status = metrics->stream ? flush(metrics) : TG_OK;
    if (metrics->stream && fclose(metrics->stream) != 0 && status == TG_OK)
        status = tg_raise_errno("write", metrics->path);
    tg_event_file_close(&metrics->events);
    free(metrics->path);
    metrics->stream = NULL;
    metrics->path = NULL;
    return status;
}
