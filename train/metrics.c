#include "train/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "io/support.h"

enum { LONGEST_LINE = 256 };
static const double flush_seconds = 0.2;

tg_status tg_metrics_create(const char *folder, tg_metrics *metrics) {
    *metrics = (tg_metrics){.path = tg_text("%s/metrics.jsonl", folder)};
    if (!metrics->path) return TG_ERROR_MEMORY;
    metrics->stream = fopen(metrics->path, "wxe");
    if (!metrics->stream) return tg_raise_errno("create", metrics->path);
    setvbuf(metrics->stream, NULL, _IONBF, 0);
    return TG_OK;
}

static tg_status flush(tg_metrics *metrics) {
    size_t size = metrics->pending_size;
    metrics->pending_size = 0;
    metrics->pending_seconds = 0;
    if (fwrite(metrics->pending, 1, size, metrics->stream) == size) return TG_OK;
    return tg_raise_errno("write", metrics->path);
}

/* Nine digits give back every bit of an f32. */
tg_status tg_metrics_add_step(tg_metrics *metrics, const tg_step_metrics *step) {
    char norm[48] = "";
    if (!isnan(step->gradient_norm))
        snprintf(norm, sizeof norm, ", \"grad_norm\": %.9g", step->gradient_norm);
    metrics->pending_size += (size_t)snprintf(
        metrics->pending + metrics->pending_size, LONGEST_LINE,
        "{\"step\": %" PRId64 ", \"loss\": %.9g, \"lr\": %.12g, \"step_ms\": %.4f%s}\n", step->step,
        step->loss, step->lr, step->seconds * 1e3, norm);
    metrics->pending_seconds += step->seconds;
    bool has_room = metrics->pending_size + LONGEST_LINE < sizeof metrics->pending;
    return has_room && metrics->pending_seconds < flush_seconds ? TG_OK : flush(metrics);
}

tg_status tg_metrics_add_evaluation(tg_metrics *metrics, int64_t step,
                                    const tg_evaluation *result) {
    char own[48];
    if (result->tokens)
        snprintf(own, sizeof own, "\"val_tokens\": %" PRId64, result->tokens);
    else
        snprintf(own, sizeof own, "\"val_accuracy\": %.9g", result->accuracy);
    metrics->pending_size += (size_t)snprintf(
        metrics->pending + metrics->pending_size, LONGEST_LINE,
        "{\"step\": %" PRId64 ", \"val_loss\": %.9g, \"val_samples\": %" PRId64 ", %s}\n", step,
        result->loss, result->samples, own);
    return flush(metrics);
}

tg_status tg_metrics_close(tg_metrics *metrics) {
    tg_status status = metrics->stream ? flush(metrics) : TG_OK;
    if (metrics->stream && fclose(metrics->stream) != 0 && status == TG_OK)
        status = tg_raise_errno("write", metrics->path);
    free(metrics->path);
    metrics->stream = NULL;
    metrics->path = NULL;
    return status;
}
