/* Naming a job's event file, retiring those before it, and the tag of each metric. */
#include "train/run/tensorboard.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/support.h"
#include "train/run/event_records.h"

static const char name_start[] = "events.out.tfevents.", name_end[] = ".tilegrad";

/* TensorBoard groups its charts by what comes before the slash. */
static const char *const tags[TG_METRIC_COUNT] = {[TG_METRIC_LOSS] = "train/loss",
                                                  [TG_METRIC_LR] = "train/lr",
                                                  [TG_METRIC_GRAD_NORM] = "train/grad_norm",
                                                  [TG_METRIC_TOKENS_SEEN] = "train/tokens_seen",
                                                  [TG_METRIC_STEP_MS] = "speed/step_ms",
                                                  [TG_METRIC_TOKENS_PER_S] = "speed/tokens_per_s",
                                                  [TG_METRIC_MFU] = "speed/mfu",
                                                  [TG_METRIC_VAL_LOSS] = "val/loss",
                                                  [TG_METRIC_VAL_ACCURACY] = "val/accuracy"};
_Static_assert((int)TG_METRIC_COUNT <= TG_MOST_EVENT_SCALARS, "an event has room for every metric");

bool tg_is_event_file_name(const char *name) {
    return strstr(name, "tfevents") != NULL;
}

/* The number in the name of one of our files, or 0 for any other file. */
static long long number_in_name(const char *name) {
    if (strncmp(name, name_start, strlen(name_start)) != 0) return 0;
    char *end;
    long long number = strtoll(name + strlen(name_start), &end, 10);
    return strcmp(end, name_end) == 0 && number < LLONG_MAX ? number : 0;
}

/* The file is first only cut back to its header, because TensorBoard's loader in Python never gets
 * past a file that was removed while it was watching it. An hour later it has long moved on. */
static void retire(const char *path, off_t header_size) {
    enum { GRACE_SECONDS = 3600 };
    struct stat file;
    if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode)) return;
    /* A file with several links is also that of a copy of the run, which must keep its steps. */
    bool must_go = file.st_size > header_size
                       ? file.st_nlink > 1 || truncate(path, header_size) != 0
                       : time(NULL) - file.st_mtime > GRACE_SECONDS;
    if (must_go) unlink(path);
}

/* Returns the number for the new file. TensorBoard reads files in the order of their names, so it
 * is above all the earlier ones, even if this node's clock is behind. */
static long long retire_earlier_files(const char *folder, off_t header_size) {
    long long next = time(NULL);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        long long number = number_in_name(entry->d_name);
        if (number <= 0) continue;
        if (number >= next) next = number + 1;
        char *path = tg_text("%s/%s", folder, entry->d_name);
        if (path) retire(path, header_size);
        free(path);
    }
    if (entries) closedir(entries);
    return next;
}

static void give_up(tg_event_file *events) {
    events->failure = errno;
    tg_event_file_close(events);
}

static void write_records(tg_event_file *events, const tg_event_records *records) {
    if (fwrite(records->bytes, records->size, 1, events->stream) != 1) give_up(events);
}

void tg_event_file_add(tg_event_file *events, const tg_metrics_line *line) {
    if (!events->stream) return;
    if (!isnan(line->values[TG_METRIC_TIME]))
        events->time = line->values[TG_METRIC_TIME];
    else if (!isnan(line->values[TG_METRIC_STEP_MS]))
        events->time += line->values[TG_METRIC_STEP_MS] / 1e3;
    tg_event_scalar scalars[TG_METRIC_COUNT];
    size_t count = 0;
    for (int metric = 0; metric < TG_METRIC_COUNT; metric++)
        if (tags[metric] && !isnan(line->values[metric]))
            scalars[count++] = (tg_event_scalar){tags[metric], (float)line->values[metric]};
    tg_event_records records;
    tg_encode_scalar_event(events->time, line->step, scalars, count, &records);
    write_records(events, &records);
}

static void add_earlier_line(void *events, const tg_metrics_line *line) {
    tg_event_file_add(events, line);
}

tg_status tg_event_file_open(const char *folder, double started, tg_event_file *events) {
    tg_event_records header;
    tg_encode_event_header(started, &header);
    long long number = retire_earlier_files(folder, (off_t)header.size);
    char *path = tg_text("%s/%s%010lld%s", folder, name_start, number, name_end);
    if (!path) return TG_ERROR_MEMORY;
    events->time = started;
    events->stream = fopen(path, "wxe");
    events->failure = events->stream ? 0 : errno;
    free(path);
    if (!events->stream) return TG_OK;
    setvbuf(events->stream, events->buffer, _IOFBF, sizeof events->buffer);
    write_records(events, &header);
    tg_status status = tg_read_metrics(folder, add_earlier_line, events);
    tg_event_file_flush(events);
    return status;
}

void tg_event_file_flush(tg_event_file *events) {
    if (events->stream && fflush(events->stream) != 0) give_up(events);
}

void tg_event_file_close(tg_event_file *events) {
    if (events->stream && fclose(events->stream) != 0 && !events->failure) events->failure = errno;
    events->stream = NULL;
}
