/* metrics.jsonl has one JSON object per line. It is read back by searching for keys, not by
 * parsing, since its last line may have been cut short. */
#include "train/run/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tilegrad/ranks.h>
#include <unistd.h>

#include "io/support.h"

enum { LONGEST_LINE = 256 };
static const double flush_seconds = 0.2;

static char *path_in(const char *folder) {
    return tg_text("%s/metrics.jsonl", folder);
}

bool tg_has_metrics(const char *folder) {
    struct stat file;
    char *path = path_in(folder);
    bool has_lines = path && stat(path, &file) == 0 && file.st_size > 0;
    free(path);
    return has_lines;
}

/* 0 for a line that a kill or a full disk has cut short, or that a power cut has left as zeros. */
static int64_t step_of_line(const char *line) {
    static const char key[] = "\"step\":";
    const char *found = strstr(line, key);
    return found && strchr(found, '}') ? strtoll(found + strlen(key), NULL, 10) : 0;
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

tg_status tg_metrics_best(const char *folder, int64_t first, int64_t last,
                          const tg_checkpoint_list *among, tg_best_evaluation *best) {
    static const char key[] = "\"val_loss\":";
    *best = (tg_best_evaluation){0};
    char *path = path_in(folder), *line = NULL;
    if (!path) return TG_ERROR_MEMORY;
    FILE *stream = fopen(path, "re");
    for (size_t capacity = 0; stream && getline(&line, &capacity, stream) > 0;) {
        const char *loss = strstr(line, key);
        int64_t step = loss ? step_of_line(line) : 0;
        if (step > 0 && step >= first && step <= last && (!among || tg_lists_step(among, step)))
            tg_metrics_improve(best, step, strtod(loss + strlen(key), NULL));
    }
    tg_status status = stream && !ferror(stream) ? TG_OK : tg_raise_errno("read", path);
    if (stream) fclose(stream);
    free(line);
    free(path);
    return status;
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
        int64_t own = step_of_line(line);
        bool is_last_evaluation = own == step && strstr(line, "\"val_loss\"");
        if (own > step || (is_last_evaluation && !keeps_evaluation)) break;
        if (own == 0) continue;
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

static tg_status open_file(const char *folder, int64_t step, bool *has_evaluation,
                           tg_metrics *metrics) {
    metrics->path = path_in(folder);
    if (!metrics->path) return TG_ERROR_MEMORY;
    metrics->stream = fopen(metrics->path, "ae");
    if (!metrics->stream) return tg_raise_errno("write", metrics->path);
    setvbuf(metrics->stream, NULL, _IONBF, 0);
    tg_status status = cut_after(metrics, step, has_evaluation);
    return status == TG_OK ? tg_sync_folder(folder) : status;
}

tg_status tg_metrics_open(const char *folder, int64_t step, bool *has_evaluation,
                          tg_metrics *metrics) {
    *metrics = (tg_metrics){0};
    tg_status status = tg_share_status(
        tg_this_rank() == 0 ? open_file(folder, step, has_evaluation, metrics) : TG_OK);
    return status == TG_OK ? tg_broadcast_to_ranks(has_evaluation, sizeof *has_evaluation) : status;
}

static tg_status flush(tg_metrics *metrics) {
    size_t size = metrics->pending_size;
    metrics->pending_size = 0;
    metrics->pending_seconds = 0;
    if (!metrics->stream || fwrite(metrics->pending, 1, size, metrics->stream) == size)
        return TG_OK;
    return tg_raise_errno("write", metrics->path);
}

/* Nine digits give back every bit of an f32. */
tg_status tg_metrics_add_step(tg_metrics *metrics, const tg_step_metrics *step) {
    char tokens[48] = "", mfu[32] = "";
    if (step->tokens_per_s > 0)
        snprintf(tokens, sizeof tokens, ", \"tokens_per_s\": %.7g", step->tokens_per_s);
    if (step->mfu > 0) snprintf(mfu, sizeof mfu, ", \"mfu\": %.5g", step->mfu);
    metrics->pending_size += (size_t)snprintf(
        metrics->pending + metrics->pending_size, LONGEST_LINE,
        "{\"step\": %" PRId64
        ", \"loss\": %.9g, \"lr\": %.12g, \"step_ms\": %.4f, \"grad_norm\": %.9g%s%s}\n",
        step->step, step->loss, step->lr, step->seconds * 1e3, step->gradient_norm, tokens, mfu);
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
    free(metrics->path);
    metrics->stream = NULL;
    metrics->path = NULL;
    return status;
}
