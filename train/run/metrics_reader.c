/* A line is a flat object of numbers, so it is read by searching for its keys. Building a JSON
 * value for each line would make a run of a million steps slow to open. */
#include "train/run/metrics_reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "io/support.h"

const char *const tg_metric_keys[] = {[TG_METRIC_LOSS] = "loss",
                                      [TG_METRIC_LR] = "lr",
                                      [TG_METRIC_STEP_MS] = "step_ms",
                                      [TG_METRIC_GRAD_NORM] = "grad_norm",
                                      [TG_METRIC_TOKENS_PER_S] = "tokens_per_s",
                                      [TG_METRIC_MFU] = "mfu",
                                      [TG_METRIC_TOKENS_SEEN] = "tokens_seen",
                                      [TG_METRIC_VAL_LOSS] = "val_loss",
                                      [TG_METRIC_VAL_ACCURACY] = "val_accuracy",
                                      [TG_METRIC_TIME] = "time"};

static bool is_key(const char *name, const char *key, size_t length) {
    return *name == *key && strncmp(name, key, length) == 0 && !name[length];
}

static void read_value(const char *key, size_t length, const char *text, tg_metrics_line *line) {
    if (is_key("step", key, length)) line->step = strtoll(text, NULL, 10);
    for (int metric = 0; metric < TG_METRIC_COUNT; metric++) {
        if (!is_key(tg_metric_keys[metric], key, length)) continue;
        char *end;
        double value = strtod(text, &end);
        if (end > text && isfinite(value)) line->values[metric] = value;
        return;
    }
}

bool tg_parse_metrics_line(const char *text, tg_metrics_line *line) {
    line->step = 0;
    for (int metric = 0; metric < TG_METRIC_COUNT; metric++) line->values[metric] = NAN;
    const char *end = strchr(text, '}');
    while (end && (text = memchr(text, '"', (size_t)(end - text)))) {
        const char *key = text + 1, *quote = memchr(key, '"', (size_t)(end - key));
        if (!quote) break;
        text = quote + 1;
        if (*text == ':') read_value(key, (size_t)(quote - key), text + 1, line);
    }
    return line->step > 0;
}

tg_status tg_read_metrics(const char *folder, void (*visit)(void *context, const tg_metrics_line *),
                          void *context) {
    char *path = tg_text("%s/" TG_METRICS_FILE, folder), *text = NULL;
    if (!path) return TG_ERROR_MEMORY;
    FILE *stream = fopen(path, "re");
    tg_metrics_line line;
    for (size_t capacity = 0; stream && getline(&text, &capacity, stream) > 0;)
        if (tg_parse_metrics_line(text, &line)) visit(context, &line);
    tg_status status = stream && !ferror(stream) ? TG_OK : tg_raise_errno("read", path);
    if (stream) fclose(stream);
    free(text);
    free(path);
    return status;
}
